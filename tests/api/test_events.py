"""Posting, reading and deleting events, on SQLite and on PostgreSQL."""

import time

import pytest

from recsys_store import events, retries
from recsys_store.home import Home

NOON = 1_700_000_000


@pytest.fixture
def home(tmp_path, database_url, stock):
    return stock(Home(tmp_path, database_url))


def post(client, *entries, path="/v1/events", **options):
    body = {"events": [{"user_id": "ann", "item_id": "1", "rating": 5} | entry for entry in entries]}
    return client.post(path, json=body, **options)


def stored(client, *entries, **options):
    return post(client, *entries, **options).raise_for_status().json()["stored"]


def events_of(client, user="ann", query=""):
    return client.get(f"/v1/users/{user}/events{query}").raise_for_status().json()["events"]


def test_events_of_several_users_are_stored_with_their_own_times(client):
    dated = {"timestamp": "2001-02-03T06:05:06.5+02:00", "event": "Add to cart", "amount": 2, "rating": None}
    reply = post(
        client,
        dated,
        {"user_id": 7, "item_id": " 2.0", "rating": 1.5},
        path="/v1/events?model=main&wait=true",
    )
    assert reply.json() == {
        "dataset": "films",
        "stored": 2,
        "duplicates": 0,
        "unknown_events": ["Add to cart"],
    }
    [event], [other] = events_of(client), events_of(client, "7.0")
    assert (event["timestamp"], event["event"], event["amount"]) == (
        "2001-02-03T04:05:06.500000Z",
        "Add to cart",
        2,
    )
    assert (other["item_id"], other["rating"]) == ("2", 1.5)
    assert other["timestamp"].startswith(time.strftime("%Y-%m", time.gmtime()))


def test_one_bad_event_stores_none(client):
    faults = [{"rating": 6}, {"user_id": "undefined"}, {"item_id": "a\0"}, {"timestamp": NOON * 1_000}]
    for fault in [*faults, {"timestamp": "soon"}, {"timestamp": -9e10}, {"event": "\0"}, {"colour": "red"}]:
        reply = post(client, {"item_id": "2"}, fault)
        assert (reply.status_code, reply.json()["field"][:6]) == (422, "events"), fault
    assert post(client, {}, path="/v1/events?dataset=flims").status_code == 404
    assert post(client, {}, path="/v1/events?wait=maybe").json()["field"] == "wait"
    assert events_of(client) == []


def test_a_full_request_is_taken_and_read_back_in_pages(client):
    full = [{"timestamp": NOON + at, "event": "view", "amount": 1, "event_id": at} for at in range(10_000)]
    assert (stored(client, *full), stored(client, *full[5_000:], {})) == (10_000, 1)
    assert post(client, *full, {}).status_code == 422
    last = events_of(client, query="?limit=3")
    assert events_of(client, query=f"?limit=2&before={last[2]['id']}") == last[:2]


def test_a_retry_counts_once_and_separate_events_each_count(client, monkeypatch):
    for entry in [{"timestamp": NOON}, {"timestamp": NOON + 1}, {"event_id": "a"}, {"event_id": "b"}, {}]:
        assert [stored(client, entry), stored(client, entry)] == [1, 0]
    assert [stored(client, {}, headers={"Idempotency-Key": key}) for key in "xyx"] == [1, 1, 0]
    basket = [{"item_id": "2"}, {"item_id": "2"}, {"item_id": "2", "rating": 3}]
    assert [stored(client, *basket), stored(client, *basket)] == [3, 0]
    assert [stored(client, {"item_id": "3", "rating": rating}) for rating in (5, 1, 5, 5)] == [1, 1, 1, 0]
    monkeypatch.setattr(retries, "RETRY_WINDOW", 0)
    assert stored(client, {"item_id": "3"}, {"event_id": "a"}, {"timestamp": NOON}) == 1


def test_a_placeholder_cannot_tell_events_apart(client):
    for placeholder in ["", " ", "undefined", "null", "NaN", "[object Object]"]:
        reply = post(client, {"event_id": placeholder})
        assert (reply.status_code, reply.json().get("field")) == (422, "events.event_id"), placeholder
    assert post(client, {}, headers={"Idempotency-Key": "undefined"}).json()["field"] == "Idempotency-Key"


def test_an_event_without_stars_is_no_duplicate_of_one_star(client):
    for watch in {"event": "watch"}, {"event": "watch", "timestamp": NOON}:
        assert [stored(client, watch | {"rating": rating}) for rating in (None, 1, 1)] == [1, 1, 0]


def test_a_star_dated_in_the_future_yields_to_a_later_rating(client):
    stored(client, {"timestamp": "2137-01-01T00:00:00Z"})
    stored(client, {"rating": 2})
    assert [each["rating"] for each in client.get("/v1/users/ann/ratings").json()["ratings"]] == [2]


def test_a_request_and_its_retry_can_share_a_commit(home, films):
    entries = [{"user_id": "ann", "item_id": "1", "rating": 5}]
    checker = events.Checker(films.manifest)
    requests = [checker.check(entries, field)[0] for field in ["events", "events", "ratings", "ratings"]]
    assert home.events.add(requests) == [1, 0, 1, 1]
    assert [event.timed for event in home.users.events("films", "ann", 10)] == [True, False]


def test_one_event_or_rating_can_be_deleted(client):
    stored(
        client, {}, {"item_id": "a/b"}, {"item_id": "a/b", "rating": 2}, {"item_id": "3"}, {"user_id": "bob"}
    )
    first = events_of(client)[0]["id"]
    assert client.delete(f"/v1/users/bob/events/{first}").status_code == 404
    assert client.delete(f"/v1/users/ann/events/{first}").status_code == 204
    assert client.delete("/v1/users/ann/ratings/a%2Fb").status_code == 204
    assert [event["item_id"] for event in events_of(client) + events_of(client, "bob")] == ["3", "1"]


def test_a_dataset_takes_events_before_it_has_a_model(client, home, films):
    home.datasets.publish(films, "books")
    assert stored(client, {}, path="/v1/events?dataset=books") == 1
    assert (len(events_of(client, query="?dataset=books")), events_of(client)) == (1, [])
