"""A large catalogue cut into cells of items that any user scores about alike, so most can be skipped.

Faiss scans the cells. It is imported only where a catalogue is large, and never by training.
"""

import sys
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys_meta.data.patched import Table
from recsys_meta.inference.model import kmeans

CELL_SIZE = 400  # items, on average
FEWEST_CELLS, MOST_CELLS = 100, 4_096  # for some items, however few: a centre says little of a mixed cell
DIRECTIONS = 32  # in which cells are told apart
SAMPLE_PER_CELL, ROUNDS = 32, 8  # of k-means
SCANNED = 12_000  # items, in the cells whose centres score highest
DRIFT = 0.2  # by which an item's trend features may move, in sum, before it is indexed again
MOST_HOT = 300
ROWS_AT_ONCE = 65_536
NO_CELL = -1


@cache
def can_scan() -> bool:
    """On macOS, Faiss and PyTorch each bring an OpenMP runtime, and a process that starts both aborts.

    Either may be imported first, so there Faiss is used only if PyTorch is not installed.
    """
    return sys.platform != "darwin" or find_spec("torch") is None


class InvertedLists:
    """Faiss's inverted lists over some rows' points: their keys, followed by their trend features."""

    def __init__(self, rows: np.ndarray, cells: np.ndarray, keys: Table, features: np.ndarray) -> None:
        self._rows, self._cells, self._keys, self._features = rows, cells, keys, features
        # A process that trains may never search. In a server, no request should wait for this.
        if can_scan() and "torch" not in sys.modules:
            _ = self._index

    @cached_property
    def _index(self) -> Any:
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        width = self._keys.shape[1] + self._features.shape[1]
        _, cells, sizes = np.unique(self._cells, return_inverse=True, return_counts=True)  # none is empty
        index = faiss.IndexIVFFlat(faiss.IndexFlatIP(width), width, len(sizes), faiss.METRIC_INNER_PRODUCT)
        index.is_trained = True
        sums = np.zeros((len(sizes), width))
        for at in range(0, len(cells), ROWS_AT_ONCE):
            rows, own_cells = self._rows[at : at + ROWS_AT_ONCE], cells[at : at + ROWS_AT_ONCE]
            points = np.hstack([self._keys.take(rows, 0), self._features[rows]], dtype=np.float32)
            add_preassigned(index, points, own_cells, rows)
            sums += sparse.eye_array(len(sizes), format="csr")[own_cells].T @ points
        index.quantizer.add((sums / sizes[:, None]).astype(np.float32))
        return index

    def best(self, query: np.ndarray, count: int, bits: np.ndarray, share: float) -> np.ndarray:
        """Up to `count` rows whose bit is set. The smaller the `share` of those, the further it looks."""
        import faiss

        index, selector = self._index, faiss.IDSelectorBitmap(bits)
        scanned = max(SCANNED, 20 * count) / share**0.6
        depth = count if share == 1 else 3 * count
        first = int(scanned * index.nlist / index.ntotal) + 1
        # The first cells may hold too few: their items have drifted, or what passes is far from this taste.
        for probes in first, 4 * first, index.nlist:
            _, [rows] = index.search(
                query, depth, params=faiss.SearchParametersIVF(nprobe=probes, sel=selector)
            )
            if rows[-1] >= 0 or probes >= index.nlist:
                break
        return rows[:count]


@dataclass(frozen=True)
class IvfIndex:
    """Only picks the items to score. Copies share `settled`, and keep what has changed since beside it."""

    cells: np.ndarray  # int32 [items]: NO_CELL for an item that was added or changed before it was stored
    unindexed: np.ndarray  # rows of such items. They are always candidates, as are the `hot` rows
    settled: InvertedLists
    features: np.ndarray  # [items, features], as `settled` has them
    is_settled: np.ndarray  # a bit for each item
    drifted: InvertedLists | None = None  # of the items whose trend features have moved
    hot: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # rows whose trends have risen most

    @classmethod
    def of(cls, cells: np.ndarray, keys: Table, features: np.ndarray) -> Self:
        rows = np.flatnonzero(cells != NO_CELL)
        lists, bits = InvertedLists(rows, cells[rows], keys, features), _bits(cells != NO_CELL)
        return cls(cells, np.flatnonzero(cells == NO_CELL), lists, features[: len(cells)], bits)

    def with_unindexed(self, rows: np.ndarray) -> Self:
        return replace(self, unindexed=np.union1d(self.unindexed, rows))

    def cell_numbers(self, item_count: int) -> np.ndarray:
        """int32 [items], as they are stored."""
        cells = np.pad(self.cells, (0, item_count - len(self.cells)))
        cells[self.unindexed] = NO_CELL
        return cells

    def following(self, keys: Table, features: np.ndarray) -> Self:
        """For these trend features. The cost beyond comparing them is that of the items that have moved."""
        moves = features[: len(self.cells)] - self.features
        has_moved = (abs(moves).sum(1) > DRIFT) & (self.cells != NO_CELL)
        rows = np.flatnonzero(has_moved)
        rows = rows[np.argsort(-moves[rows].sum(1), kind="stable")]
        hot, rows = rows[:MOST_HOT], np.sort(rows[MOST_HOT:])
        drifted = InvertedLists(rows, self.cells[rows], keys, features) if len(rows) else None
        return replace(self, is_settled=_bits(~has_moved), drifted=drifted, hot=hot)

    def candidates(self, query: np.ndarray, count: int, allowed: np.ndarray | None) -> list[np.ndarray]:
        """Groups of rows that should hold the best `count` for a query [1, width]. Some may be BLANK."""
        size, share = len(self.is_settled), 1 if allowed is None else np.count_nonzero(allowed) / len(allowed)
        bits = np.full(size, 255, np.uint8) if allowed is None else _bits(allowed)[:size]
        found = [self.settled.best(query, count, bits & self.is_settled, share)]
        found += [self.drifted.best(query, count, bits, share)] if self.drifted else []
        return [*found, self.unindexed, self.hot]


def find_cells(points: np.ndarray, counts: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Each point's cell, by k-means on a sample that favours the rated items, which reach more lists.

    points [items, width]; counts [items] of ratings; queries [users, width] of typical users.
    """
    points = _score_space(points, queries)
    cells = min(max(len(points) // CELL_SIZE, FEWEST_CELLS), MOST_CELLS)
    weights = counts + counts.mean() / 4 + 1e-9
    sample = np.random.default_rng(0).choice(len(points), cells * SAMPLE_PER_CELL, p=weights / weights.sum())
    return kmeans.nearest(points, kmeans.fit_centres(points[sample], cells, ROUNDS))


def _score_space(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The points, placed so that distance is the typical difference in score."""
    _, sizes, directions = np.linalg.svd(queries / np.float32(len(queries) ** 0.5), full_matrices=False)
    weighing = directions.T * sizes
    sample = points[:: len(points) // 4_096 + 1] @ weighing
    widest = np.linalg.svd(sample - sample.mean(0), full_matrices=False)[2][:DIRECTIONS]
    placed = points @ (weighing @ widest.T)
    return placed - placed.mean(0)


def _bits(mask: np.ndarray) -> np.ndarray:
    return np.packbits(mask, bitorder="little")
