"""A backup is restored under a running server, which must then answer as one that has just started."""

import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from recsys_meta import Recommender
from recsys_meta.data.stream import Stream
from recsys_meta.inference.signals.trends import Trends
from recsys_store import stream
from recsys_store.events import Checker
from recsys_store.home import Home

NOON = 1_700_000_000


@pytest.fixture
def home(tmp_path, database_url, stock):
    return stock(Home(tmp_path / "home", database_url))


@pytest.fixture
def back_up(home, database_url, request, tmp_path):
    """Makes a backup with the database's own tools, and returns the function that restores it."""

    def of_sqlite():
        def copy(source, target):
            with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target, 30)) as new:
                old.backup(new)

        copy(home.folder / "recsys.db", tmp_path / "backup")
        return lambda: copy(tmp_path / "backup", home.folder / "recsys.db")

    def of_postgresql():
        programs, schema = request.getfixturevalue("postgres").programs, database_url.rpartition("%3D")[2]
        common = ["-d", database_url, "-n", schema]
        subprocess.run([programs / "pg_dump", *common, "-Fc", "-f", tmp_path / "backup"], check=True)
        restore = [programs / "pg_restore", *common, "--clean", "--single-transaction", tmp_path / "backup"]
        return lambda: subprocess.run(restore, check=True)

    return of_postgresql if database_url else of_sqlite


def rate(home, films, *items):
    events = [{"user_id": "ann", "item_id": item, "rating": 5, "timestamp": NOON} for item in items]
    home.events.add([Checker(films.manifest).check(events)[0]])


def offered(client, user):
    reply = client.get(f"/v1/users/{user}/recommendations?k=200").raise_for_status().json()
    return reply["version"], {item["item_id"] for item in reply["items"]}


def test_the_catalogue_and_the_models_are_those_of_the_backup(client, home, back_up):
    _, items = offered(client, "nobody")
    restore = back_up()
    home.items.withdraw("films", "1")
    home.models.promote("main", 1)
    home.workers.wait()
    assert offered(client, "nobody") == (1, items - {"1"})
    service = client.app.state.service
    with service._following:  # before it looks again, the revisions are given out a second time
        restore()
        home.items.withdraw("films", "2")
        home.items.withdraw("films", "3")
    service.spread_changes()
    assert offered(client, "nobody") == (2, items - {"2", "3"})


def test_a_history_is_that_of_the_backup_and_of_all_that_came_since(client, home, films, back_up):
    _, items = offered(client, "nobody")
    rate(home, films, "1")
    restore = back_up()
    rate(home, films, "2", "3")
    assert items - offered(client, "ann")[1] == {"1", "2", "3"}
    restore()
    rate(home, films, "4", "5")
    assert items - offered(client, "ann")[1] == {"1", "4", "5"}
    restore()
    home.users.delete_item("films", "ann", "1")
    assert items - offered(client, "ann")[1] == set()
    restore()
    home.users.delete_item("films", "ann", "9")
    assert items - offered(client, "ann")[1] == {"1"}


def test_the_trends_are_those_of_the_backup(home, films, personal, back_up, monkeypatch):
    monkeypatch.setattr(stream, "REPLAY_SHARE", np.inf)
    settled = Stream(np.arange(3), np.arange(3), np.full(3, NOON - 1.0), np.zeros(3, bool))
    scorer = replace(personal.scorer, signals=(Trends.count(settled, len(personal.catalogue)),))
    model = Recommender(personal.card, personal.catalogue, scorer, lambda: scorer)
    follower, restore = stream.Follower(home, model), back_up()
    rate(home, films, "10", "11")
    before = follower.catch_up().scorer.live_signals[0].counts
    restore()
    rate(home, films, "20", "21", "22")
    counts = follower.catch_up().scorer.live_signals[0].counts
    assert np.array_equal(counts, stream.Follower(home, model).catch_up().scorer.live_signals[0].counts)
    assert not np.array_equal(counts, before)
