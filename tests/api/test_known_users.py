"""Lists by user id, against the list for the same events when they are posted."""

import gc
import json
import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_etl import job
from recsys_etl.table import read
from recsys_meta import Dataset, train
from recsys_meta.inference.known_users import KnownUsers
from recsys_meta.ingest.settings import Settings
from recsys_store import known_users
from recsys_store.events import Checker, Events
from recsys_store.home import Home
from recsys_store.scrubbing import scrub
from tests.servers import eventually

START = 1_600_000_000


@pytest.fixture(scope="module")
def orders(frames):
    """A shop's log, with repeats and returns."""
    log = frames.ratings.to_pandas()[["user_id", "item_id"]]
    log = pd.concat([log, log[::3], log[::7]], ignore_index=True)
    random = np.random.default_rng(0)
    kinds = random.choice(["view", "purchase", "return"], len(log), p=[0.6, 0.3, 0.1])
    return log.assign(timestamp=START + 60 * random.permutation(len(log)), event=kinds)


@pytest.fixture(scope="module")
def shop(orders):
    dataset = Dataset.from_frames(orders, name="shop")
    return dataset, train(dataset, "ease", refit=False)


@pytest.fixture
def home(tmp_path, shop):
    home = Home(tmp_path / "home")
    home.datasets.publish(shop[0], "shop")
    home.models.publish(shop[1], "shop")
    return home


def own(orders, user):
    return orders[orders.user_id == user].drop(columns="user_id").to_dict("records")


def send(client, user, events):
    client.post(
        "/v1/events", json={"events": [{"user_id": user} | each for each in events]}
    ).raise_for_status()


def by_id(client, user, **options):
    return (
        client.get(f"/v1/users/{user}/recommendations", params={"k": 200, **options})
        .raise_for_status()
        .json()
    )


def posted(client, events, **options):
    return (
        client.post("/v1/recommendations", json={"ratings": events, "k": 200, **options})
        .raise_for_status()
        .json()
    )


def history(client, user):
    """What the model is given: each event's item and time."""
    served, users = client.app.state.service.models.with_users(None, None)
    ids = served.recommender.catalogue.table["item_id"].to_pylist()
    return [(ids[event["item"]], event["time"]) for event in users.history(user).events]


@pytest.mark.parametrize("options", [{}, {"repeats": True}, {"now": START + 400_000}])
def test_a_list_uses_the_dataset_and_all_that_came_since(start, shop, orders, options):
    reader, writer, events = start(), start(), own(orders, "5")
    assert by_id(reader, "5", **options) == posted(reader, events, **options)
    assert (
        KnownUsers(shop[1], shop[0]).recommend(5, 200, **options).items
        == by_id(reader, "5", **options)["items"]
    )
    for later in [
        {"item_id": events[0]["item_id"], "event": "return", "timestamp": START + 10**7},
        {"item_id": "149", "event": "purchase", "timestamp": START - 5},
        {"item_id": "unheard of", "event": "share", "timestamp": START},
    ]:
        send(writer, "5", [later])
        events.append(later)
        assert by_id(reader, "5", **options) == posted(reader, events, **options)


def test_no_returned_item_comes_back_until_it_is_bought_again(client, orders):
    own = orders[(orders.user_id == "5") & (orders.event != "view")]
    latest = own.sort_values("timestamp").groupby("item_id").event.last()
    listed = {item["item_id"] for item in by_id(client, "5", repeats=True)["items"]}
    assert set(latest.index) - listed == set(latest.index[latest == "return"]) != set()


def test_a_long_history_is_read_once_and_hides_all_its_items(client, monkeypatch):
    events = [{"item_id": str(1 + at // 50), "event": "view", "timestamp": START + at} for at in range(5_000)]
    send(client, "busy", events)
    assert by_id(client, "busy") == posted(client, events)
    assert len(history(client, "busy")) < 1_000
    rows, changes = [], Events.changes
    monkeypatch.setattr(
        Events, "changes", lambda *given: rows.extend((found := changes(*given)).events) or found
    )
    send(client, "busy", [last := {"item_id": "120", "event": "view", "timestamp": START + 9_000}])
    assert by_id(client, "busy") == posted(client, [*events[::2], last])
    assert len(rows) == 1


@pytest.fixture
def etl(home, orders, tmp_path):
    orders.to_csv(tmp_path / "orders.csv", index=False)

    def run(with_stored=True):
        dataset = job.publish(home, read([str(tmp_path / "orders.csv")]), Settings("shop"), with_stored)
        home.workers.wait()
        return dataset

    return run


def test_what_an_etl_takes_in_keeps_its_time_counts_once_and_can_still_be_deleted(client, orders, etl):
    backfill = {"item_id": "149", "event": "purchase", "timestamp": START + 0.5}
    send(client, "5", [own(orders, "5")[0], backfill, {"item_id": "unheard of"}])
    before = history(client, "5")
    assert len(before) == len(own(orders, "5")) + 1
    dataset = etl()
    assert (
        len(dataset.ratings) == len(orders) + 1 and "unheard of" not in dataset.items["item_id"].to_pylist()
    )
    assert START + 0.5 in [moment.timestamp() for moment in dataset.ratings["timestamp"].to_pylist()]
    assert history(client, "5") == before

    client.delete(f"/v1/users/5/events/{client.get('/v1/users/5/events').json()['events'][1]['id']}")
    assert history(client, "5") == [event for event in before if event != ("149", START + 0.5)]
    client.delete(f"/v1/users/5/ratings/{before[-1][0]}").raise_for_status()
    assert {item for item, _ in history(client, "5")} == {item for item, _ in before[1:]} - {before[-1][0]}


def test_erasing_hides_the_dataset_at_once_on_every_worker(start):
    first, second = start(), start()
    assert by_id(second, "5")["personalized"]
    assert first.delete("/v1/users/%205.0").status_code == 204
    assert by_id(second, "5") == posted(second, [])
    first.post("/v1/users/5/ratings", json={"ratings": [{"item_id": "9"}]}).raise_for_status()
    assert by_id(second, "5") == posted(second, [{"item_id": "9"}])


def test_erasing_beside_an_open_read_blocks_nobody_and_says_what_is_left(client, home):
    def is_on_disk():
        return any(b"telltale" in path.read_bytes() for path in home.folder.glob("recsys.db*"))

    send(client, "ann", [{"item_id": "telltale"}])
    with closing(sqlite3.connect(home.folder / "recsys.db")) as backup:
        backup.executescript("BEGIN; SELECT * FROM events")
        assert client.delete("/v1/users/ann").status_code == 202
        send(client, "bob", [{"item_id": "1"}])
        assert client.get("/v1/users/ann/events").json()["events"] == []
        assert backup.execute("SELECT item_id FROM events").fetchall() == [("telltale",)]
    eventually(lambda: scrub(home.database, tries=0))  # which only looks: the server does the work
    assert not is_on_disk()


def test_a_user_erased_during_an_etl_is_not_published(home, etl, orders, monkeypatch):
    whole, save = etl(), Dataset.save
    monkeypatch.setattr(Dataset, "save", lambda *given: home.users.erase("shop", "5") and save(*given))
    etl()
    published = home.datasets.load("shop")

    def episodes(dataset):
        ids = dataset.users["user_id"].to_pylist()
        return {
            (ids[each["user"]], each["period"]): dataset.ratings[each["start"] : each["stop"]].drop("user")
            for each in dataset.episodes.to_pylist()
        }

    assert episodes(published) == {key: rows for key, rows in episodes(whole).items() if key[0] != "5"}
    assert "5" not in published.users["user_id"].to_pylist()
    assert published.manifest.ratings == len(published.ratings) == (orders.user_id != "5").sum()
    assert len(list((home.folder / "datasets").iterdir())) == 2  # and the one that the model learned from


def test_the_index_follows_the_current_dataset_and_goes_with_it(client, home, orders):
    home.datasets.publish(Dataset.from_frames(orders.replace({"user_id": {"5": "renamed"}})[::-1]), "shop")
    home.workers.wait()
    assert by_id(client, "renamed") == posted(client, own(orders, "5"))
    assert len(list(home.folder.glob("indexes/*/"))) == 1
    home.datasets.delete("shop")
    home.workers.wait()
    assert not by_id(client, "renamed")["personalized"] and not list(home.folder.glob("indexes/*"))


@pytest.mark.parametrize(
    ("factor", "expected"), [(1, [1, 3, 4, 5]), (2, [2, 6, 8, 10]), (None, [0, 0, 1, 1])]
)
def test_stored_stars_keep_their_meaning_on_another_scale(client, home, films, frames, factor, expected):
    home.datasets.publish(films, "films")
    home.users.rate("films", "ann", {"1": 1, "2": 3, "3": 4, "4": 5})
    ratings = frames.ratings.to_pandas()
    later = ratings.assign(rating=ratings.rating * factor) if factor else ratings.drop(columns="rating")
    model = train(dataset := Dataset.from_frames(later, name="films"), "ease", refit=False)
    home.datasets.publish(dataset, "films")
    home.models.publish(model, "films")
    home.workers.wait()
    assert home.users.export("films", dataset.manifest.scale)["rating"].to_pylist() == pytest.approx(expected)
    same = [{"rating": value} if factor else {"amount": value - 0.5} for value in expected]
    events = [{"item_id": str(item)} | entry for item, entry in enumerate(same, 1)]
    assert by_id(client, "ann", model="films") == posted(client, events, model="films")


def test_a_view_does_not_outweigh_stars(client, home, personal):
    home.models.publish(personal, "films")
    home.models.promote("films", default=True)
    home.workers.wait()
    send(
        client, "ann", [{"item_id": "1", "rating": 1, "timestamp": START}, {"item_id": "1", "event": "view"}]
    )
    assert by_id(client, "ann")["items"] == posted(client, [{"item_id": "1", "rating": 1}])["items"]
    assert home.users.export("films", personal.card.dataset.scale)["rating"].to_pylist() == [1, None]


def test_item_ids_follow_one_rule_and_old_ones_do_not_stop_an_etl(client, home, etl):
    assert client.put("/v1/items/7.0", json={"title": "Seven"}).json()["item_id"] == "7"
    assert client.get("/v1/items/%207").json()["title"] == "Seven"
    assert client.put("/v1/items/undefined", json={}).json()["field"] == "item_id"
    for item_id in [" 5", "5.0", "1e+15"]:  # as an earlier release took them
        home.items.put("shop", item_id, {"title": "Intruder"})
    titles = etl().items["title"].to_pylist()
    assert "Seven" in titles and "Intruder" not in titles


def test_trends_reach_every_worker_a_restart_and_the_command_line(start, home, shop, orders, monkeypatch):
    model = train(shop[0], epochs=1, epoch_size=256, refit=False)
    home.models.publish(model, "shop")
    first, second = start(), start()
    assert by_id(second, "5") == posted(second, own(orders, "5"))
    events = [{"user_id": user, "item_id": "149", "timestamp": START + 10**7 + user} for user in range(50)]
    first.post("/v1/events?wait=true", json={"events": events}).raise_for_status()
    now = START + 10**7 + 60
    expected = model.with_events(events).recommend(k=200, now=now).item_ids
    assert expected != model.recommend(k=200, now=now).item_ids

    def listed(reply):
        return [item["item_id"] for item in reply["items"]]

    assert listed(posted(second, [], now=now)) == listed(posted(start(), [], now=now)) == expected
    monkeypatch.setenv("RECSYS_HOME", str(home.folder))
    printed = CliRunner().invoke(app, f"recommend -k 200 --now {now} --json", catch_exceptions=False).stdout
    assert listed(json.loads(printed)) == expected
    together = second.get("/v1/items/7/together?k=3").json()["items"]
    assert together == model.together("7", 3).items


def test_the_cache_counts_the_ids_of_unknown_items(home, shop, monkeypatch):
    monkeypatch.setattr(known_users, "CACHE_BYTES", limit := 300_000)
    checker, users = Checker(shop[0].manifest), known_users.StoredUsers(home, shop[1])
    for user in range(20):
        events = [{"user_id": f"u{user}", "item_id": f"{user}-{at:040}"} for at in range(1_000)]
        home.events.add([checker.check(events)[0]])
    users.history("u0")
    tracemalloc.start()
    try:
        for user in range(20):
            assert len(users.history(f"u{user}").unknown_items) == 1_000
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 1.5 * limit
    finally:
        tracemalloc.stop()
