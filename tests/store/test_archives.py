"""Archiving changes nothing that an ETL gets: a second home that never archives is the oracle."""

import random
import time

import pyarrow.parquet as pq
import pytest

from recsys_store.archives import Archives
from recsys_store.events import Checker
from recsys_store.home import Home

NOON = 1_700_000_000


def post(home, films, field="events", **event):
    event = {"user_id": "ann", "item_id": "1", "rating": 5} | event
    home.events.add([Checker(films.manifest).check([event], field)[0]])


def exported(home, films):
    rows = home.users.export("films", films.manifest.scale).to_pylist()
    assert [row["timestamp"] for row in rows] == sorted(row["timestamp"] for row in rows)
    return sorted(rows, key=str)


def test_posts_retries_and_deletions_give_the_same_export(tmp_path, database_url, films, monkeypatch):
    monkeypatch.setattr("recsys_store.archives.AT_ONCE", 3)
    homes, draw = (Home(tmp_path / "a", database_url), Home(tmp_path / "b")), random.Random(0)
    for step in range(160):
        user, item, chance = draw.choice("abcd"), draw.choice("123"), draw.random()
        event = draw.choice([{"rating": 2}, {"rating": None, "event": "view", "amount": 2}])
        event["timestamp"] = NOON + draw.randrange(4) / 3
        for home in homes:
            if step == 100:
                home.users.erase("films", "a")
            elif chance > 0.9 and (own := home.users.events("films", user, 9)):
                home.users.delete_event("films", user, own[0].id)
            elif chance < 0.1:
                home.users.delete_item("films", user, item)
            else:
                post(home, films, user_id=user, item_id=item, **event)
        if step % 20 == 10:
            assert homes[0].archives.update("films", time.time())
        if step % 10 == 0:
            assert exported(homes[0], films) == exported(homes[1], films)
            ids = [[event.id for event in home.users.events("films", user, 99)] for home in homes]
            assert ids[0] == ids[1]
    assert len(exported(homes[0], films)) > 15
    [file] = (tmp_path / "a").glob("archives/*/events.parquet")
    erased = pq.read_table(file, filters=[("user_id", "=", "a")])
    assert min(erased["received_at"].to_pylist()) > homes[0].users.latest_erasure("films", time.time())


def test_a_kill_before_the_rows_are_deleted_doubles_nothing(tmp_path, films, bucket, monkeypatch):
    home = Home(tmp_path, store=bucket)
    post(home, films, timestamp=NOON)
    post(home, films, "ratings", item_id="2")
    old = time.time()
    post(home, films, item_id="3", timestamp=NOON + 1)
    expected = exported(home, films)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Archives, "_leave_receipts", lambda *_: exit())
        home.archives.update("films", old)
    assert exported(home, films) == expected
    home.archives.update("films")
    assert len(home.events.between_ids("films", 0, 3)) == 2
    assert (exported(home, films), home.users.count("films")) == (expected, 3)
    home.archives.update("films", forget_before=old)
    assert exported(home, films) == expected[1:]
