"""`recsys-meta etl` beside a plain pandas script on generated files, and its growth with the rows."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks import etl_files
from benchmarks.harness import print_table

ETL = [sys.executable, "-c", "from recsys_cli.main import main; main()", "etl"]
PANDAS = [sys.executable, "-m", "benchmarks.etl_pandas"]
MEMORY_CAP = 4_000_000_000
COSTS = ["wall s", "CPU s", "peak MB"]


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    counts: dict[str, Any]


def main(size: float = 0.25, millions: int = 10) -> None:
    """SIZE is the share of the real sets; the growth check goes up to MILLIONS of ratings. 0 skips either."""
    if size:
        rows = [
            *_beside_pandas("yelp", etl_files.write_yelp, size),
            *_beside_pandas("amazon", etl_files.write_amazon, size),
        ]
        print_table(
            f"At {size:g} of the real size",
            ["files", "by", "ratings", *COSTS, "wall / ours", "CPU / ours"],
            rows,
        )
    if millions:
        writers = {"ratings": etl_files.write_table, "events": etl_files.write_log}
        rows = [
            [name, *_capped(writers[name], millions * 1_000_000 // part)]
            for name in writers
            for part in (4, 1)
        ]
        print_table("`etl table` under a 4 GB cap", ["file", "rows", *COSTS, "CPU s per million"], rows)


def _beside_pandas(kind: str, write: Callable[..., None], size: float) -> Iterator[list[object]]:
    with _files(write, size) as (source, home):
        ours = _measure([*ETL, kind, source, "--name", kind, "--json"], home)
        theirs = _measure([*PANDAS, kind, source, home], home)
    if ours.counts != theirs.counts:
        raise SystemExit(f"the two disagree: {ours.counts} and {theirs.counts}")
    for name, run in ("recsys-meta", ours), ("pandas", theirs):
        yield [kind, name, run.counts["ratings"], *run[:3], run.wall / ours.wall, run.cpu / ours.cpu]


def _capped(write: Callable[..., None], ratings: int) -> list[object]:
    with _files(write, ratings) as (source, home):
        run = _measure([*ETL, "table", source, "--name", "large", "--json"], home, MEMORY_CAP)
    return [ratings, *run[:3], run.cpu / ratings * 1e6]


@contextmanager
def _files(write: Callable[..., None], size: float) -> Iterator[tuple[str, str]]:
    with TemporaryDirectory() as source, TemporaryDirectory() as home:
        with ProcessPoolExecutor(1) as writer:  # a child's peak memory starts at its parent's
            writer.submit(write, Path(source), size).result()
        yield source, home


def _measure(command: list[str], home: str, cap: int = resource.RLIM_INFINITY) -> Run:
    """A whole process, from its start to the files written."""
    own_home = {name: value for name, value in os.environ.items() if not name.startswith("RECSYS_")}
    start = time.perf_counter()
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        env=own_home | {"RECSYS_HOME": home},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if status or not process.stdout:
            raise SystemExit(f"{' '.join(command[3:])} failed")
        summary = json.load(process.stdout)
    counts = {name: summary[name] for name in ("ratings", "users", "items", "episodes")}
    return Run(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, counts)
