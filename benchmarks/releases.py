"""A default `train` and the start of `demo`, beside those of another release of the product."""

import os
import resource
import subprocess
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.servers import PRODUCT, serving


def main(other: Path, datasets: str = "ml-100k,ml-1m") -> None:
    """OTHER is the `recsys-meta` program of that release. DATASETS are in RECSYS_TEST_DATA, or downloaded."""
    programs = PRODUCT[0], str(other.absolute())
    rows = [
        [f"train {name}, CPU", *(_training(each, name) for each in programs)] for name in datasets.split(",")
    ]
    rows.append(["demo, until it serves", *map(_demo, programs)])
    print_table("Seconds", ["Work", "This release", "The other"], rows)


def _training(program: str, name: str) -> float:
    folder = os.environ.get("RECSYS_TEST_DATA")
    with tempfile.TemporaryDirectory() as home:

        def run(*arguments: str) -> float:
            variables = {"PATH": os.environ["PATH"], "RECSYS_HOME": home, "OMP_NUM_THREADS": "1"}
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([program, *arguments], env=variables, check=True, capture_output=True)
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

        run("etl", "movielens", f"{folder}/{name}.zip" if folder else name, "--name", name)
        return run("train", name)


def _demo(program: str) -> float:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, chdir(folder), serving([program, "demo"]):
        return time.perf_counter() - started
