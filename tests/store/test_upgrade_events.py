"""Events, deletions and an archive as release 0.2.0 stored them, on SQLite and on PostgreSQL."""

import hashlib
import math
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from alembic import command

from recsys_meta import storage
from recsys_store.events import Checker
from recsys_store.home import Home

NOON, FUTURE = 1_700_000_000.0, 5_000_000_000.0
STARS = {"scale_low": 1.0, "scale_high": 5.0, "liked_from": 4.0}
ARCHIVED = [
    ("ann", "1", NOON),
    ("ann", "2", NOON),
    ("ann", "3", FUTURE),
    ("ann", "4", NOON),
    ("bob", "1", NOON),
]


@pytest.fixture
def home(tmp_path, database_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _, upgrade=command.upgrade: upgrade(config, "0005"))
        old, tables = Home(tmp_path, database_url), sa.MetaData()
    rated = {"rating": 5.0, "event": "watch", "amount": math.nan, **STARS}
    archive = pa.Table.from_pylist(
        [{"user_id": user, "item_id": item, "timestamp": at, **rated} for user, item, at in ARCHIVED]
    )
    archive = archive.drop("amount").append_column("amount", pa.nulls(len(archive), pa.float64()))
    with storage.writing(tmp_path / "archives/films-old", "archive") as draft:
        pq.write_table(archive, draft / "events.parquet")
    parts = "films", "ann", "9", "1.0", "watch", "nan", f"{FUTURE:.6f}"
    identity = hashlib.blake2b("\0".join(parts).encode(), digest_size=16).digest()
    star = {"user_id": "ann", "item_id": "9", "rating": 1, "event": "watch", "timestamp": FUTURE, **STARS}
    rows = {
        "events": [star | {"received_at": NOON + 9, "timed": True, "identity": identity}],
        "archives": [{"key": "archives/films-old", "events": 5, "last_event": 0, "last_deletion": 1}],
        "deletions": [
            {"user_id": "ann", "item_id": "1", "since": -math.inf, "until": NOON + 1},  # before it was posted
            {"user_id": "ann", "item_id": "2", "since": NOON, "until": NOON + 1},  # of another event
            {"user_id": "ann", "item_id": "4", "since": -math.inf, "until": NOON + 1},
            {"user_id": "bob"},
        ],
    }
    with old.database.session() as session:
        tables.reflect(session.connection())
        for name, values in rows.items():
            for row in values:
                scrubbed = {"in_log": False} if name == "deletions" else {}
                session.execute(tables.tables[name].insert().values(dataset="films", **row, **scrubbed))
    return Home(tmp_path, database_url)


def post(home, films, **event):
    return home.events.add(
        [Checker(films.manifest).check([{"user_id": "ann", "event": "watch"} | event])[0]]
    )[0]


def test_they_get_ids_that_last_and_no_time_after_their_arrival(home):
    def listed():
        return [(each.id, each.item_id, each.timestamp) for each in home.users.events("films", "ann", 9)]

    expected = [(-5, "1", NOON), (-4, "2", NOON), (-3, "3", NOON + 9), (1, "9", NOON + 9)]
    assert (listed(), home.users.events("films", "bob", 9)) == (expected, [])
    home.users.delete_event("films", "ann", -4)
    del expected[1]
    assert listed() == expected
    home.archives.update("films", time.time())
    assert (listed(), home.archives.find("films").events) == (expected, 3)


def test_their_retries_still_count_once(home, films):
    assert post(home, films, item_id="9", rating=1, timestamp=FUTURE) == 0
    assert post(home, films, item_id="9", timestamp=FUTURE) == 1  # a watch without the star
    post(home, films, item_id="3", rating=5, timestamp=FUTURE)
    exported = home.users.export("films", films.manifest.scale)
    assert sorted(exported["item_id"].to_pylist()) == ["1", "2", "3", "9", "9"]
