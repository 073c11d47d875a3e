"""What a row earned, against sums made by hand: on SQLite and on PostgreSQL."""

import threading
import time

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_store import expiry
from recsys_store.home import Home
from recsys_store.tables import Base
from tests.api.shops import DAY, ITEMS, NOON, event, post, sql
from tests.servers import environment, eventually

FIGURES = "impressions", "clicks", "orders", "revenue"


@pytest.fixture
def home(shop_home):
    return shop_home


@pytest.fixture
def serve(home):
    """A list of p0, p1 and p2, of which the last is new."""

    def record(placement="for_you", user="ann", dataset="shop"):
        return home.lists.record(dataset, placement, user, ITEMS[:3], [False, False, True])

    return record


def report(client, placement="for_you", query=""):
    return client.get(f"/v1/placements/{placement}/report{query}").raise_for_status().json()


def figures(part):
    return tuple(part[name] for name in FIGURES)


def earned(client, placement="for_you"):
    return figures(report(client, placement))[2:]


def test_the_worst_items_and_all_placements_side_by_side(client, serve):
    client.put("/v1/placements/gone", json={}).raise_for_status()
    for user in range(9):  # p0 gets 6 clicks, p1 none and p2 three, which is the row's rate
        list_id = serve(user=f"u{user}")
        seen = [event("impression", item, f"u{user}", list_id=list_id) for item in ITEMS[:3]]
        post(client, *seen, event("click", "p0" if user < 6 else "p2", f"u{user}", list_id=list_id))
    post(client, event("purchase", list_id=serve("gone"), revenue=5))
    client.delete("/v1/placements/gone").raise_for_status()
    assert report(client)["worst_items"] == []
    [worst] = report(client, query="?worst=5&items=0")["worst_items"]
    assert (worst["item_id"], *figures(worst)) == ("p1", 9, 0, 0, 0)
    totals = client.get("/v1/earnings?days=7").json()["placements"]
    assert [(each["placement"], each["lists"], *figures(each)) for each in totals] == [
        ("gone", 1, 0, 0, 1, 5),
        ("for_you", 9, 27, 9, 0, 0),
    ]


def test_a_report_has_each_figure_by_day_item_and_position(client, serve):
    anns, bobs = serve(), serve(user="bob")
    seen = [event("impression", item, list_id=anns) for item in ITEMS[:3]]
    seen += [event("impression", "p0", "bob", list_id=bobs)]
    clicks = [event("click", "p0", list_id=anns), event("view", "p2", list_id=anns, event_id=1)]
    order = [
        event("purchase", item, order_id="A", revenue=revenue)
        for item, revenue in [("p0", 10.1), ("p1", 500), ("p2", 20.2)]
    ]
    credited_nowhere = [
        event("click", "p9", list_id=anns),  # which it did not hold
        event("click", "p1", list_id="the shop's own"),
        event("click", "p1", list_id=serve(dataset="other")),
        event("dislike", "p1", list_id=anns),
        event("scrolled_past", "p1", list_id=anns),
        event("purchase", "p0", "bob", order_id="B", revenue=9),
    ]
    for _ in "once", "again":
        post(client, *seen)
        post(client, *order[:1], *clicks, *credited_nowhere)
        post(client, *order[1:], query="?wait=true")
    found = report(client)
    assert (found["lists"], *figures(found), found["click_rate"]) == (2, 4, 2, 1, 30.3, 0.5)
    by_item = [("p2", (1, 1, 1, 20.2)), ("p0", (2, 1, 1, 10.1)), ("p1", (1, 0, 0, 0))]
    assert [(each["item_id"], figures(each)) for each in found["by_item"]] == by_item
    assert [(each["position"], each["revenue"]) for each in found["by_position"]] == [
        (1, 10.1),
        (2, 0),
        (3, 20.2),
    ]
    assert figures(found["new_items"]) == (1, 1, 1, 20.2)
    assert len(found["by_day"]) == 30
    assert sum(day["impressions"] for day in found["by_day"][-2:]) == 4  # midnight may have passed
    assert (figures(report(client, "similar")), report(client, "similar")["click_rate"]) == (
        (0, 0, 0, 0),
        None,
    )


def test_a_served_list_is_reported_over_http_and_by_the_command(client, home):
    client.put("/v1/placements/home", json={"k": 3}).raise_for_status()
    [row] = client.post("/v1/lists", json={"placements": ["home"], "user_id": "ann"}).json()["lists"]
    item_ids = [item["item_id"] for item in row["items"]]
    post(client, *(event("impression", item, list_id=row["list_id"]) for item in item_ids))
    post(client, event("click", item_ids[1], list_id=row["list_id"]))
    post(client, event("purchase", item_ids[1], revenue=1234.5), query="?wait=true")
    client.delete("/v1/placements/home").raise_for_status()
    printed = CliRunner().invoke(app, ["placements", "report", "home"], env=environment(home)).output
    assert "has served 1 lists" in printed
    assert ["2", "1", "1", "100.0%", "1", "1,234.50"] in [line.split() for line in printed.splitlines()]

    sql(home, "UPDATE tallies SET day = day - 10")
    assert figures(report(client, "home", "?days=7")) == (0, 0, 0, 0)
    found = report(client, "home", "?days=14&items=1")
    assert (found["lists"], *figures(found)) == (1, 3, 1, 1, 1234.5)
    assert [each["item_id"] for each in found["by_item"]] == [item_ids[1]]
    assert client.get("/v1/placements/hmoe/report").status_code == 404
    assert client.get("/v1/placements/home/report?days=0").status_code == 422


def test_events_of_different_lists_or_orders_are_no_duplicates(client):
    parts = [{}, {"list_id": "a"}, {"list_id": "b"}, {"order_id": "a"}, {"order_id": 7}, {"revenue": 1}]
    for mark in {}, {"timestamp": NOON}, {"event_id": "line"}:
        for part in parts:
            assert [post(client, event("purchase", **mark, **part)) for _ in "12"] == [1, 0]
    for bad in {"order_id": "undefined"}, {"list_id": ""}, {"revenue": "9.50"}, {"revenue": 1e300}:
        reply = client.post("/v1/events", json={"events": [event("purchase", **bad)]})
        assert (reply.status_code, reply.json()["field"].rpartition(".")[2]) == (422, *bad)


def test_a_purchase_goes_to_the_last_click_of_seven_days(client, home, serve):
    post(client, event("click", list_id=serve("similar")), event("click", "p1", list_id=serve("similar")))
    post(client, event("click", list_id=serve(), timestamp=time.time() - 7_200))  # by a slow clock
    post(client, event("purchase", order_id="years ago", revenue=1, timestamp=NOON))
    post(client, event("purchase", order_id="A", revenue=2, list_id=serve("together")))
    sql(home, f"UPDATE credits SET received_at = received_at - {7 * DAY - 60}")
    post(client, event("purchase", "p1", revenue=4))
    sql(home, "UPDATE credits SET received_at = received_at - 120")
    post(client, event("purchase", "p1", revenue=8))
    post(client, event("purchase", "p1", revenue=16, list_id=serve("together")))
    assert [earned(client, name) for name in ("for_you", "similar", "together")] == [(1, 2), (1, 4), (1, 16)]


def test_refunds_and_deletions_take_revenue_back(client, serve):
    post(client, event("click", list_id=serve()))
    post(client, event("purchase", order_id="A", amount=10, revenue=100))
    post(client, event("purchase", order_id="B", amount=1, revenue=7))
    for refund, left in [
        (event("remove_from_cart", revenue=7), 107),
        (event("refund", order_id="another", revenue=7), 107),
        (event("return", order_id="A", amount=2), 87),
        (event("purchase", order_id="A", amount=-1, revenue=-10), 77),
        (event("refund", revenue=5), 72),
        (event("refund", order_id="B", revenue=50), 70),
    ]:
        assert [post(client, refund), post(client, refund)] == [1, 0]
        assert earned(client) == (2, left)
    events = client.get("/v1/users/ann/events").json()["events"]
    client.delete(f"/v1/users/ann/events/{events[-1]['id']}").raise_for_status()
    assert earned(client) == (2, 72)
    client.delete(f"/v1/users/ann/events/{events[1]['id']}").raise_for_status()
    assert earned(client) == (1, 2)
    client.delete("/v1/users/ann/ratings/p0").raise_for_status()
    assert figures(report(client)) == (0, 0, 0, 0)


def test_an_impression_waits_for_a_list_that_another_worker_served(client, home):
    other = Home(*home.arguments)
    list_id = other.lists.record("shop", "for_you", "ann", ["p0"], [False])
    flush = threading.Timer(0.1, other.lists.flush)
    flush.start()
    post(client, event("impression", list_id=list_id))
    flush.join()
    assert (report(client)["lists"], report(client)["impressions"]) == (1, 1)


def test_erasure_leaves_the_bare_id_and_the_totals(client, home, serve):
    list_id = serve(user="leaver")
    post(
        client, *(event(kind, user="leaver", list_id=list_id) for kind in ("impression", "click", "purchase"))
    )
    before = figures(report(client))
    unwritten = serve(user="leaver")
    client.delete("/v1/users/leaver").raise_for_status()
    later = serve(user="leaver")
    assert figures(report(client)) == before == (1, 1, 1, 0)
    holding = [name for name in Base.metadata.tables if "leaver" in repr(sql(home, f"SELECT * FROM {name}"))]
    assert holding == ["deletions"]
    assert set(home.lists.read([list_id, unwritten, later])) - {unwritten} == {later}


def test_fatigue_and_hide_read_what_the_user_was_shown(client):
    rules = [{"type": "fatigue", "impressions": 3, "days": 2}]
    client.put("/v1/placements/rested", json={"k": 50, "rules": rules}).raise_for_status()
    client.put("/v1/placements/unseen", json={"k": 50, "hide": ["shown"]}).raise_for_status()
    now = time.time()
    for age in 300, 200:
        post(client, *(event("impression", item, timestamp=now - age) for item in ITEMS[:5]))
    post(client, *(event("impression", item, timestamp=now - 100) for item in ITEMS[:4]))
    post(client, event("impression", "p4", timestamp=now - 3 * DAY), event("view", "p0", "bob"))
    post(client, event("click", "p1", timestamp=now - 250), event("view", "p2", timestamp=now - 100))

    def left_out(placement, user="ann"):
        [row] = client.post("/v1/lists", json={"placements": [placement], "user_id": user}).json()["lists"]
        return set(ITEMS) - {item["item_id"] for item in row["items"]}

    assert (left_out("rested"), left_out("rested", "bob")) == ({"p0", "p3"}, set())
    assert left_out("unseen") == set(ITEMS[:5])
    _, users = client.app.state.service.models.with_users(None, None)
    assert set(ITEMS) - set(users.lists("ann", [{"k": 50, "rules": rules}])[0].item_ids) == {"p0", "p3"}


def test_exploration_gives_up_on_an_item_that_nobody_clicks(client, home):
    client.put("/v1/placements/home", json={"k": 2, "rules": [{"type": "explore"}]}).raise_for_status()

    def serve():
        [row] = client.post("/v1/lists", json={"placements": ["home"]}).json()["lists"]
        return row["list_id"], *(item["item_id"] for item in row["items"])

    list_id, first, tried = serve()
    seen = [
        event("impression", item, f"u{user}", list_id=list_id)
        for item in (first, tried)
        for user in range(50)
    ]
    clicks = [event("click", first, f"u{user}", list_id=list_id) for user in range(40)]
    post(client, *seen, *clicks, query="?wait=true")
    assert home.showings.totals("shop").by_item == {first: (50, 40), tried: (50, 0)}
    assert home.showings.totals("other").by_item == {}
    assert eventually(lambda: serve()[2] != tried, seconds=5)


def test_a_server_bounds_the_records_by_itself(start, home, serve, monkeypatch):
    monkeypatch.setattr("recsys_api.serving.service.EXPIRY", 0.02)
    client, list_id = start(), serve()
    post(client, event("impression", list_id=list_id), event("click", list_id=list_id), query="?wait=true")
    tables = {"served_lists": 7, "impressions": 30, "credits": 90, "tallies": 367, "item_totals": 367}

    def kept():
        return {table for table in tables if sql(home, f"SELECT * FROM {table}")}

    for days in 6, 8, 31, 91, 365, 368:
        later = time.time() + days * DAY
        monkeypatch.setattr(expiry, "time", type("Clock", (), {"time": lambda later=later: later}))
        expected = {table for table, limit in tables.items() if days < limit}
        assert eventually(lambda expected=expected: kept() == expected, seconds=20)
