"""A visitor who logs in, against a user who did it all under one id. On SQLite and on PostgreSQL."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import select

from recsys_etl import job
from recsys_etl.table import read
from recsys_meta import Dataset, train
from recsys_meta.data.stream import Stream
from recsys_meta.errors import NotFoundError
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.ingest.settings import Settings
from recsys_store.events import Checker
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers
from recsys_store.stream import Follower
from recsys_store.tables import Base
from tests.api.shops import shown_to

START = 1_600_000_000


@pytest.fixture(scope="module")
def orders():
    """Users c0 to c29, and a visitor."""
    random = np.random.default_rng(0)
    users = [*np.repeat([f"c{number}" for number in range(30)], 12), *["visitor"] * 3]
    items = [f"p{number}" for number in random.integers(40, size=len(users))]
    times = START + 60 * random.permutation(len(users))
    return pd.DataFrame({"user_id": users, "item_id": items, "event": "purchase", "timestamp": times})


@pytest.fixture(scope="module")
def shop(orders):
    dataset = Dataset.from_frames(orders, name="shop")
    return dataset, train(dataset, "ease", refit=False)


@pytest.fixture
def home(tmp_path, database_url, shop):
    home = Home(tmp_path, database_url)
    home.datasets.publish(shop[0], "shop")
    home.models.publish(shop[1], "shop")
    return home


def merge(client, user, visitor):
    return client.post(f"/v1/users/{user}/merge", json={"visitor_id": visitor})


def post(client, user, item, event="purchase", **more):
    event = {"item_id": item, "event": event} | more
    return client.post("/v1/events", json={"events": [event | {"user_id": user}]}).raise_for_status().json()


def listed(client, user):
    return client.get(f"/v1/users/{user}/recommendations?k=40").raise_for_status().json()["items"]


def stored(client, user):
    return {each["item_id"]: each["id"] for each in client.get(f"/v1/users/{user}/events").json()["events"]}


def test_either_id_gets_the_list_of_both_histories_on_every_worker(start, home, orders):
    reader, writer = start(), start()
    events = orders[orders.user_id.isin(["c1", "visitor"])].drop(columns="user_id").to_dict("records")
    before = listed(reader, "c1"), listed(reader, "visitor")

    def buy(user, item):
        events.append({"item_id": item, "event": "purchase", "timestamp": START + 10**6 + len(events)})
        post(writer, user, item, timestamp=events[-1]["timestamp"])

    def check():
        expected = reader.post("/v1/recommendations", json={"ratings": events, "k": 40}).json()["items"]
        assert listed(reader, "c1") == listed(reader, "visitor") == expected
        assert expected not in before

    buy("visitor", "p1")
    buy("c1", "p2")
    assert merge(writer, "c1", "visitor").json()["new"]
    check()
    assert post(writer, "visitor", "p1", timestamp=events[-2]["timestamp"])["duplicates"] == 1
    buy("visitor", "p3")
    check()
    buy("phone", "p4")
    merge(writer, "c1", "phone")
    check()
    user_ids = StoredUsers(home, home.models.load(home.models.get())).user_ids()
    assert sorted(user_ids) == sorted(set(orders.user_id) - {"visitor"})


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_people_who_share_a_browser_stay_apart(client, home):
    post(client, "laptop", "p1")
    assert [merge(client, "ann", "laptop").json()["new"] for _ in range(2)] == [True, False]
    assert merge(client, "laptop", "ann").json() == {
        "user_id": "ann",
        "visitor_id": "ann",
        "dataset": "shop",
        "new": False,
    }
    for user, visitor, cause in [
        ("bob", "laptop", "belongs to another customer"),
        ("bob", "ann", "is a customer"),
        ("ann", "bob", "is a customer"),
    ]:
        refusal = merge(client, user, visitor)
        assert refusal.status_code == 409 and cause in refusal.json()["detail"]
    assert (list(stored(client, "ann")), list(stored(client, "bob"))) == (["p1"], [])
    assert merge(client, "laptop", "phone").json()["user_id"] == "ann"
    assert [merge(client, *ids).status_code for ids in [("ann", "undefined"), ("null", "tablet")]] == [
        422
    ] * 2
    with pytest.raises(NotFoundError):
        home.users.merge("shpo", "ann", "tablet")


def test_a_visitors_archived_events_are_read_and_deleted_by_either_id(client, home):
    for item in "p1", "p2", "p3":
        post(client, "visitor", item, timestamp=START)
    home.archives.update("shop", time.time())
    client.delete("/v1/users/c1/ratings/p3").raise_for_status()
    merge(client, "c1", "visitor")
    post(client, "visitor", "p4")
    ids = stored(client, "c1")
    assert list(ids) == ["p1", "p2", "p3", "p4"] and stored(client, "visitor") == ids
    client.delete(f"/v1/users/c1/events/{ids['p1']}").raise_for_status()
    client.delete("/v1/users/c1/ratings/p2").raise_for_status()
    client.delete("/v1/users/visitor/ratings/p4").raise_for_status()
    assert list(stored(client, "visitor")) == ["p3"]
    home.archives.update("shop")
    assert home.users.export("shop", None)["item_id"].to_pylist() == ["p3"]
    assert post(client, "visitor", "p1", timestamp=START)["stored"] == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_next_dataset_has_one_user_whose_events_count_once(client, home, orders, tmp_path):
    def build():
        dataset = job.publish(home, read([str(tmp_path / "orders.csv")]), Settings("shop"))
        client.app.state.service.spread_changes()
        user_ids = dataset.users["user_id"].take(dataset.ratings["user"]).to_pylist()
        return user_ids.count("c1"), user_ids.count("visitor")

    orders.to_csv(tmp_path / "orders.csv", index=False)
    exported = orders[orders.user_id == "visitor"].iloc[0]
    post(client, "visitor", exported.item_id, timestamp=int(exported.timestamp))
    post(client, "visitor", "p1", timestamp=START + 10**5)
    home.archives.update("shop", time.time())
    post(client, "visitor", "p2", timestamp=START + 10**6)
    merge(client, "c1", "visitor")
    assert build() == (12 + 3 + 2, 0)
    users = StoredUsers(home, home.models.load(home.models.get()))
    assert len(users.history("visitor").events) == len(users.history("c1").events) == 17
    client.delete("/v1/users/visitor").raise_for_status()
    assert build() == (0, 0)


def serve(home, user):
    list_id = home.lists.record("shop", "home", user, ["p1", "p2"], [False, False])
    home.lists.flush()
    return list_id


def test_a_visitors_click_earns_the_purchase_after_the_login(client, home):
    list_id = serve(home, "visitor")
    post(client, "visitor", "p2", "impression", list_id=list_id)
    post(client, "visitor", "p1", "click", list_id=list_id)
    merge(client, "c1", "visitor")
    post(client, "visitor", "p2", "impression", list_id=serve(home, "visitor"))
    post(client, "c1", "p1", order_id="A1", revenue=12.5)
    report = home.earnings.report("shop", "home")
    assert (report.impressions, report.clicks, report.orders, report.revenue) == (2, 1, 1, 12.5)
    assert [shown_to(home, user).count("p2") for user in ("c1", "visitor")] == [2, 2]


@pytest.mark.parametrize("erased", ["c1", "visitor"])
def test_erasing_either_id_erases_all(client, home, erased):
    ids, stranger = {"c1", "visitor", "phone"}, listed(client, "stranger")
    post(client, "visitor", "p5", timestamp=START)
    home.archives.update("shop", time.time())
    arms = [{"name": name, "model": "shop"} for name in "ab"]
    client.post("/v1/experiments", json={"name": "spring", "arms": arms}).raise_for_status()
    for user in ids:
        listed(client, user)
        for kind in "impression", "click":
            post(client, user, "p1", kind, list_id=serve(home, user))
    client.get("/v1/experiments/spring")
    merge(client, "c1", "visitor"), merge(client, "c1", "phone")
    client.delete(f"/v1/users/{erased}").raise_for_status()

    with home.database.session() as session:
        rows = {name: session.execute(select(table)).all() for name, table in Base.metadata.tables.items()}
    holding = {name for name in rows for row in rows[name] if ids & {str(value) for value in row}}
    assert holding == {"deletions"} and set(home.users.erased("shop")) == ids
    assert all(listed(client, user) == stranger and not stored(client, user) for user in ids)
    assert "is erased" in merge(client, "c1", "visitor").json()["detail"]
    home.archives.update("shop")
    assert home.archives.find("shop").events == 0


def test_one_user_counts_once_in_the_trends(home, shop):
    trends = Trends.count(
        Stream(np.arange(9), np.arange(9), np.full(9, float(START)), np.zeros(9, bool)),
        len(shop[1].catalogue),
    )
    model = shop[1]._with(shop[1].catalogue, replace(shop[1].scorer, signals=(trends,)))
    follower = Follower(home, model)

    def buyers(*users):
        entries = [{"user_id": user, "item_id": "p7", "event": "purchase"} for user in users]
        home.events.add([Checker(shop[0].manifest).check(entries)[0]])
        return follower.catch_up().scorer.signal(Trends).posted.weights().sum()

    assert buyers("ann", "laptop", "bob") == 3
    home.users.merge("shop", "ann", "laptop")
    home.users.merge("shop", "ann", "phone")
    assert buyers("phone") == 2
    assert Follower(home, model).catch_up().scorer.signal(Trends).posted.weights().sum() == 2
