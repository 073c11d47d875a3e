"""Edits note what `items sync` read. Each dataset gets its public fields, and its last edit's time."""

import time
from datetime import datetime

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("item_changes", sa.Column("synced", sa.JSON))
    op.add_column("catalogues", sa.Column("public_fields", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("catalogues", sa.Column("edited_at", sa.Double, nullable=False, server_default="0"))
    op.execute(
        sa.table("catalogues", sa.column("edited_at")).update().values(edited_at=round(time.time(), 3))
    )
    _keep_lifted_withdrawals_lifted()


def _keep_lifted_withdrawals_lifted() -> None:
    """One that a newer item table has lifted in all live versions counts as a sync's, which yields."""
    live = sa.text(
        "SELECT dataset, card FROM model_versions JOIN models USING (name) WHERE version = live_version"
    ).columns(dataset=sa.String, card=sa.JSON)
    lifted_until: dict[str, float] = {}
    for dataset, card in op.get_bind().execute(live):
        written = card["dataset"].get("items_as_of")
        moment = datetime.fromisoformat(written).timestamp() if written else 0
        lifted_until[dataset] = min(moment, lifted_until.get(dataset, moment))
    changes = sa.table(
        "item_changes",
        sa.column("dataset"),
        sa.column("withdrawn", sa.Boolean),
        sa.column("listed_at"),
        sa.column("synced", sa.JSON),
    )
    for dataset, moment in lifted_until.items():
        lifted = changes.c.dataset == dataset, changes.c.withdrawn, changes.c.listed_at <= moment
        op.execute(changes.update().where(*lifted).values(synced={"item_id": False}))
