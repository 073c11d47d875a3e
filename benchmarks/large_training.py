"""The default model on large data: the cost of a step by catalogue size, and of a Yelp-sized run."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import etl_files, workloads
from benchmarks.harness import print_table, race
from recsys_meta.data.episodes import TrainingData
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.model import CtmlPlus
from recsys_meta.training.loop import Loop
from recsys_meta.training.pipeline import train
from recsys_store.home import Home

STEPS = 7  # in each timed round


def main(size: float = 0.05, catalogues: str = "20000,160000", refit: bool = False) -> None:
    """`size` is a share of Yelp's 8.6 million reviews. Each catalogue has the same number of ratings."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        fresh.submit(_ingest_yelp, size).result()
        run = fresh.submit(_train_yelp, refit).result()
    print_table(
        "Training on generated Yelp files", ["Ratings", "Items", "Seconds", "CPU s", "Peak MB"], [run]
    )

    rounds = {items: _some_steps(items) for items in catalogues.split(",")}
    rows = [[items, 1e3 * seconds / STEPS] for items, seconds in race(rounds, 5, time.process_time).items()]
    print_table("One training step, with drawing its batch", ["Items", "CPU ms"], rows)


def _ingest_yelp(size: float) -> None:
    with TemporaryDirectory() as source:
        etl_files.write_yelp(Path(source), size)
        workloads.command(["etl", "yelp", source, "--name", "yelp"])


def _train_yelp(refit: bool) -> list[object]:
    started, dataset = time.perf_counter(), Home(workloads.HOME).datasets.load("yelp")
    with TemporaryDirectory() as folder:
        train(dataset, refit=refit, device="cpu").save(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    seconds = time.perf_counter() - started, time.process_time()
    return [dataset.manifest.ratings, dataset.manifest.items, *seconds, peak]


def _some_steps(items: str) -> Callable[[], object]:
    data, config = TrainingData.of(workloads.dataset(items)), CtmlPlusConfig(epoch_size=STEPS * 128)
    network = CtmlPlus(config, data)
    loop = Loop(network, network.batches(data, torch.device("cpu")), config)
    return lambda: [loop.step(batch) for batch in loop.batches.epoch(0)]
