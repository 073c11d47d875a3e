"""Requests a second over HTTP: the product's server beside FastAPI + implicit. Needs `wrk`.

Each server has one worker under uvicorn with no access log, and gets ten ratings of a different user in
each request: plain, with times, or with a filter that half the items pass. The peer ignores times, has its
filter ready, and returns ids and scores; the product also returns titles, predicted ratings and intervals.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from starlette.types import ASGIApp

from benchmarks import workloads
from benchmarks.harness import print_table
from benchmarks.peers import Implicit
from benchmarks.servers import PRODUCT, serving
from recsys_api.http.access import Level, Policy
from recsys_api.routers import answers
from recsys_api.server import worker_app
from recsys_meta.inference.recommender import Recommender
from recsys_meta.methods import DEFAULT_METHOD
from recsys_store.home import Home

USERS, TOP = 50_000, 20
UVICORN = [sys.executable, "-m", "uvicorn", "--no-access-log", "--no-proxy-headers", "--no-server-header"]
UVICORN += ["--log-level", "warning", "--factory"]
SCRIPT = """
local requests, turn = {}, 0
function init(args)
  for line in io.lines(args[1]) do
    local method, path, body = line:match("(%S+) (%S+) ?(.*)")
    table.insert(requests, wrk.format(method, path, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99), failed)
end
"""


class Load(NamedTuple):
    per_second: float
    median_ms: float
    slowest_percent_ms: float


def main(
    size: str = "ml-1m",
    method: str = DEFAULT_METHOD,
    connections: int = 8,
    seconds: int = 4,
    rounds: int = 5,
) -> None:
    """SIZE is ml-1m, retail or a number of items to generate. The median of the servers' turns counts."""
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk: apt-get install wrk")
    Implicit.trained_on(size)
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        model = Recommender.load(workloads.model(size, method))
        stock = {item_id: {"in_stock": row % 2 == 0} for item_id, row in model.catalogue.rows.items()}
        Home(scratch).models.publish(model.with_items(stock, partial=True), method)
        routed, peer = ([*UVICORN, f"benchmarks.http:{app}"] for app in ("routed_app", "peer_app"))
        urls = {
            f"recsys-meta, {method}": servers.enter_context(serving(PRODUCT, RECSYS_HOME=scratch)),
            "the same as an ordinary route": servers.enter_context(serving(routed, RECSYS_HOME=scratch)),
            "FastAPI + implicit": servers.enter_context(serving(peer, BENCHMARK_SIZE=size)),
        }
        for kind, bodies in _bodies(size).items():
            lines = (f"POST /v1/recommendations {json.dumps(body)}\n" for body in bodies)
            (requests := Path(scratch, "bodies")).write_text("".join(lines))
            turns = [
                [load_with_wrk(url, requests, connections, seconds) for url in urls.values()]
                for _ in range(1 + rounds)
            ]
            loads = [
                Load(*map(statistics.median, zip(*own[1:], strict=True))) for own in zip(*turns, strict=True)
            ]
            rows += [
                [kind, name, *load, load.per_second / loads[-1].per_second]
                for name, load in zip(urls, loads, strict=True)
            ]
    print_table(
        f"POST /v1/recommendations on {size}: top {TOP}, one worker, {connections} connections",
        ["request", "server", "requests/s", "median ms", "99th percentile ms", "times the peer"],
        rows,
    )


def routed_app() -> ASGIApp:
    """The product without its direct routes."""
    Policy(Level.PUBLIC)(answers.recommend)
    return worker_app()


class Rating(BaseModel):
    item_id: str
    rating: float
    timestamp: datetime | None = None


class Body(BaseModel):
    ratings: list[Rating]
    k: int = 10
    where: dict[str, Any] | None = None


def peer_app() -> FastAPI:
    """The usual way to serve implicit, at its quickest: no thread hop, and a reply written by pydantic."""
    app, model = FastAPI(), Implicit.trained_on(os.environ["BENCHMARK_SIZE"])
    sold_out = np.arange(1, len(model.ids), 2, dtype=np.int32)

    @app.post("/v1/recommendations")
    async def recommend(body: Body) -> dict[str, list[dict[str, str | float]]]:
        ratings = {entry.item_id: entry.rating for entry in body.ratings}
        ids, scores = model.recommend(ratings, body.k, sold_out if body.where else None)
        return {"items": [{"item_id": item, "score": score} for item, score in zip(ids, scores, strict=True)]}

    return app


def _bodies(size: str) -> dict[str, list[dict[str, Any]]]:
    """By kind of request. Timed ratings are a minute apart, and have just happened."""
    users = [
        [{"item_id": item_id, "rating": rating} for item_id, rating in user.items()]
        for user in workloads.users(workloads.dataset(size), USERS)
    ]
    times = [(datetime.now(UTC) - timedelta(minutes=ago)).isoformat() for ago in range(10, 0, -1)]
    timed = [[entry | {"timestamp": at} for entry, at in zip(user, times, strict=False)] for user in users]
    return {
        "ten ratings": [{"ratings": user, "k": TOP} for user in users],
        "ten timed events": [{"ratings": user, "k": TOP} for user in timed],
        "with `where`": [{"ratings": user, "k": TOP, "where": {"in_stock": True}} for user in users],
    }


def load_with_wrk(url: str, requests: Path, connections: int, seconds: int, pause_ms: int = 0) -> Load:
    """Each line of `requests` is a method, a path and any body. Each connection pauses after a reply."""
    script = requests.with_suffix(".lua")
    script.write_text(SCRIPT + (f"function delay() return {pause_ms} end" if pause_ms else ""))
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", script.name]
    printed = subprocess.check_output(
        ["wrk", *options, url, "--", requests.name], cwd=requests.parent, text=True
    )
    per_second, median, slowest, failed = map(float, printed.splitlines()[-1].split())
    if failed:
        sys.exit(f"{failed:.0f} requests to {url} failed")
    return Load(per_second, median / 1000, slowest / 1000)
