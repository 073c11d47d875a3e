"""The nightly job, on a generated shop whose export goes wrong in the ways that real ones do."""

import json
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta.data.generated_shop import DAY, START, generate_shop
from recsys_meta.errors import UserError
from recsys_store.events import Checker
from recsys_store.home import Home
from tests.servers import environment, postgres, serving  # noqa: F401

FIRST_DAY = 60
KILLED_WHILE_SAVING = """import os, pathlib, recsys_cli.main, recsys_meta
def save(model, folder):
    with recsys_meta.storage.writing(pathlib.Path(folder), "model"):
        os.kill(os.getpid(), 9)
recsys_meta.Recommender.save = save
recsys_cli.main.main()"""


@pytest.fixture(scope="module")
def log():
    events, items = (table.to_pandas() for table in generate_shop(users=400, days=FIRST_DAY + 31))
    return events.assign(day=(events.timestamp - START) // DAY - FIRST_DAY), items


class Shop:
    def __init__(self, home, log):
        self.home, (self.events, self.items) = home, log
        self.files = home.folder / "orders.csv", home.folder / "items.csv"
        self.export(0)
        self.run("etl", "table", self.files[0], "--items", self.files[1], "--name", "shop")
        self.run("train", "shop", "--method", "ease", "--name", "main", "--set", "penalty=0.5")

    def export(self, day, events=lambda rows: rows, items=lambda rows: rows):
        events(self.events[self.events.day <= day].drop(columns="day")).to_csv(self.files[0], index=False)
        items(self.items).to_csv(self.files[1], index=False)

    def run(self, *arguments):
        options = {"env": environment(self.home), "catch_exceptions": False}
        return CliRunner().invoke(app, list(map(str, arguments)), **options)

    def night(self, *options):
        ended = self.run("nightly", "shop", "--json", *options)
        outcome = json.loads(ended.stdout)
        assert ended.exit_code == (3 if outcome["status"] == "held back" else 0)
        assert all(reason in ended.stderr for reason in outcome["reasons"])
        return outcome

    def served(self):
        return self.home.models.get("main").version, self.home.datasets.get("shop").key


def cut(rows):
    return rows[: len(rows) // 9]


def with_stars(rows):
    return rows.assign(rating=np.arange(len(rows)) % 10 + 1)


def misjoined(rows, share=0.2):
    """The latest rows name the wrong items, and all the counts are right."""
    items = rows.item_id.to_numpy(copy=True)
    count = int(share * len(rows))
    items[-count:] = np.random.default_rng(0).choice(rows.item_id.unique(), count)
    return rows.assign(item_id=items)


def browse(server, stop):
    statuses, posted = Counter(), {"ratings": [{"item_id": "p1", "event": "purchase"}]}
    while not stop.wait(0.1):
        for reply in (
            server.get("/v1/users/c7/recommendations"),
            server.post("/v1/recommendations", json=posted),
        ):
            statuses[reply.status_code, len(reply.json().get("items", ())), reply.json().get("version")] += 1
    return statuses


@pytest.mark.slow
def test_thirty_nights(tmp_path, postgres, log):  # noqa: F811
    shop = Shop(home := Home(tmp_path, postgres.new_database()), log)
    faults = {
        5: (cut, "events, and had"),
        6: (cut, "events, and had"),
        12: (with_stars, "ratings are 1 to 10"),
    }
    faults[24] = misjoined, "in the backtest"
    sound, stop = {1}, threading.Event()
    with serving(home) as server, ThreadPoolExecutor(1) as thread:
        browsing = thread.submit(browse, server, stop)
        try:
            for day in range(1, 31):
                order = {"user_id": "app", "item_id": f"p{day}", "timestamp": START + (FIRST_DAY + day) * DAY}
                server.post("/v1/events", json={"events": [order | {"event": "purchase"}]}).raise_for_status()
                before, (fault, reason) = shop.served(), faults.get(day, (lambda rows: rows, None))
                shop.export(day, fault)
                if day == 18:
                    command = [sys.executable, "-c", KILLED_WHILE_SAVING, "nightly", "shop"]
                    assert subprocess.call(command, env=environment(home)) == -signal.SIGKILL
                    assert shop.served()[0] == before[0]
                    continue
                outcome = shop.night("--archive-after", 0, "--keep-versions", 3)
                if reason:
                    assert reason in " ".join(outcome["reasons"])
                    assert (outcome["status"], shop.served()) == ("held back", before)
                else:
                    assert (outcome["status"], outcome["reasons"]) == ("live", []), day
                    assert outcome["events"] == (shop.events.day <= day).sum() + day
                    sound.add(outcome["versions"]["main"])
                # What the shop's app posted is in no file, and stays in that user's history.
                reply = server.get("/v1/users/app/recommendations?k=1000").json()
                assert reply["version"] == max(sound)
                offered = {item["item_id"] for item in reply["items"]}
                assert set(shop.items.item_id) - offered == {f"p{each}" for each in range(1, day + 1)}
        finally:
            stop.set()
        statuses = browsing.result()
    assert {status[:2] for status in statuses} == {(200, 10)}
    assert {status[2] for status in statuses} <= sound and len(sound) == 26
    assert home.models.get("main").card["config"]["penalty"] == 0.5
    assert home.archives.find("shop").events == len(home.users.events("shop", "app", 100)) == 30
    kept = [len(list(tmp_path.glob(f"{kind}/[!.]*"))) for kind in ("models", "datasets", "archives")]
    assert kept == [3, 3, 1]


@pytest.fixture
def shop(tmp_path, log):
    return Shop(Home(tmp_path), log)


def test_other_broken_exports_are_held_back_until_they_are_forced(shop):
    before = shop.served()
    for reason, faults in {
        "items on offer": {"items": lambda rows: rows[::2]},
        "have a price": {"items": lambda rows: rows.drop(columns="price")},
        "pair of user and item": {"events": lambda rows: misjoined(rows, 1)},
        "user id": {"events": lambda rows: rows.assign(user_id=rows.user_id.str.upper())},
        "lost their times": {"events": lambda rows: rows.drop(columns="timestamp")},
        "the events end on": {"events": lambda rows: rows[: len(rows) * 87 // 100]},
        "repeat another's": {"events": lambda rows: rows.loc[rows.index.repeat(2)]},
        "0 purchase events": {"events": lambda rows: rows.replace({"event": {"purchase": "view"}})},
    }.items():
        shop.export(1, **faults)
        assert reason in " ".join(shop.night()["reasons"])
        assert shop.served() == before
    assert shop.night("--force")["versions"] == {"main": 2}
    assert (shop.served()[0], shop.home.datasets.load("shop").manifest.kinds[-1].name) == (2, "view")


def test_unchanged_data_is_a_fault_only_after_some_days(shop, monkeypatch):
    assert shop.night()["status"] == "unchanged"
    monkeypatch.setattr("recsys_cli.renewal.STALE_AFTER", timedelta(0))
    assert "may have stopped" in shop.night()["reasons"][0]
    other_run = shop.home.renewals.take_now("shop", force=False)
    with other_run.kept(), pytest.raises(UserError, match="has not ended"):
        shop.night()


def test_etl_and_train_hold_back_shrunken_data(shop):
    for faults, reason in [
        ({"events": cut}, "events, and had"),
        ({"items": lambda rows: rows[::2]}, "on offer"),
    ]:
        shop.export(1, **faults)
        before = shop.served()
        refused = shop.run("etl", "again", "shop")
        assert (refused.exit_code, reason in refused.stderr, shop.served()) == (3, True, before)
        shop.run("etl", "again", "shop", "--force")
        trained = json.loads(shop.run("train", "shop", "--method", "ease", "--name", "main", "--json").stdout)
        assert (trained["live"], reason in trained["held_back"]) == (False, True)
    assert shop.night()["status"] == "held back"  # though it is no worse than the current dataset
    shop.export(1)
    assert shop.night()["versions"] == {"main": 4}


def test_retention_spares_what_an_experiment_needs(shop):
    def post(item):
        event = {"user_id": "ann", "item_id": item, "event": "purchase", "timestamp": START + FIRST_DAY * DAY}
        shop.home.events.add([Checker(shop.home.datasets.load("shop").manifest).check([event])[0]])

    post("p1")
    shop.run("experiments", "start", "spring", "main:1", "main")
    post("p2")
    for day in (1, 2, 3):
        shop.export(day)
        shop.night("--archive-after", 0, "--keep-versions", 1)
    assert [each.version for each in shop.home.models.all()] == [1, 3, 4]
    assert [event.item_id for event in shop.home.archives.of_user("shop", "ann")] == ["p1"]
