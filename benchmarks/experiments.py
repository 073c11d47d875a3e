"""What an experiment costs a server: the same requests with and without recording. Needs `wrk`.

Both arms are the same model, and every request is of a user drawn at random. The figure is the server's
processor time for a request, its writing thread included, so a spare core hides nothing.
"""

import json
import random
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import workloads
from benchmarks.harness import print_table
from benchmarks.http import load_with_wrk
from benchmarks.servers import PRODUCT, serving
from recsys_api.serving.service import FLUSH
from recsys_meta.data.dataset import Dataset
from recsys_meta.inference.recommender import Recommender
from recsys_meta.methods import DEFAULT_METHOD
from recsys_meta.schema import USER_ID
from recsys_store.arms import Arm, Design
from recsys_store.home import Home

REQUESTS = 30_000
ROUTES = {"posted": "posted ratings", "known": "a list by id"}


def main(
    size: str = "ml-1m", method: str = DEFAULT_METHOD, connections: int = 8, seconds: int = 3, rounds: int = 5
) -> None:
    """SIZE is ml-1m, or a number of items to generate. The two take turns; the median round counts."""
    data, rows = workloads.dataset(size), []
    with tempfile.TemporaryDirectory() as scratch:
        folder, home = Path(scratch), Home(scratch)
        home.datasets.publish(data, data.manifest.name)
        home.models.publish(Recommender.load(workloads.model(size, method)), method)
        home.experiments.start(Design(name="cost", arms=[Arm(name=name, model=method) for name in "ab"]))
        _write_requests(folder, data)
        with serving(PRODUCT, RECSYS_HOME=scratch) as url:
            for route, label in ROUTES.items():
                turns = [
                    [
                        _microseconds(url, folder / f"{route}-{on}", connections, seconds)
                        for on in (False, True)
                    ]
                    for _ in range(1 + rounds)
                ][1:]
                lost = statistics.median(1 - without / within for without, within in turns)
                rows.append([label, *map(statistics.median, zip(*turns, strict=True)), f"{lost:.1%}"])
    header = ["request", "µs without", "µs in an experiment", "throughput lost"]
    print_table(f"Top 10 on {size} with {method}, one worker, SQLite", header, rows)


def _write_requests(folder: Path, data: Dataset) -> None:
    draw, histories = random.Random(0), workloads.users(data, REQUESTS)
    known = draw.choices(data.users[USER_ID].to_pylist(), k=REQUESTS)
    for on in (False, True):
        with (folder / f"posted-{on}").open("w") as file:
            for history in histories:
                ratings = [{"item_id": item_id, "rating": rating} for item_id, rating in history.items()]
                body = {"ratings": ratings, "user_id": f"{draw.getrandbits(64):x}", "experiment": on}
                print("POST /v1/recommendations", json.dumps(body), file=file)
        lines = (f"GET /v1/users/{user}/recommendations?experiment={on}\n" for user in known)
        (folder / f"known-{on}").write_text("".join(lines))


def _microseconds(url: str, requests: Path, connections: int, seconds: int) -> float:
    [server] = psutil.Process().children()
    before = sum(server.cpu_times()[:2])
    answered = load_with_wrk(url, requests, connections, seconds).per_second * seconds
    time.sleep(1.2 * FLUSH)
    return 1e6 * (sum(server.cpu_times()[:2]) - before) / answered
