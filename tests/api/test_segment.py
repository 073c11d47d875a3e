"""Segment's HTTP API, driven by Segment's and RudderStack's own libraries and as its webhooks call it."""

import gzip
import hmac
import json
import socket
import threading
import time
from datetime import UTC, datetime

import pytest
import uvicorn
from rudderstack.analytics.client import Client as Rudder
from segment.analytics.client import Client as Segment

from recsys_api.app import create_app
from recsys_api.settings import MOST_EVENT_BYTES, Settings
from recsys_store.database import DatabaseError
from recsys_store.events import Events
from tests.servers import eventually

KEYS = {"public_key": "public-word", "api_key": "api:word"}
ORDER = {
    "order_id": "A1",
    "products": [{"product_id": "1", "price": 4.5, "quantity": 2}, {"sku": "2", "price": "10"}],
}


@pytest.fixture
def host(home, monkeypatch):
    """The address of a real server, which is all that this process may then connect to."""
    listener = socket.create_server(("127.0.0.1", 0))
    address, look_up, strays = listener.getsockname(), socket.getaddrinfo, []

    def only_ours(*asked, **options):
        if asked[:2] != address:
            strays.append(asked[:2])
            raise OSError("no other host may be contacted")
        return look_up(*asked, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_ours)
    monkeypatch.setenv("no_proxy", "*")
    server = uvicorn.Server(uvicorn.Config(create_app(home, Settings(**KEYS)), log_config=None))
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    eventually(lambda: server.started or not thread.is_alive())
    yield "http://{}:{}".format(*address)
    server.should_exit = True
    thread.join()
    assert strays == []


def events_of(home, user):
    return [
        (event.event, event.item_id, event.amount, event.order_id, event.revenue)
        for event in home.users.events("films", user, 100)
    ]


def viewed(**more):
    message = {"type": "track", "event": "Product Viewed", "userId": "ann", "properties": {"product_id": "1"}}
    return message | more


@pytest.mark.parametrize(("library", "zipped"), [(Segment, False), (Rudder, True)])
def test_a_library_works_unchanged_and_its_retry_counts_once(host, home, monkeypatch, library, zipped):
    add, commits, errors = Events.add, [], []

    def fail_after_the_first_commit(*arguments):
        commits.append(add(*arguments))
        if len(commits) == 1:
            raise DatabaseError("the answer is lost")
        return commits[-1]

    monkeypatch.setattr(Events, "add", fail_after_the_first_commit)
    options = {
        "host": host,
        "on_error": lambda error, _: errors.append(error),
        "upload_interval": 0.2,
        "max_retries": 2,
    }
    analytics = library(KEYS["api_key"], gzip=zipped, **options)
    analytics.track(
        anonymous_id="laptop", event="Product Viewed", properties={"product_id": 1, "name": "\ud83d"}
    )
    analytics.page(anonymous_id="laptop", name="Home")
    analytics.track("ann", "Product Viewed", {"name": "no id", "price": float("nan")})
    analytics.identify("ann", {"email": "ann@shop.example"}, anonymous_id="laptop")
    analytics.alias("phone", "ann")
    analytics.identify("bob", anonymous_id="laptop")
    analytics.screen("ann", name="Cart")
    analytics.group("ann", "club")
    analytics.track("ann", "Order Completed", ORDER)
    analytics.flush()
    analytics.join()
    assert errors == [] and commits[0][0] > 0 and commits[1] == [0]
    assert events_of(home, "phone") == [
        ("product_viewed", "1", None, None, None),
        ("order_completed", "1", 2, "A1", 9),
        ("order_completed", "2", None, "A1", 10),
    ]
    assert events_of(home, "bob") == []

    refused = library("wrong", **options)
    refused.track("bob", "Order Completed", ORDER)
    refused.flush()
    refused.join()
    assert [error.status for error in errors] == [401] and "key" in errors[0].message


def test_every_way_to_give_the_key(start, home):
    client = start(**KEYS)

    def status(key, way):
        message = viewed(messageId=f"{key} {way}") | ({"writeKey": key} if way == "body" else {})
        body = json.dumps(message).encode()
        options = {
            "basic": {"auth": (key, "")},
            "bearer": {"headers": {"Authorization": f"Bearer {key}"}},
            "signed": {"headers": {"X-Signature": hmac.new(key.encode(), body, "sha1").hexdigest()}},
        }
        return client.post("/v1/track", content=body, **options.get(way, {})).status_code

    for way in "basic", "bearer", "signed", "body":
        assert [status(key, way) for key in ("wrong", *KEYS.values())] == [401, 403, 200], way
    assert len(events_of(home, "ann")) == 4
    for headers in [{}, {"Authorization": "Basic !"}, {"X-Signature": ""}]:
        assert client.post("/v1/batch", content=b"\xff[", headers=headers).status_code == 401
    assert client.get("/v1/users/ann/events", auth=(KEYS["api_key"], "")).status_code == 401


def test_bad_and_other_messages_are_counted_and_spoil_nothing(client, home):
    bad = [7, {}, viewed(userId="undefined"), viewed(timestamp="yesterday"), viewed(userId="a" * 300)]
    bad.append({"type": "alias", "userId": "ann", "previousId": "a" * 9_000})
    other = [
        {"type": "page", "userId": "ann"},
        viewed(event="Signed Up"),
        {"type": "identify", "userId": "ann"},
    ]
    links = [{"type": "identify", "userId": user, "anonymousId": "laptop"} for user in ("ann", "bob")]
    batch = [*bad, *other, *links, viewed(messageId="m1"), viewed(messageId="m1"), viewed(messageId="m2")]
    reply = client.post("/v1/batch", json={"batch": batch}).raise_for_status().json()
    counts = [reply[name] for name in ("invalid", "ignored", "merged", "kept_apart", "stored", "duplicates")]
    assert counts == [6, 3, 1, 1, 2, 1]
    assert reply["problems"][3].startswith("message 3: 'yesterday' is no time")
    assert 'recsys_segment_messages_total{outcome="invalid"} 6' in client.get("/metrics").text
    assert client.post("/v1/batch", json=[viewed(messageId="m3")]).json()["stored"] == 1
    assert client.post("/v1/alias", json={"previousId": "phone", "userId": "ann"}).json()["merged"] == 1


def test_a_wrong_clock_is_corrected_once(client, home):
    def at(seconds):
        return datetime.fromtimestamp(seconds, UTC).isoformat()

    now, day = int(time.time()), 86_400
    slow = {"sentAt": at(now - day), "batch": [viewed(userId="slow", timestamp=at(now - day - 600))]}
    fast = viewed(userId="fast", sentAt=at(now + day), timestamp=at(now + day - 600))
    # As a webhook delivers it an hour late, with the times of a slow clock and Segment's correction.
    relayed = viewed(userId="relayed", originalTimestamp=at(now - day), sentAt=at(now - day + 60))
    relayed |= {"receivedAt": at(now - 3_600), "timestamp": at(now - 3_660)}
    for body, user, ago in (slow, "slow", 600), (fast, "fast", 600), (relayed, "relayed", 3_660):
        assert [client.post("/v1/batch", json=body).json()["stored"] for _ in range(2)] == [1, 0]
        assert home.users.events("films", user, 1)[0].timestamp == pytest.approx(now - ago, abs=100)


def test_a_zipped_body_is_held_to_the_limit_once_unpacked(client):
    def status(body):
        return client.post("/v1/batch", content=body, headers={"Content-Encoding": "gzip"}).status_code

    good = gzip.compress(b'{"batch": []}')
    assert [status(good), status(good[:-9]), status(b"{}")] == [200, 400, 400]
    assert status(gzip.compress(b'{"batch": []}'.ljust(MOST_EVENT_BYTES + 1), 1)) == 413
