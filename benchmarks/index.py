"""The index of a large catalogue: its speed, and the share of the exact list that it finds.

One thread, without links, which would hand it many of the best items. Filters pass random items, or those
that one user scores lowest. The trends are as trained, and then after many events on random items.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workloads
from benchmarks.grown import grown_model
from benchmarks.harness import print_table
from recsys_meta.data.arrays import Taste
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.stream import Stream
from recsys_meta.inference.lists.candidates import Eligible
from recsys_meta.inference.lists.ranking import rank_by_model
from recsys_meta.inference.model.scorer import Scorer

K, USERS, EVENTS = 20, 60, 50_000


def main(model: Path | None = None, dataset: Path | None = None, items: int = 1_000_000) -> None:
    """MODEL, trained on the folder DATASET, is grown to ITEMS. By default both are those of ml-1m."""
    grown, random = grown_model(model, items), np.random.default_rng(0)
    trained, count = grown.scorer, len(grown.catalogue)
    users = workloads.users(Dataset.load(dataset) if dataset else workloads.dataset("ml-1m"), USERS)
    reader = grown.pipeline.reader
    tastes = [trained.adapt(reader.read([reader.user(user)]).support)._replace(linked=None) for user in users]
    taken = random.permutation(count)[(count ** random.random(EVENTS)).astype(int) - 1]  # by Zipf's law
    events = Stream(np.arange(EVENTS), taken, np.full(EVENTS, time.time()), np.zeros(EVENTS, bool))
    start = time.thread_time()
    followed = trained.with_events(events)
    following, scores = time.thread_time() - start, trained.rank(tastes[0])[0]
    filters = {
        "all": None,
        "20%, at random": random.random(count) < 0.2,
        "1%, at random": random.random(count) < 0.01,
        "20%, the least liked": scores < np.quantile(scores, 0.2),
    }
    rows = []
    for trends, scorer in ("as trained", trained), (f"after {EVENTS:,} events", followed):
        for name, allowed in filters.items():
            slow, exact = _timed(replace(scorer, index=None), tastes, allowed)
            quick, found = _timed(scorer, tastes, allowed)
            recall = np.mean([np.isin(truth, own).mean() for truth, own in zip(exact, found, strict=True)])
            rows.append([trends, name, 1e6 * quick, 1e6 * slow, f"{recall:.1%}"])
    header = ["Trends", "Items that pass", "Index, µs", "Every item, µs", f"Of the exact top {K}"]
    print_table(f"{count:,} items. Following the events took {1e3 * following:.0f} ms", header, rows)


def _timed(scorer: Scorer, tastes: list[Taste], allowed: Any) -> tuple[float, list[np.ndarray]]:
    """The CPU seconds for one user, and each one's rows."""
    start, eligible = time.thread_time(), [Eligible(np.empty(0, int), allowed)]
    found = [rank_by_model(scorer, taste, eligible, K).best(K).rows[0] for taste in tastes]
    return (time.thread_time() - start) / len(tastes), found
