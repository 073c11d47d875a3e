"""A request's cost decides what it may wait behind, and how much of the rate limit it takes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from recsys_api.serving.lanes import THREADS, Lanes, caller
from recsys_meta import Recommender
from tests.servers import eventually


def ratings(count):
    return [{"item_id": str(number), "rating": 4} for number in range(count)]


COSTLY = {"ratings": ratings(2_800), "explain": True}


@pytest.fixture
def costly(monkeypatch):
    """Holds up the work on each request like `COSTLY`, until `may_end` is set."""
    held, original = SimpleNamespace(begun=[], may_end=threading.Event()), Recommender.recommend_many

    def recommend_many(model, requests):
        if requests[0].explain and len(requests[0].ratings) == len(COSTLY["ratings"]):
            held.begun.append(requests)
            assert held.may_end.wait(30)
        return original(model, requests)

    monkeypatch.setattr(Recommender, "recommend_many", recommend_many)
    return held


def test_cheap_requests_are_answered_while_costly_ones_wait(client, costly):
    with ThreadPoolExecutor(12) as threads:
        waiting = [threads.submit(client.post, "/v1/recommendations", json=COSTLY) for _ in range(12)]
        eventually(lambda: len(costly.begun) >= THREADS)
        for options in [{}, {"where": {"genres": ["Comedy"]}}, {"explain": True}, {"diversity": 0.5}]:
            client.post("/v1/recommendations", json={"ratings": ratings(10)} | options).raise_for_status()
        client.post("/v1/questions", json={}).raise_for_status()
        for path in ["/v1/items?q=a", "/v1/items/1/similar", "/v1/users/ann/recommendations"]:
            client.get(path).raise_for_status()
        assert not any(request.done() for request in waiting)
        costly.may_end.set()
    assert all(request.result().is_success for request in waiting)


def test_filtered_lists_and_long_histories_take_the_batched_pass(client, monkeypatch):
    monkeypatch.setattr(Lanes, "run", lambda *_: 1 / 0)
    body = {"ratings": ratings(400), "k": 50, "where": {"genres": ["Comedy"], "year": {"min": 1990}}}
    assert client.post("/v1/recommendations", json=body).is_success
    assert client.post("/v1/recommendations", json=COSTLY).status_code == 500


def test_a_costly_request_counts_as_many(start):
    client, key = start(public_key="word", public_rate=40), {"Authorization": "Bearer word"}
    bodies = [{"ratings": ratings(10), "explain": True}] * 20 + [COSTLY, {}]
    statuses = [client.post("/v1/recommendations", json=body, headers=key).status_code for body in bodies]
    assert statuses == [200] * 21 + [429]


def test_the_last_request_within_the_rate_may_be_costly(start):
    client, key = start(public_key="word", public_rate=1), {"Authorization": "Bearer word"}
    statuses = [client.post("/v1/recommendations", json=COSTLY, headers=key).status_code for _ in range(2)]
    assert statuses == [200, 429]


def test_work_whose_client_has_left_is_dropped():
    lanes, may_end, done = Lanes(), threading.Event(), []

    async def request(number, receive):
        caller.set((receive, None))
        await lanes.run(1, lambda: may_end.wait(30) and done.append(number))

    async def scene():
        leaves, stays = asyncio.Event(), asyncio.Event()
        leaving = asyncio.gather(*(request(n, leaves.wait) for n in range(12)), return_exceptions=True)
        staying = asyncio.create_task(request("last", stays.wait))
        await asyncio.sleep(0)
        leaves.set()
        assert all(isinstance(outcome, ClientDisconnect) for outcome in await leaving)
        may_end.set()
        await staying

    asyncio.run(scene())
    assert "last" in done and set(done) <= {*range(THREADS), "last"}


def test_a_full_lane_refuses_more_and_leaves_the_others_open(monkeypatch):
    monkeypatch.setattr("recsys_api.serving.lanes.MOST_WAITING", 2)

    async def four():
        lanes = Lanes()
        requests = (lanes.run(cost, lambda: "done") for cost in (1, 5_000, 5_000, 5_000))
        return await asyncio.gather(*requests, return_exceptions=True)

    *accepted, refused = asyncio.run(four())
    assert accepted == ["done"] * 3 and isinstance(refused, HTTPException) and refused.status_code == 429
