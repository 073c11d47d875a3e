"""A shop's home that a release wrote (see `shop.py`) answers as it did, and a night loses nothing of it."""

import json
import sqlite3
import tarfile
from collections import Counter
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command

from recsys_etl import plan
from recsys_store.home import Home
from tests.formats import shop
from tests.servers import database_url, postgres  # noqa: F401

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/shop.json"))


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request, tmp_path):
    with tarfile.open(request.param / "shop.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return request.param


@pytest.fixture
def record(release):
    return json.loads((release / "shop.json").read_text())


@pytest.fixture
def home(release, tmp_path, database_url, monkeypatch):  # noqa: F811
    folder = tmp_path / "home"
    if database_url:
        with closing(sqlite3.connect(folder / "recsys.db")) as database:
            [(revision,)] = database.execute("SELECT version_num FROM alembic_version")
        with monkeypatch.context() as patch:
            upgrade = command.upgrade
            patch.setattr(command, "upgrade", lambda config, _: upgrade(config, revision))
            target = Home(folder, database_url).database.engine
        copy_rows(sa.create_engine(f"sqlite:///{folder / 'recsys.db'}"), target)
    return Home(folder, database_url)


def copy_rows(sqlite, postgresql):
    """Between two databases at the same migration."""
    old, new = sa.MetaData(), sa.MetaData()
    old.reflect(sqlite)
    new.reflect(postgresql)
    with sqlite.connect() as source, postgresql.begin() as target:
        target.execute(sa.text(f"TRUNCATE {', '.join(new.tables)}"))
        target.execute(sa.text("SET LOCAL TIME ZONE 'UTC'"))
        for table in new.sorted_tables:
            for row in source.execute(old.tables[table.name].select()).mappings():
                given = {name: cell for name, cell in row.items() if cell is not None}
                target.execute(table.insert().values(given))
            if "id" in table.c and isinstance(table.c.id.type, sa.Integer):
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                target.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    sqlite.dispose()


def differences(recorded, found, path=""):
    """Each place where a reply no longer holds what it held. It may have gained keys."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            yield from differences(value, found.get(key, "missing"), f"{path} {key}".strip())
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for place, pair in enumerate(zip(recorded, found, strict=True)):
            yield from differences(*pair, f"{path} {place}")
    elif found != (pytest.approx(recorded, abs=1e-3) if isinstance(recorded, float) else recorded):
        yield f"{path}: {recorded!r} has become {found!r}"


def assert_holds(recorded, found):
    changed = "\n".join(differences(recorded, found))
    assert not changed, changed


def test_it_answers_as_it_did(home, release, record):
    recorded, found = record["answers"], shop.answers(home, record["now"])
    if release.name == "0.2.0":
        apply_changelog(recorded, found)
    assert_holds(recorded, found)


def apply_changelog(recorded, found):
    """Checks each answer that has changed since 0.2.0, and puts the new one in the record."""
    for name in shop.EXPERIMENTS:  # intervals of differences are exact, and so wider
        old, new = (
            each[f"experiments/{name}"]["result"]["arms"][1]["difference"] for each in (recorded, found)
        )
        assert new["low"] < old["low"] < old["high"] < new["high"]
        old.update(low=new["low"], high=new["high"])

    for user, archived in {"ann": ["p10", "p11"], "c4": ["p14"]}.items():  # they are listed too
        for what in "events", "ratings":
            route = f"users/{user}/{what}"
            listed = found[route][what][: len(archived)]
            assert [event["item_id"] for event in listed] == archived
            recorded[route][what][:0] = listed

    for what, key, place in [("events", "events", -1), ("ratings", "ratings", -1), ("history", "events", 0)]:
        old, new = (each[f"users/bob/{what}"][key][place] for each in (recorded, found))
        assert str(new["timestamp"]) < str(old["timestamp"])  # a time in the future counts as the arrival
        old["timestamp"] = new["timestamp"]

    history = recorded["users/c4/history"]  # impressions are in no history
    history["events"] = [event for event in history["events"] if event["event"] != "impression"]
    bought = {
        event["item_id"] for event in found["users/c4/history"]["events"] if event["event"] == "purchase"
    }
    for model in shop.MODELS:  # and a view no longer hides its item
        route = f"users/c4/recommendations?model={model}"
        listed = {item["item_id"] for item in found[route]["items"]}
        assert "p14" in listed and not listed & bought
        recorded[route]["items"] = found[route]["items"]
        route = f"users/bob/recommendations?model={model}"  # whose return no longer lies ahead
        assert not {"p21", "p22"} & {item["item_id"] for item in found[route]["items"]}
        recorded[route]["items"] = found[route]["items"]


def test_a_night_loses_nothing(home, record, tmp_path, monkeypatch):
    def with_moved_sources(folder, read_plan=plan.read_plan):
        return json.loads(json.dumps(read_plan(folder)).replace(record["sources"], str(tmp_path / "sources")))

    monkeypatch.setattr(plan, "read_plan", with_moved_sources)
    before, old = shop.answers(home, record["now"]), home.datasets.load("shop")
    outcome = shop.command(home, "nightly", "shop", "--model", "classic", "--archive-after", 0)
    assert (outcome["status"], outcome["reasons"]) == ("live", [])
    assert outcome["archived_events"] == len(shop.LATE_EVENTS)  # the experiments need the later ones

    after = shop.answers(home, record["now"])
    for replies in before, after:  # the model has changed, and so has its order
        del replies["models"], replies["catalogue?model=classic"]["version"]
        replies["items?model=classic&k=100"]["items"].sort(key=itemgetter("item_id"))
    lists = "recommendations", "similar", "together"
    lasting = {route: reply for route, reply in before.items() if not any(name in route for name in lists)}
    assert_holds(lasting, after)

    kept, learned = Counter(pairs(old)), Counter(pairs(home.datasets.load("shop")))
    assert set(kept - learned) == {("ann", "p12"), *(pair for pair in kept if pair[0] == "c3")}
    late = Counter((event["user_id"], event["item_id"]) for event in shop.LATE_EVENTS)
    visitors = Counter(pair for pair in learned.elements() if pair[0].startswith(shop.EXPERIMENTS))
    assert learned - kept == late + visitors and visitors.total() == 20


def pairs(dataset):
    """Each event's user and item."""
    users = dataset.users["user_id"].take(dataset.ratings["user"])
    items = dataset.items["item_id"].take(dataset.ratings["item"])
    return zip(users.to_pylist(), items.to_pylist(), strict=True)
