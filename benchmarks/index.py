"""The index of a large catalogue beside Faiss: speed, and the share of the exact list, with filters too.

Both search the same keys and trend features for the same queries, on one thread and without links. As our cells
do, Faiss's weigh the keys by how the queries vary, and group them by distance.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned

from benchmarks import workloads
from benchmarks.grown import grown_model
from benchmarks.harness import print_table
from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.dataset import Dataset
from recsys_meta.inference.ranking import Eligible, top
from recsys_meta.inference.retrieval import search
from recsys_meta.inference.scorer import Scorer

K, USERS = 20, 100
SHARES = 1.0, 0.2, 0.01  # of the items that pass a filter
MOST_IN_GRAPH = 100_000  # items: HNSW takes long to build beyond

Finder = Callable[[np.ndarray], np.ndarray]


def main(model: Path | None = None, dataset: Path | None = None, items: int = 1_000_000) -> None:
    """MODEL, trained on the folder DATASET, is grown to ITEMS. By default both are those of ml-1m."""
    faiss.omp_set_num_threads(1)
    grown = grown_model(model, items)
    scorer, users = (
        grown.scorer,
        workloads.users(Dataset.load(dataset) if dataset else workloads.dataset("ml-1m"), 3 * USERS),
    )
    histories = (grown._lists.histories.read(user).history for user in users)
    every = np.vstack([np.asarray(scorer.adapt(history).query) for history in histories])
    queries, peer, rows = every[::3], Faiss(scorer, np.delete(every, np.s_[::3], 0)), []
    for share in SHARES:
        allowed = None if share == 1 else np.random.default_rng(0).random(scorer.item_count) < share

        def ours(find: Any, query: np.ndarray, allowed: np.ndarray | None = allowed) -> np.ndarray:
            return find(scorer, Taste(query, query), [Eligible(np.empty(0, int), allowed)], K, False).rows[0]

        seconds, exact = _timed(partial(ours, top), queries)
        rows.append([f"{share:.0%}", "every item", 1e6 * seconds, "100.0%"])
        for name, finders in {
            "recsys-meta": iter([("", partial(ours, search))]),
            **peer.ladders(allowed),
        }.items():
            for setting, find in finders:  # each a dearer search, until one is as exact as ours should be
                seconds, found = _timed(find, queries)
                recall = np.mean(
                    [np.isin(truth, own).mean() for truth, own in zip(exact, found, strict=True)]
                )
                if recall >= 0.9:
                    rows.append([f"{share:.0%}", f"{name} {setting}", 1e6 * seconds, f"{recall:.1%}"])
                if recall >= 0.995:
                    break
    header = ["Items that pass", "Index", "µs a user", f"Of the exact top {K}"]
    print_table(f"{scorer.item_count:,} items; settings that find under 90% are left out", header, rows)


class Faiss:
    def __init__(self, scorer: Scorer, typical: np.ndarray) -> None:
        assert scorer.items.keys is not None and scorer.trends and scorer.index
        variances, directions = np.linalg.eigh(typical.T.astype(float) @ typical / len(typical))
        sizes = np.sqrt(variances + 1e-4 * variances.mean())
        self._undo = (directions / sizes).astype(np.float32)
        points = np.hstack([scorer.items.keys, scorer.trends.features])[:BLANK] @ (directions * sizes).astype(
            "f"
        )
        points -= points.mean(0)
        width, self._cells = points.shape[1], len(scorer.index.centres)
        means = faiss.Kmeans(width, self._cells, niter=10, max_points_per_centroid=40)
        means.train(points)
        centres = faiss.IndexFlatIP(width)
        centres.add(means.centroids)
        self._ivf = faiss.IndexIVFFlat(centres, width, self._cells, faiss.METRIC_INNER_PRODUCT)
        add_preassigned(self._ivf, points, means.assign(points)[1])
        self._graph = None
        if len(points) <= MOST_IN_GRAPH:  # with a further column that makes the nearest point the best
            squares = (points**2).sum(1)
            self._graph = faiss.IndexHNSWFlat(width + 1, 32)
            self._graph.add(np.c_[points, np.sqrt(squares.max() - squares)])

    def ladders(self, allowed: np.ndarray | None) -> dict[str, Iterator[tuple[str, Finder]]]:
        """For each kind of index, ever dearer settings."""
        bits = None if allowed is None else np.packbits(allowed, bitorder="little")
        selector = None if bits is None else faiss.IDSelectorBitmap(bits)

        def ladder(index: Any, kind: Any, name: str, most: int) -> Iterator[tuple[str, Finder]]:
            undo = np.pad(self._undo, [(0, 0), (0, index.d - len(self._undo))])
            for effort in (2**power for power in range(2, most.bit_length() + 1)):
                look = partial(index.search, k=K, params=kind(sel=selector, **{name: effort}))
                yield f"{name}={effort}", partial(lambda look, query: look(query @ undo)[1][0], look)

        ladders = {"Faiss IVF": ladder(self._ivf, faiss.SearchParametersIVF, "nprobe", self._cells)}
        if self._graph:
            ladders["Faiss HNSW"] = ladder(self._graph, faiss.SearchParametersHNSW, "efSearch", 1_024)
        return ladders


def _timed(find: Finder, queries: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """The CPU seconds for one query, and each one's rows."""
    find(queries[:1])
    start = time.thread_time()
    found = [find(query[None]) for query in queries]
    return (time.thread_time() - start) / len(queries), found
