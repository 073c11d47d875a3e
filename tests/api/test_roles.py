"""An event counts for what it says, over HTTP, on SQLite and on PostgreSQL."""

import time

import pytest
from starlette.testclient import TestClient

from recsys_api.app import create_app
from recsys_api.settings import Settings
from recsys_store import activity, impressions
from recsys_store.events import Checker
from recsys_store.kinds import kinds_of
from tests.api.shops import DAY, ITEMS, NOON, event, post, shown_to, sql, trained
from tests.api.test_event_log import Shop


@pytest.fixture
def home(shop_home):
    return shop_home


def listed(client, query="", user="ann"):
    reply = client.get(f"/v1/users/{user}/recommendations?k=50&{query}").raise_for_status()
    return {item["item_id"] for item in reply.json()["items"]}


def both_ways(client, user, events, **options):
    """The list for events that come with the request, which must be that for the same ones stored."""
    ratings = [{name: value for name, value in each.items() if name != "user_id"} for each in events]
    post(
        client, *(each | {"user_id": user} for each in events), query=f"?model={options.get('model', 'main')}"
    )
    posted = client.post("/v1/recommendations", json={"ratings": ratings, "k": 50, **options})
    by_id = client.post(f"/v1/users/{user}/recommendations", json={"k": 50, **options})
    assert posted.raise_for_status().json()["items"] == by_id.raise_for_status().json()["items"]
    return [item["item_id"] for item in by_id.json()["items"]]


def store_among_the_events(home, events):
    """As release 0.2.0 did with impressions."""
    checked, _ = Checker(home.datasets.load("shop").manifest).check(events)
    home.events.add([[each._replace(action=None, identity=b"%d" % at) for at, each in enumerate(checked)]])


def test_views_returns_and_stars_are_read_alike_when_posted_and_when_stored(home, start, films, personal):
    news, model = trained("news", ["view"])
    home.datasets.publish(news, "news")
    home.models.publish(model, "news")
    home.datasets.publish(films, "films")
    home.models.publish(personal, "films")
    client = start()
    view = event("view", timestamp=NOON)
    assert "p0" in both_ways(client, "viewer", [view])
    assert "p0" not in both_ways(client, "reader", [view], model="news")

    bought = event("purchase", amount=324, timestamp=NOON)
    kept = [bought, event("return", amount=7, timestamp=NOON + DAY)]
    assert "p0" in both_ways(client, "keeper", kept, repeats=True)
    assert "p0" not in listed(client, user="keeper")
    refunded = [bought | {"amount": 1}, bought | {"amount": -1}]
    assert "p0" not in both_ways(client, "refunded", refunded, repeats=True)

    star = {"item_id": "5", "rating": 1, "timestamp": NOON}
    viewed = both_ways(client, "viewed", [star, event("view", "5", timestamp=NOON + 9)], model="films")
    assert viewed == both_ways(client, "one", [star], model="films")
    assert viewed != both_ways(client, "five", [star | {"rating": 5}], model="films")


def test_impressions_are_kept_apart_and_a_retry_counts_once(client, home, monkeypatch):
    post(client, event("purchase", "p19"))
    marks = [{"timestamp": NOON}, {"timestamp": NOON + 1}, {"event_id": "a"}, {}, {"list_id": "x"}]
    for mark in marks:
        page = [event("Product List Viewed", item, **mark) for item in ITEMS[:10]]
        assert [post(client, *page), post(client, *page)] == [10, 0]
    assert post(client, event("Product List Viewed", "p10", timestamp=NOON)) == 1
    assert [post(client, event("impression"), headers={"Idempotency-Key": key}) for key in "xyx"] == [1, 1, 0]
    monkeypatch.setattr(impressions, "RETRY_WINDOW", 0)
    assert post(client, event("Product List Viewed"), event("Product List Viewed", event_id="a")) == 1
    assert sql(home, "SELECT count(*) FROM impressions") == [(9,)]
    assert sql(home, "SELECT item_id FROM events") == [("p19",)]


def test_a_list_by_id_hides_what_was_shown_only_if_asked(client, home):
    post(client, event("impression", "p1"), event("view_item_list", "p2"), event("impression", "absent"))
    store_among_the_events(home, [event("impression", "p3")])
    assert listed(client) == set(ITEMS)
    assert set(ITEMS) - listed(client, "hide=shown") == {"p1", "p2", "p3"}
    assert set(ITEMS) - listed(client, "hide=impression") == {"p1", "p3"}
    assert listed(client, f"hide=shown&now={NOON}") == listed(client, "hide=shown", "bob") == set(ITEMS)
    _, users = client.app.state.service.models.with_users(None, None)
    [row] = users.lists("ann", [{"source": "for_you", "k": 50, "hide": ["shown"]}])
    assert set(row.item_ids) == set(users.recommend("ann", 50, hide=["shown"]).item_ids) == {"p0", *ITEMS[4:]}

    client.delete("/v1/users/ann/ratings/p1").raise_for_status()
    assert set(ITEMS) - listed(client, "hide=shown") == {"p2", "p3"}
    assert shown_to(home, "ann") == ["absent", "p2"]
    client.delete("/v1/users/ann").raise_for_status()
    assert sql(home, "SELECT * FROM impressions") == []


def test_impressions_among_the_events_take_no_room_anywhere(client, home, shop_data, monkeypatch):
    now = time.time()
    post(client, *(event("view", "p5", timestamp=now - 9 + at) for at in range(3)))
    store_among_the_events(home, [event("impression", ITEMS[at % 2], event_id=at) for at in range(900)])
    monkeypatch.setattr(activity, "MOST_COMPARED", 10)
    found = client.get("/v1/activity").json()
    assert (sum(found["arrivals"]["counts"]), found["trending"]["seconds"]) == (3, 3_600)
    assert [item["item_id"] for item in found["trending"]["items"]] == ["p5"]
    replayed = home.events.between_times("shop", 0, now + DAY, 10_000, 5, kinds_of(shop_data[0].manifest))
    assert [row[1] for row in replayed] == ["p5"] * 3
    _, users = client.app.state.service.models.with_users(None, None)
    assert len(users.history("ann").events) == 3 + 2
    assert client.get("/v1/users/ann/history").json()["total"] == 3
    for _ in "in the database", "in the archive":
        events = client.get("/v1/users/ann/events?limit=3").json()["events"]
        ratings = client.get("/v1/users/ann/ratings").json()["ratings"]
        assert [each["item_id"] for each in events + ratings] == ["p5"] * 4
        assert home.users.export("shop", None)["item_id"].to_pylist() == ["p5"] * 3
        home.archives.update("shop", time.time())


def test_impressions_reach_no_trend_no_archive_and_no_dataset_but_orders_do(tmp_path, database_url):
    shop = Shop(tmp_path, database_url)
    with TestClient(create_app(shop.home, Settings()), "http://localhost:8000") as client:
        before = shop.home.datasets.get("shop").hash, shop.home.events.position()
        post(client, *(event("impression", "19", f"u{user}") for user in range(200)), query="?wait=true")
        shop.night()
        assert (shop.home.datasets.get("shop").hash, shop.home.events.position()) == before
        assert shop.home.archives.find("shop").events == 0

        shop.export(f"ann,3,purchase,1,{NOON}")
        orders = {"1": "A", "2": "B", "3": "A"}
        lines = [event("purchase", item, order_id=order, timestamp=NOON) for item, order in orders.items()]
        post(client, *(line | {"list_id": "L", "revenue": 2.5} for line in lines))
        shop.night()
        archived = client.get("/v1/users/ann/events").json()["events"]
    assert sql(shop.home, "SELECT * FROM events") == []
    assert [(each["list_id"], each["order_id"], each["revenue"]) for each in archived] == [
        ("L", order, 2.5) for order in "ABA"
    ]
    first, second, third = shop.in_dataset(columns=["session"])
    assert 0 <= first == second < third


def test_activity_and_experiments_name_what_they_count(client):
    design = {"name": "x", "arms": [{"name": "a", "model": "main"}, {"name": "b", "external": True}]}
    refusal = client.post("/v1/experiments", json=design | {"goal": "impression", "new_goal": True})
    assert (refusal.status_code, refusal.json()["field"]) == (422, "goal")
    client.post("/v1/experiments", json=design).raise_for_status()
    kinds = ["impression", "view", "Order Completed", "scrolled_past", "dislike"]
    for kind, item in zip(kinds, ITEMS, strict=False):
        listed(client, user=item)
        post(client, event(kind, item, user=item))
    report = client.get("/v1/experiments/x").json()
    assert report["counted"] == ["order_completed", "purchase"]
    assert [sum(arm[name] for arm in report["result"]["arms"]) for name in ("users", "converted")] == [5, 1]
    trending = client.get("/v1/activity").json()["trending"]
    assert trending["counted"] == ["order_completed", "purchase", "view"]
    assert [item["item_id"] for item in trending["items"]] == ["p1", "p2"]


def test_a_history_gives_roles_amounts_and_a_total(client):
    post(client, *(event("view", "p1", timestamp=NOON + at) for at in range(900)))
    latest = [
        event("purchase", amount=324),
        event("purchase", amount=-7),
        event("scrolledPast"),
        event("dislike"),
    ]
    post(client, *latest, event("impression"))
    client.get("/v1/users/ann/recommendations")  # which leaves a shortened history in the cache
    history = client.get("/v1/users/ann/history?limit=5").json()
    assert history["total"] == 904
    assert [(each["event"], each["role"], each["amount"]) for each in history["events"]] == [
        ("dislike", "negative", None),
        ("scrolled_past", "interest", None),
        ("purchase", "negative", -7),
        ("purchase", "taken", 324),
        ("view", "interest", None),
    ]
