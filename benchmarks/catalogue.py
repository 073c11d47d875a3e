"""What a catalogue feed costs a real server on SQLite, and how long it holds up other requests.

One worker serves the default model, grown to a large catalogue, while a client keeps asking for lists.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from benchmarks import workloads
from benchmarks.harness import print_table
from benchmarks.servers import PRODUCT, serving
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.catalogue.changes import Cells
from recsys_meta.inference.recommender import Recommender
from recsys_store.home import Home

SINGLES = 15
PAUSE = 0.1  # seconds between lists, so that they add little to the server's processor time
# Each release runs this in its own source folder, so it serves a model of its own.
PUBLISH = """
import sys
from benchmarks.grown import grown_model
from recsys_store.home import Home

home, items, model = sys.argv[1:]
Home(home).models.publish(grown_model(model or None, int(items)), "grown")
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the server
    slowest_list: float | None = None  # seconds, meanwhile


class Step(NamedTuple):
    """Requests that are timed together."""

    name: str
    method: str
    bodies: list[bytes]
    summary: Callable[[list[float]], float] = sum


def main(
    model: Path | None = None,
    items: int = 1_000_000,
    changes: int = 100_000,
    batch: int = 10_000,
    other: Path | None = None,
) -> None:
    """MODEL, by default that of ml-1m, is grown to ITEMS. Of the CHANGES, BATCH to a request, half or more
    add an item. OTHER is the source folder of another release, with its `.venv`: it is run beside this one.
    """
    catalogue = Recommender.load(model or workloads.model("ml-1m")).catalogue
    feed = feed_of(catalogue, max(items, len(catalogue)), 1 + 2 * SINGLES + changes)
    steps = _steps(feed, changes, batch)
    ratings = to_json({"ratings": [{"item_id": item_id, "event": "view"} for item_id in catalogue.ids[:10]]})
    with _home(Path(sys.executable), Path.cwd(), workloads.CACHE, items, model) as home:
        ours = _costs(Path(sys.executable), home, steps, ratings)
        other_ways = _other_ways(home, feed[-changes:])
    header = ["Change", "ms", "Server's CPU ms", "Slowest list meanwhile, ms"]
    rows: list[list[Any]] = [
        [name, *("" if figure is None else 1e3 * figure for figure in cost)] for name, cost in ours.items()
    ]
    if other:
        python = other.absolute() / ".venv" / "bin" / "python"
        with _home(python, other, workloads.CACHE / "other", items, None) as home:
            theirs = _costs(python, home, steps, ratings)
        header += ["The other's ms", "Its CPU ms", "Ratio", "Ratio of CPU"]
        for row, own, its in zip(rows, ours.values(), theirs.values(), strict=True):
            row += [1e3 * its.seconds, 1e3 * its.cpu_seconds, its.seconds / own.seconds]
            row.append(its.cpu_seconds / own.cpu_seconds if own.cpu_seconds else "")
    print_table(f"{items:,} items; {batch:,} in a request; single changes are medians", header, rows)
    print_table(f"The same {changes:,} items, with no server", ["Way", "CPU seconds"], other_ways.items())


def feed_of(catalogue: Catalogue, items: int, count: int) -> list[Cells]:
    """For the catalogue grown to `items`. Each entry has the title and fields of a random copy of an item.

    Every second one replaces an item, for as long as there are any left. The others are new.
    """
    random, originals = np.random.default_rng(0), len(catalogue)

    def marked(text: str, row: int) -> str:
        return f"{text} #{row // originals}" if row >= originals else text

    held = [marked(catalogue.ids[row % originals], row) for row in random.permutation(items)[: count // 2]]
    item_ids = [held.pop() if at % 2 and held else f"new {at}" for at in range(count)]
    rows = random.permutation(max(items, count))[:count]
    return [
        cells | {"item_id": item_id, "title": marked(cells["title"], row)}
        for item_id, row, cells in zip(
            item_ids, rows, catalogue.cells(rows % originals, catalogue.kinds), strict=True
        )
    ]


def _steps(feed: list[Cells], changes: int, batch: int) -> list[Step]:
    stock = [{"item_id": item["item_id"], "in_stock": at % 2 > 0} for at, item in enumerate(feed)]
    early, late, bulk = slice(1, 1 + SINGLES), slice(1 + SINGLES, -changes), slice(-changes, None)

    def bodies(entries: list[Cells], size: int) -> list[bytes]:
        return [to_json({"items": entries[at : at + size]}) for at in range(0, len(entries), size)]

    return [
        Step("The very first change", "PUT", bodies(feed[:1], 1)),
        Step("One item, at first", "PUT", bodies(feed[early], 1), statistics.median),
        Step("One stock level, at first", "PATCH", bodies(stock[early], 1), statistics.median),
        Step(f"{changes:,} items", "PUT", bodies(feed[bulk], batch)),
        Step(f"{changes:,} stock levels", "PATCH", bodies(stock[bulk], batch)),
        Step("The first change after those", "PUT", bodies([feed[0] | {"title": "Again"}], 1)),
        Step("One item, after those", "PUT", bodies(feed[late], 1), statistics.median),
        Step("One stock level, after those", "PATCH", bodies(stock[late], 1), statistics.median),
    ]


@contextmanager
def _home(python: Path, source: Path, cache: Path, items: int, model: Path | None) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as home:
        command = [str(python), "-c", PUBLISH, home, str(items), str(model.absolute()) if model else ""]
        subprocess.run(command, cwd=source, env=os.environ | {"RECSYS_BENCH_CACHE": str(cache)}, check=True)
        yield home


def _costs(python: Path, home: str, steps: list[Step], ratings: bytes) -> dict[str, Cost]:
    costs = {}
    for start, steps_after in ("A start, at first", steps), ("A restart, after all those", []):
        started = time.perf_counter()
        with (
            serving([str(python.with_name("recsys-meta")), "serve"], RECSYS_HOME=home) as url,
            httpx.Client(base_url=url, timeout=600, trust_env=False) as client,
        ):
            client.post("/v1/recommendations", content=ratings).raise_for_status()
            [server] = psutil.Process().children()
            costs[start] = Cost(time.perf_counter() - started, _cpu_seconds(server))
            for step in steps_after:
                with _asking(url, ratings) as waits:
                    seconds, cpu_seconds = _timed(client, server, step)
                costs[step.name] = Cost(seconds, cpu_seconds, max(waits))
    return costs


def _other_ways(home: str, feed: list[Cells]) -> dict[str, float]:
    """The home holds the feed by now, so the file gives each item another title."""
    models = Home(home).models
    model, started = models.load(models.get()), time.process_time()
    model.with_items({item["item_id"]: item for item in feed})
    seconds = {"with_items, in one call": time.process_time() - started}

    file = Path(home, "titles.parquet")
    titles = [{"item_id": item["item_id"], "title": f"{item['title']} II"} for item in feed]
    pq.write_table(pa.Table.from_pylist(titles), file)
    variables = {"PATH": os.environ["PATH"], "RECSYS_HOME": home, "OMP_NUM_THREADS": "1"}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([PRODUCT[0], "items", "sync", file, "--partial"], env=variables, check=True)
    return seconds | {
        "items sync, with its start": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    }


def _timed(client: httpx.Client, server: psutil.Process, step: Step) -> tuple[float, float]:
    seconds, cpu_seconds = [], []
    for body in step.bodies:
        start, used = time.perf_counter(), _cpu_seconds(server)
        client.request(step.method, "/v1/items", content=body).raise_for_status()
        seconds.append(time.perf_counter() - start)
        cpu_seconds.append(_cpu_seconds(server) - used)
    return step.summary(seconds), step.summary(cpu_seconds)


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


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
