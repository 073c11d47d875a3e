"""Real server processes: under load, killed, with the database stopped, and as replicas."""

import itertools
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from recsys_api.server import serve
from recsys_meta.errors import UserError
from recsys_store.home import Home
from tests.servers import eventually, serving

BODY = {"ratings": [{"item_id": "1", "rating": 5}, {"item_id": "2", "rating": 1}]}
FRESH = {"Connection": "close"}  # so that any worker may take the next request
MOST_REQUESTS = 20_000


@contextmanager
def load(send):
    """Three threads call `send(number)` until the block ends. Yields the growing list of results."""
    results, numbers, ended = [], itertools.count(), threading.Event()

    def repeat():
        while not ended.is_set() and (number := next(numbers)) < MOST_REQUESTS:
            results.append(send(number))

    with ThreadPoolExecutor(3) as threads:
        running = [threads.submit(repeat) for _ in range(3)]
        try:
            eventually(lambda: len(results) > 10)
            yield results
        finally:
            ended.set()
    for thread in running:
        thread.result()


def recommend(server):
    return server.post("/v1/recommendations", json=BODY, headers=FRESH)


@pytest.mark.slow
def test_two_workers_switch_versions_under_load_and_count_together(home):
    with serving(home, workers=2) as server:
        with load(lambda _: recommend(server)) as replies:
            for _ in range(10):
                for action, body, expected in [("promote", {"version": 1}, 1), ("rollback", None, 2)]:
                    server.post(f"/v1/models/main/{action}", json=body).raise_for_status()
                    replies.append(reply := recommend(server))
                    assert reply.json()["version"] == expected
        assert {reply.status_code for reply in replies} == {200}
        request_ids = {reply.headers["x-request-id"] for reply in replies}
        assert len(request_ids) == len(replies)
        assert len({request_id.split("-")[0] for request_id in request_ids}) == 2, "one worker was idle"

        def counted():
            families = text_string_to_metric_families(server.get("/metrics", headers=FRESH).text)
            samples = (sample for family in families for sample in family.samples if "_count" in sample.name)
            return [sample.value for sample in samples if sample.labels["route"] == "/v1/recommendations"]

        eventually(lambda: counted() == [len(replies)], seconds=10)
        server.process.kill()  # the supervisor alone: its workers must not stay behind
        eventually(lambda: not server.answers())


def test_killing_the_server_loses_no_acknowledged_rating(home):
    with serving(home, workers=2) as server:

        def rate(number):
            with suppress(httpx.TransportError):
                return (
                    server.post(f"/v1/users/{number}/ratings", json=BODY).raise_for_status().json()["user_id"]
                )

        with load(rate) as acknowledged:
            eventually(lambda: len(acknowledged) > 100)
            server.kill()
    stored = Home(home.folder).users.export("films", None)["user_id"].to_pylist()
    assert all(stored.count(user) == 2 for user in acknowledged if user)
    assert sum(map(bool, acknowledged)) > 100


def test_a_stopping_server_finishes_its_requests_and_fails_its_jobs(home):
    with serving(home) as server, socket.create_connection(("127.0.0.1", server.base_url.port)) as slow:
        slow.sendall(b"POST /v1/recommendations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{")
        jobs = [server.post("/v1/evaluations", json={}).json()["id"] for _ in range(10)]
        server.process.terminate()
        eventually(lambda: not server.answers())
        slow.sendall(b"}")
        assert slow.recv(12) == b"HTTP/1.1 200"
        server.process.wait(30)
    assert home.reports.get(jobs[-1]).status == "failed"
    assert {home.reports.get(job).status for job in jobs} <= {"done", "failed"}


@pytest.mark.slow
def test_replicas_agree_and_outlast_their_database(tmp_path, postgres, bucket, stock, popular):
    url = postgres.new_database()
    trainer, one, other = (Home(tmp_path / name, url, bucket) for name in ("trainer", "one", "other"))
    stock(trainer)
    with serving(one) as first, serving(other) as second:
        first.put("/v1/items/new", json={"title": "New", "genres": ["Comedy"]}).raise_for_status()
        first.post("/v1/users/ann/ratings", json=BODY).raise_for_status()
        posted = first.post("/v1/recommendations", json=BODY | {"k": 200}).json()
        assert second.get("/v1/users/ann/recommendations?k=200").json() == posted
        assert len(posted["items"]) == 149

        def rate(number):
            return str(number), second.post(f"/v1/users/{number}/ratings", json=BODY).status_code

        with load(lambda _: recommend(first).status_code) as statuses, load(rate) as rated:
            postgres.stop()
            try:
                for route in ["GET /v1/models", "POST /v1/users/bob/ratings", "DELETE /v1/items/1"]:
                    body = BODY if route.startswith("POST") else None
                    assert second.request(*route.split(), json=body).status_code == 503
                eventually(lambda: first.get("/readyz").raise_for_status().json()["database"] == "down")
            finally:
                postgres.start()
        assert set(statuses) == {200}
        assert {status for _, status in rated} == {200, 503}
        stored = set(trainer.users.export("films", None)["user_id"].to_pylist())
        assert stored >= {user for user, status in rated if status == 200}

        trainer.models.publish(popular, "main")
        eventually(lambda: recommend(first).json()["version"] == recommend(second).json()["version"] == 3)
        assert recommend(first).json() == recommend(second).json()
        assert len(second.get("/v1/users/ann/ratings").json()["ratings"]) == 2


def test_a_port_in_use_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="another --port"):
        serve(home, port=taken.getsockname()[1])


def test_the_server_needs_no_training_library(home):
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "pandas", "duckdb"]))  # as if not installed
from starlette.testclient import TestClient
import recsys_api.serving.evaluator, recsys_api.server, recsys_cli.main
with TestClient(recsys_api.server.worker_app(), "http://localhost") as client:
    client.put("/v1/items/new", json={"title": "New"}).raise_for_status()
    client.post("/v1/recommendations", json={"explain": True, "diversity": 0.5}).raise_for_status()
    for path in ["items?q=new", "items/new/similar", "evaluations/1/report.html"]:
        client.get(f"/v1/{path}").raise_for_status()
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"RECSYS_HOME": str(home.folder)}, check=True
    )
