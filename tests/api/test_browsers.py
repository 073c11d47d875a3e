"""What a browser may say and see for its own user, and how little it can do to everyone's lists."""

import time

import pytest
from pydantic import ValidationError
from starlette.testclient import TestClient

from recsys_api.settings import Settings
from recsys_store import allowances
from recsys_store.home import Home
from recsys_store.kinds import kinds_of
from tests.api.shops import DAY, ITEMS, sql, trained

KEYS = {"public_key": "public-word", "api_key": "api-word", "admin_key": "admin-word"}
SHOP = "https://shop.example"

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def home(shop_home):
    return shop_home


@pytest.fixture
def back_end(start):
    client = start(**KEYS)
    client.headers["Authorization"] = "Bearer admin-word"
    return client


class Browser(TestClient):
    """A new visitor at an address, or a customer."""

    def __init__(self, back_end, address="192.0.2.1", customer=None):
        headers = {"Authorization": "Bearer public-word"}
        super().__init__(back_end.app, "http://localhost", headers=headers, client=(address, 1))
        self.portal = back_end.portal
        signed = back_end.post(f"/v1/users/{customer}/token") if customer else self.post("/v1/visitors")
        self.user_id = signed.json()["user_id"]
        self.headers["X-Customer-Token" if customer else "X-Visitor-Token"] = signed.json()["token"]

    def row(self, placement="for_you", **options):
        reply = self.post("/v1/lists", json={"placements": [placement], **options})
        return reply.raise_for_status().json()["lists"][0]

    def say(self, kind, *item_ids, query="", **more):
        events = [{"user_id": self.user_id, "item_id": each, "event": kind, **more} for each in item_ids]
        return self.post(f"/v1/events{query}", json={"events": events})

    def looked_at(self):
        return [item["item_id"] for item in self.row("recent")["items"]]


@on_sqlite
def test_a_browser_says_only_what_was_shown_and_looked_at(back_end, home):
    browser = Browser(back_end)
    for kind in "purchase", "Order Completed", "rating", "return", "remove_from_cart", "view_2", "", None:
        assert browser.say(kind, "p1").status_code == 403, kind
    for name in "rating", "amount", "order_id", "revenue", "timestamp":
        refusal = browser.say("view", "p1", **{name: 1})
        assert (refusal.status_code, refusal.json()["field"]) == (403, name)
    assert browser.say("view", "p1", query="?wait=true").status_code == 403
    assert browser.say("view", *["p1"] * 101).status_code == 422
    assert browser.say("view", *["p" * 200] * 1_000).status_code == 413
    assert sql(home, "SELECT * FROM events") == []
    for kind, item_id in ("impression", "p1"), ("click", "p2"), ("Add to cart", "p3"):
        browser.say(kind, item_id).raise_for_status()
    assert sql(home, "SELECT event FROM events ORDER BY id") == [("click",), ("add_to_cart",)]
    assert browser.looked_at() == ["p3", "p2"] and Browser(back_end).looked_at() == []


@on_sqlite
def test_where_nothing_is_bought_a_browser_may_say_what_was_read(start, home):
    dataset, model = trained("news", ["read", "share"])
    home.datasets.publish(dataset, "news")
    home.models.publish(model, "news")
    browser = Browser(start(**KEYS))
    kinds = "click", "view", "read", "share", "add_to_cart", "purchase", "rate"
    statuses = [browser.say(kind, "p1", query="?dataset=news").status_code for kind in kinds]
    assert statuses == [200, 200, 200, 403, 403, 403, 403]


@on_sqlite
def test_a_browser_sees_no_rule_and_no_private_field(back_end):
    items = [
        {"item_id": each, "margin": 1 + at, "price": 5, "url": f"/{each}"} for at, each in enumerate(ITEMS)
    ]
    back_end.patch("/v1/items", json={"items": items}).raise_for_status()
    back_end.put("/v1/catalogue/public", json={"fields": ["price"]}).raise_for_status()
    rules = [
        {"type": "boost", "field": "margin"},
        {"type": "reserve", "where": {"margin": {"min": 99}}, "slots": 1},
    ]
    back_end.put("/v1/placements/home", json={"rules": rules}).raise_for_status()
    [whole] = back_end.post("/v1/lists", json={"placements": ["home"]}).json()["lists"]
    assert whole["rule_notes"] and {"rule", "score"} <= whole["items"][0].keys()

    browser = Browser(back_end)
    row = browser.row("home", fields=["price"])
    assert row["rule_notes"] == [] and "margin" not in str(row)
    for item, own in zip(row["items"], whole["items"], strict=True):
        assert (item["url"], item["fields"], item["score"]) == (f"/{own['item_id']}", {"price": 5}, None)
        assert "rule" not in item
    refused = {"fields": ["margin"], "where": {"margin": 1}, "now": 2e9, "model": "main", "experiment": False}
    statuses = [
        browser.post("/v1/lists", json={"placements": ["home"], name: refused[name]}) for name in refused
    ]
    assert [each.status_code for each in statuses] == [422, 422, 403, 403, 403]
    assert browser.post("/v1/lists", json={"placements": [{"k": 1}]}).status_code == 403


@on_sqlite
def test_another_users_list_is_as_good_as_none(back_end):
    ann, visitor = Browser(back_end, customer="ann"), Browser(back_end)
    anns, own = ann.row(), visitor.row()
    assert not {each["item_id"] for each in own["items"]} & {
        each["item_id"] for each in visitor.row(after=[own["list_id"]])["items"]
    }
    refusals = set()
    for list_id in anns["list_id"], "0" * 28:
        paging = visitor.post("/v1/lists", json={"placements": ["for_you"], "after": [list_id]})
        for reply in paging, visitor.say("click", "p0", list_id=list_id):
            refusals.add((reply.status_code, reply.text.replace(list_id, "")))
    assert [status for status, _ in refusals] == [403]
    assert back_end.get("/v1/placements/for_you/report").json()["clicks"] == 0


@on_sqlite
def test_a_merged_visitors_token_opens_nothing_of_the_customers(back_end):
    visitor, ann = Browser(back_end), Browser(back_end, customer="ann")
    earlier = visitor.row()["list_id"]
    visitor.say("view", "p5").raise_for_status()
    both = {"X-Visitor-Token": visitor.headers["X-Visitor-Token"]}
    ann.post("/v1/users/ann/merge", json={"visitor_id": visitor.user_id}, headers=both).raise_for_status()
    assert ann.looked_at() == ["p5"] and ann.say("click", "p0", list_id=earlier).is_success
    for reply in visitor.post("/v1/lists", json={"placements": ["recent"]}), visitor.say("view", "p1"):
        assert (reply.status_code, reply.json()["field"]) == (401, "X-Visitor-Token")


def test_made_up_visitors_count_as_one_and_many_browsers_as_many(start, back_end, home, shop_data):
    def click(browser, item_id):
        list_id = browser.row(only=[item_id])["list_id"]
        for kind in "impression", "click":
            browser.say(kind, item_id, list_id=list_id).raise_for_status()

    other_worker = start(**KEYS)
    for worker in [back_end, other_worker] * 3:
        made_up = Browser(worker)
        click(made_up, "p19")
        click(made_up, "p19")
    for number in range(4):  # a household's addresses
        click(Browser(back_end, f"2001:db8:0:{number}::{number}"), "p17")
        click(Browser(back_end, f"198.51.100.{number}"), "p18")
    click(Browser(back_end, customer="ann"), "p16")  # at the address of the made-up ones
    Browser(back_end, "198.51.100.9").say("view", "Buy pills here").raise_for_status()
    assert made_up.looked_at() == ["p19"]
    assert back_end.get("/v1/placements/for_you/report").json()["clicks"] == 21

    counted = ["p16", "p17", "p18", "p18", "p18", "p18", "p19"]
    last, kinds = home.events.position().event.id, kinds_of(shop_data[0].manifest)
    followed = home.events.between_ids("shop", 0, last)
    replayed = home.events.between_times("shop", 0, time.time(), last, 100, kinds)
    assert sorted(row[1] for row in followed) == sorted(row[1] for row in replayed) == counted
    rising = back_end.get("/v1/activity").json()["trending"]["items"]
    assert {each["item_id"]: each["users"] for each in rising} == {
        each: counted.count(each) for each in counted
    }
    for archived_before in 0, time.time():
        home.archives.update("shop", archived_before)
        assert sorted(home.users.export("shop", None)["item_id"].to_pylist()) == counted
        assert home.users.count("shop") == len(counted)
    back_end.delete(f"/v1/users/{made_up.user_id}").raise_for_status()  # which takes back no click of another
    home.showings.catch_up()
    assert home.showings.totals("shop").by_item == {each: (counted.count(each),) * 2 for each in counted}


@on_sqlite
def test_an_allowance_is_small_and_lasts_a_day(back_end, home, monkeypatch):
    monkeypatch.setattr(allowances, "MOST_OTHERS", 3)
    Browser(back_end).say("view", *ITEMS).raise_for_status()
    assert len(home.users.export("shop", None)) == 3
    later = time.time() + 2 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    Browser(back_end).say("view", "p9").raise_for_status()
    assert len(home.users.export("shop", None)) == 4 and len(sql(home, "SELECT * FROM allowances")) == 1


@on_sqlite
def test_without_keys_an_allowed_origin_is_a_browser_too(start):
    client = start(allowed_origins=SHOP)
    visitor = client.post("/v1/visitors", headers={"Origin": SHOP}).json()
    page = {"Origin": SHOP, "X-Visitor-Token": visitor["token"]}
    own = visitor["user_id"]
    for user_id, kind, status in (own, "view", 200), (own, "purchase", 403), ("c1", "view", 403):
        events = [{"user_id": user_id, "item_id": "p1", "event": kind}]
        assert client.post("/v1/events", json={"events": events}, headers=page).status_code == status
    asked = {"placements": ["again"], "user_id": "c1"}
    assert client.post("/v1/lists", json=asked, headers={"Origin": SHOP}).status_code == 403


def test_the_secret_is_the_databases_own_unless_a_strong_one_is_set(home, tmp_path):
    secret = home.token_secret()
    assert len(secret) == 64 and Home(*home.arguments).token_secret() == secret
    assert Home(tmp_path / "other").token_secret() != secret
    for weak in "short", 4 * KEYS["public_key"]:
        with pytest.raises(ValidationError, match="RECSYS_TOKEN_SECRET"):
            Settings(**KEYS, token_secret=weak)
