"""What a catalogue feed costs a real server on SQLite, and how long it holds up other requests.

One worker serves the default model, grown to a large catalogue, while a client keeps asking for lists.
"""

import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from pydantic_core import to_json

from benchmarks.grown import grown_model
from benchmarks.harness import print_table
from benchmarks.servers import PRODUCT, serving
from recsys_store.home import Home

BATCH, SINGLES = 10_000, 15
PAUSE = 0.01  # seconds between lists


def main(model: Path | None = None, items: int = 1_000_000, changes: int = 100_000) -> None:
    """MODEL, by default that of ml-1m, is grown to ITEMS. Of the CHANGES in bulk, half add an item."""
    grown, random = grown_model(model, items), np.random.default_rng(0)
    catalogue, picked = grown.catalogue, random.permutation(items)[: changes + 2 * SINGLES + 1]
    ids, others = catalogue.ids.take(picked).tolist(), picked[::-1].copy()
    feed = [  # each takes the title and fields of another item
        {"item_id": item_id if at % 2 else f"new {at}", **cells}
        for at, (item_id, cells) in enumerate(zip(ids, catalogue.cells(others, catalogue.kinds), strict=True))
    ]
    stock = [{"item_id": item_id, "in_stock": at % 2 > 0} for at, item_id in enumerate(ids)]
    ratings = to_json({"ratings": [{"item_id": item_id, "event": "view"} for item_id in catalogue.ids[:10]]})
    with tempfile.TemporaryDirectory() as folder:
        Home(folder).models.publish(grown, "grown")
        del grown, catalogue
        with (
            serving(PRODUCT, RECSYS_HOME=folder) as url,
            httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
        ):
            [server], rows = psutil.Process().children(), []

            def measure(
                work: str, method: str, parts: list[list[Any]], summed: Callable[[Any], float]
            ) -> None:
                bodies, seconds, cpu = [to_json({"items": part}) for part in parts], [], []
                with _asking(url, ratings) as waits:
                    for body in bodies:
                        start, used = time.perf_counter(), sum(server.cpu_times()[:2])
                        client.request(method, "/v1/items", content=body).raise_for_status()
                        seconds.append(time.perf_counter() - start)
                        cpu.append(sum(server.cpu_times()[:2]) - used)
                figures = summed(seconds), summed(cpu), float(np.quantile(waits, 0.99)), max(waits)
                rows.append([work, *(1e3 * figure for figure in figures)])

            def singles(when: str, part: slice) -> None:
                measure(f"One item, {when}", "PUT", [[item] for item in feed[part]], statistics.median)
                measure(
                    f"One stock level, {when}", "PATCH", [[item] for item in stock[part]], statistics.median
                )

            measure("The very first change", "PUT", [feed[-1:]], sum)
            singles("at first", slice(changes, changes + SINGLES))
            for noun, method, entries in ("items", "PUT", feed), ("stock levels", "PATCH", stock):
                parts = [entries[at : min(at + BATCH, changes)] for at in range(0, changes, BATCH)]
                measure(f"{changes:,} {noun}", method, parts, sum)
            measure("The first change after those", "PUT", [[feed[-1] | {"title": "Again"}]], sum)
            singles("after those", slice(changes + SINGLES, -1))
    header = ["Change", "ms", "Server's CPU ms", "Lists meanwhile, 99th percentile ms", "Slowest list, ms"]
    print_table(f"{items:,} items; {BATCH:,} in a request; single changes are medians", header, rows)


@contextmanager
def _asking(url: str, body: bytes) -> Iterator[list[float]]:
    """Yields the seconds that each list takes."""
    waits: list[float] = []
    done = threading.Event()

    def ask(client: httpx.Client) -> None:
        while not (waits and done.wait(PAUSE)):
            start = time.perf_counter()
            client.post("/v1/recommendations", content=body).raise_for_status()
            waits.append(time.perf_counter() - start)

    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        (thread := threading.Thread(target=ask, args=[client])).start()
        try:
            yield waits
        finally:
            done.set()
            thread.join()
