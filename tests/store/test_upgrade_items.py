"""The item changes that release 0.2.0 stored."""

import json

from alembic import command
from sqlalchemy import text

from recsys_store.home import Home


def test_a_withdrawal_is_in_force_after_the_upgrade_only_if_it_was_before(
    tmp_path, database_url, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _, upgrade=command.upgrade: upgrade(config, "0005"))
        old = Home(tmp_path, database_url)
    card = json.dumps({"dataset": {"items_as_of": "1970-01-01T00:01:00Z"}})
    statements = [
        """INSERT INTO models (name, live_version, last_version, created_at)
            VALUES ('main', 1, 1, '2026-01-01')""",
        f"""INSERT INTO model_versions
            (name, version, key, method, dataset, dataset_hash, refitted, card, created_at)
            VALUES ('main', 1, '', 'ease', 'shop', '', true, '{card}', '2026-01-01')""",
        """INSERT INTO item_changes (dataset, item_id, withdrawn, listed_at, revision)
            VALUES ('shop', 'lifted', true, 50, 1), ('shop', 'in force', true, 70, 2)""",
        "INSERT INTO catalogues (dataset, attributes, revision) VALUES ('shop', '{}', 2)",
    ]
    with old.database.session() as session:
        for statement in statements:
            session.execute(text(statement))

    items = Home(tmp_path, database_url).items
    assert [edit.item_id for edit in items.all("shop") if edit.withdrawn_by_hand] == ["in force"]
    assert items.state("shop").edited_at > 70 and items.state("shop").public_fields == []
