"""Requests a second over HTTP: the product's server beside FastAPI + implicit. Needs `wrk`.

Each server has one worker under uvicorn with no access log, and gets ten ratings of a different user in
each request. The peer returns ids and scores; the product also titles, predicted ratings and intervals.
"""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from fastapi import FastAPI
from pydantic import BaseModel
from starlette.types import ASGIApp

from benchmarks import workloads
from benchmarks.harness import print_table
from benchmarks.peers import Implicit
from recsys_api.access import Level, Policy
from recsys_api.routers import answers
from recsys_api.server import worker_app
from recsys_meta.inference.recommender import Recommender
from recsys_meta.methods import DEFAULT_METHOD
from recsys_store.home import Home

USERS, TOP = 50_000, 20
PRODUCT = [str(Path(sys.executable).with_name("recsys-meta")), "serve"]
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
    """SIZE is ml-1m, or a number of items to generate. The servers take turns; the median round counts."""
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk: apt-get install wrk")
    Implicit.trained_on(size)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        folder = Path(scratch)
        Home(folder).models.publish(Recommender.load(workloads.model(size, method)), method)
        _write_requests(folder, size)
        routed, peer = ([*UVICORN, f"benchmarks.http:{app}"] for app in ("routed_app", "peer_app"))
        urls = {
            f"recsys-meta, {method}": servers.enter_context(serving(PRODUCT, RECSYS_HOME=scratch)),
            "the same as an ordinary route": servers.enter_context(serving(routed, RECSYS_HOME=scratch)),
            "FastAPI + implicit": servers.enter_context(serving(peer, BENCHMARK_SIZE=size)),
        }
        turns = [
            [load_with_wrk(url, folder / "bodies", connections, seconds) for url in urls.values()]
            for _ in range(1 + rounds)
        ]
    loads = [Load(*map(statistics.median, zip(*own[1:], strict=True))) for own in zip(*turns, strict=True)]
    print_table(
        f"POST /v1/recommendations on {size}: ten ratings, top {TOP}, one worker, {connections} connections",
        ["server", "requests/s", "median ms", "99th percentile ms", "times the peer"],
        [
            [name, *load, load.per_second / loads[-1].per_second]
            for name, load in zip(urls, loads, strict=True)
        ],
    )


def routed_app() -> ASGIApp:
    """The product without its direct routes."""
    Policy(Level.PUBLIC)(answers.recommend)
    return worker_app()


class Rating(BaseModel):
    item_id: str
    rating: float


class Body(BaseModel):
    ratings: list[Rating]
    k: int = 10


def peer_app() -> FastAPI:
    """The usual way to serve implicit, at its quickest: no thread hop, and a reply written by pydantic."""
    app, model = FastAPI(), Implicit.trained_on(os.environ["BENCHMARK_SIZE"])

    @app.post("/v1/recommendations")
    async def recommend(body: Body) -> dict[str, list[dict[str, str | float]]]:
        ids, scores = model.recommend({entry.item_id: entry.rating for entry in body.ratings}, body.k)
        return {"items": [{"item_id": item, "score": score} for item, score in zip(ids, scores, strict=True)]}

    return app


def _write_requests(folder: Path, size: str) -> None:
    with (folder / "bodies").open("w") as bodies:
        for user in workloads.users(workloads.dataset(size), USERS):
            ratings = [{"item_id": item_id, "rating": rating} for item_id, rating in user.items()]
            print("POST /v1/recommendations", json.dumps({"ratings": ratings, "k": TOP}), file=bodies)


@contextmanager
def serving(command: list[str], **variables: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RECSYS_")}
    fixed = {"RECSYS_BENCH_CACHE": str(workloads.CACHE), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen([*command, "--port", str(address[1])], env=kept | fixed | variables) as process:
        try:
            while not _listens(address):
                if process.poll() is not None:
                    sys.exit(f"{' '.join(command)} did not start")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{address[1]}"
        finally:
            process.terminate()


def _listens(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def load_with_wrk(url: str, requests: Path, connections: int, seconds: int) -> Load:
    """Each line of `requests` is a method, a path and any body."""
    (script := requests.with_suffix(".lua")).write_text(SCRIPT)
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", script.name]
    printed = subprocess.check_output(
        ["wrk", *options, url, "--", requests.name], cwd=requests.parent, text=True
    )
    per_second, median, slowest, failed = map(float, printed.splitlines()[-1].split())
    if failed:
        sys.exit(f"{failed:.0f} requests to {url} failed")
    return Load(per_second, median / 1000, slowest / 1000)
