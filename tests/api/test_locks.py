"""On PostgreSQL, what was shown is stored while another process holds the lock of the log."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from recsys_store import events, impressions
from recsys_store.database import LOCK_ID, TALLY_LOCK_ID
from recsys_store.home import Home
from tests.api.shops import event, post, shown_to, sql
from tests.api.test_browsers import Browser, back_end  # noqa: F401
from tests.servers import eventually

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@pytest.fixture
def home(shop_home):
    return shop_home


@pytest.fixture
def shop(back_end, home):  # noqa: F811
    home.database.patience.lock = 60  # so that nothing here is stored because another has given up
    return back_end


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as pool:
        yield pool


@contextmanager
def log_locked(home):
    with Home(*home.arguments).database.locked():
        yield


def waiting_for(home, lock):
    return sql(home, f"SELECT count(*) FROM pg_locks WHERE objid = {lock} AND NOT granted")[0][0]


def segment_batch(visitor):
    track = {"type": "track", "anonymousId": visitor}
    shown = {"event": "Product List Viewed", "properties": {"products": [{"product_id": "p3"}]}}
    viewed = {"event": "Product Viewed", "properties": {"product_id": "p3"}}
    login = {"type": "identify", "anonymousId": visitor, "userId": "cat"}
    return {"batch": [track | shown | {"messageId": "1"}, login, track | viewed | {"messageId": "2"}]}


def test_lists_and_impressions_are_answered_and_counted(shop, home):
    arms = [{"name": name, "model": "main"} for name in "ab"]
    shop.post("/v1/experiments", json={"name": "x", "arms": arms}).raise_for_status()
    browser = Browser(shop)
    with log_locked(home):
        row = browser.row()
        item_id = row["items"][0]["item_id"]
        assert browser.say("impression", item_id, list_id=row["list_id"]).json()["stored"] == 1
        assert [post(shop, event("impression", "p1")) for _ in range(2)] == [1, 0]
        assert shop.post("/v1/batch", json={"batch": segment_batch("tab")["batch"][:1]}).json()["stored"] == 1
        shop.get("/v1/users/ann/recommendations").raise_for_status()

        eventually(lambda: sql(home, "SELECT * FROM exposures WHERE user_id = 'ann'"), seconds=20)
        eventually(lambda: home.earnings.report("shop", "for_you").lists, seconds=20)
        assert home.earnings.report("shop", "for_you").impressions == 1


def test_impressions_do_not_wait_for_the_clicks_and_logins_that_came_with_them(shop, home, threads):
    browser = Browser(shop)
    mixed = [event("impression", "p1"), event("view", "p1")]
    browsers = {"events": [event(kind, "p2", browser.user_id) for kind in ("impression", "click")]}
    with log_locked(home):
        replies = [
            threads.submit(shop.post, "/v1/events", json={"events": mixed}),
            threads.submit(browser.post, "/v1/events", json=browsers),
            threads.submit(shop.post, "/v1/batch", json=segment_batch("tab")),
        ]
        users = "ann", browser.user_id, "tab"
        eventually(lambda: [shown_to(home, user) for user in users] == [["p1"], ["p2"], ["p3"]], seconds=20)
        eventually(lambda: waiting_for(home, LOCK_ID) == 3, seconds=20)
        assert post(shop, event("impression", "p4", "bob")) == 1  # those three have left it a connection
        assert not any(reply.done() for reply in replies) and sql(home, "SELECT * FROM events") == []
    assert [reply.result().json()["stored"] for reply in replies] == [2, 2, 2]
    assert sql(home, "SELECT * FROM impressions WHERE user_id = 'tab'") == [] and shown_to(home, "cat") == [
        "p3"
    ]


def test_a_refused_request_counts_once_when_it_is_sent_again(client, home):
    home.database.patience.lock = 0.5
    mixed = [event("impression", "p1"), event("view", "p1")]
    with log_locked(home):
        assert client.post("/v1/events", json={"events": mixed}).status_code == 503
    assert post(client, *mixed) == 1
    assert shown_to(home, "ann") == ["p1"] and sql(home, "SELECT event FROM events") == [("view",)]


def test_a_back_ends_batch_shares_no_commit_with_a_browsers_click(shop, home, threads, monkeypatch):
    """That commit would hold the lock of impressions for as long as the batch takes."""
    append, commits = events._append, []

    def noted(execute, requests):
        commits.append({each.user_id for request in requests for each in request})
        return append(execute, requests)

    monkeypatch.setattr(events, "_append", noted)
    browser = Browser(shop)
    with log_locked(home):
        replies = [threads.submit(post, shop, event("view", "p1"))]
        eventually(lambda: waiting_for(home, LOCK_ID), seconds=20)
        replies += [
            threads.submit(post, shop, event("view", "p2")),
            threads.submit(browser.say, "click", "p1"),
        ]
        eventually(lambda: waiting_for(home, LOCK_ID) >= 2, seconds=20)
    assert all(reply.result() for reply in replies) and {browser.user_id} in commits


def test_an_erasure_waits_for_impressions_under_way_and_takes_them_along(shop, home, threads, monkeypatch):
    insert, is_inserted, may_commit = impressions.insert_rows, threading.Event(), threading.Event()

    def held(*arguments):
        insert(*arguments)
        is_inserted.set()
        may_commit.wait(30)

    monkeypatch.setattr(impressions, "insert_rows", held)
    posted = threads.submit(post, shop, event("impression"))
    assert is_inserted.wait(30)
    erased = threads.submit(Home(*home.arguments).users.erase, "shop", "ann")
    eventually(lambda: waiting_for(home, TALLY_LOCK_ID), seconds=20)
    may_commit.set()
    assert posted.result() == 1 and erased.result() and shown_to(home, "ann") == []
