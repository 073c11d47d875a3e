"""A worker's memory and the speed of its lists while events stream into a large catalogue. Needs `wrk`.

The server has one worker and SQLite. It answers lists for posted histories as fast as it can: first in
quiet, then while it also stores and counts the events, and then in quiet again with all that it has learned.
"""

import json
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks import workloads
from benchmarks.grown import grown_model
from benchmarks.harness import print_table
from benchmarks.http import load_with_wrk
from benchmarks.servers import PRODUCT, serving
from recsys_meta.schema import ITEM_ID, RATING, USER_ID
from recsys_store.home import Home

VISIT = 10  # events of one user, who never comes back: that fills the memory soonest
TOPICS = 400  # a visit stays within one, so that users share pairs of items
EVENTS_A_POST = 200
HISTORIES = 5_000
CONNECTIONS = 4


def main(
    size: int = 1_000_000,
    events_per_second: int = 2_000,
    turns: int = 15,
    seconds: int = 40,
    model: Path | None = None,
) -> None:
    """Each turn has SECONDS of events. MODEL is a folder to grow; by default the model of ml-1m."""
    grown = grown_model(model, size)
    visits = Visits(grown.catalogue.table[ITEM_ID].to_numpy(zero_copy_only=False))
    workloads.CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=workloads.CACHE) as scratch:
        Home(scratch).models.publish(grown, "main")
        del grown
        requests = Path(scratch) / "lists"
        requests.write_text("".join(visits.list_request() for _ in range(HISTORIES)))
        with serving(PRODUCT, RECSYS_HOME=scratch) as url:
            load_with_wrk(url, requests, CONNECTIONS, 2)  # a warm-up
            rows = [_turn(url, requests, visits, events_per_second, seconds) for _ in range(turns)]
    header = ["events so far", "events/s", "memory, MB", "lists/s before", "meanwhile", "ratio"]
    print_table(f"One worker with {size:,} items", header, rows)
    first_quiet, streaming = rows[0][3], statistics.median(row[4] for row in rows)
    print(f"Median ratio: {statistics.median(row[5] for row in rows):.2f}")
    print(f"Median lists/s meanwhile, over those before any event: {streaming / first_quiet:.2f}")


class Visits:
    """Made-up visits. Within a topic, popularity follows Zipf's law."""

    def __init__(self, item_ids: np.ndarray) -> None:
        self._item_ids, self._random = item_ids, np.random.default_rng(0)
        self.events_made = 0

    def list_request(self) -> str:
        ratings = [{ITEM_ID: item_id, RATING: 5} for item_id in dict.fromkeys(self._visit())]
        return f"POST /v1/recommendations {json.dumps({'ratings': ratings})}\n"

    def events(self, count: int) -> list[dict[str, object]]:
        users = range(self.events_made // VISIT, (self.events_made + count) // VISIT)
        self.events_made += count
        return [{USER_ID: f"u{user}", ITEM_ID: item, RATING: 5} for user in users for item in self._visit()]

    def _visit(self) -> list[str]:
        places = ((len(self._item_ids) // TOPICS + 1) ** self._random.random(VISIT)).astype(int) - 1
        return self._item_ids[places * TOPICS + self._random.integers(TOPICS)].tolist()


def _turn(url: str, requests: Path, visits: Visits, events_per_second: int, seconds: int) -> list[float]:
    quiet = load_with_wrk(url, requests, CONNECTIONS, max(seconds // 8, 1)).per_second
    started, made_before = time.monotonic(), visits.events_made
    with _posting(url, visits, events_per_second):
        streaming = load_with_wrk(url, requests, CONNECTIONS, seconds).per_second
    reached = (visits.events_made - made_before) / (time.monotonic() - started)
    last = {"events": visits.events(VISIT)}
    httpx.post(f"{url}/v1/events?wait=true", json=last, timeout=60, trust_env=False).raise_for_status()
    megabytes = sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)) / 1e6
    return [visits.events_made, reached, megabytes, quiet, streaming, streaming / quiet]


@contextmanager
def _posting(url: str, visits: Visits, events_per_second: int) -> Iterator[None]:
    stopping = threading.Event()

    def post() -> None:
        due = time.monotonic()
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            while not stopping.wait(max(due - time.monotonic(), 0)):
                client.post("/v1/events", json={"events": visits.events(EVENTS_A_POST)}).raise_for_status()
                due += EVENTS_A_POST / events_per_second

    with ThreadPoolExecutor(1) as thread:
        posting = thread.submit(post)
        try:
            yield
        finally:
            stopping.set()
        posting.result()
