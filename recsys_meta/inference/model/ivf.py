"""A large catalogue cut into cells of items that any user scores about alike, so most can be skipped.

Faiss scans the cells. It is imported only where a catalogue is large, and never by training.
"""

import sys
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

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
DRIFTED_EFFORT = 0.5  # the most of `SCANNED` that goes to such items
MOST_HOT = 300
PART_RATIO = 8  # each part of an index has at least so many times the items of the next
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
        self.rows, self._cells, self._keys, self._features = rows, cells, keys, features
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
            rows, own_cells = self.rows[at : at + ROWS_AT_ONCE], cells[at : at + ROWS_AT_ONCE]
            points = np.hstack([self._keys.take(rows, 0), self._features[rows]], dtype=np.float32)
            add_preassigned(index, points, own_cells, rows)
            sums += sparse.eye_array(len(sizes), format="csr")[own_cells].T @ points
        index.quantizer.add((sums / sizes[:, None]).astype(np.float32))
        return index

    def best(
        self, query: np.ndarray, count: int, bits: np.ndarray, share: float, effort: float
    ) -> np.ndarray:
        """Up to `count` rows whose bit is set. The smaller the `share` of those, the further it looks."""
        import faiss

        index, selector = self._index, faiss.IDSelectorBitmap(bits)
        scanned = effort * max(SCANNED, 20 * count) / share**0.6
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


class Part(NamedTuple):
    """The items of some cells."""

    first_cell: int  # its cells go up to the next part's first
    lists: InvertedLists
    is_member: np.ndarray  # a bit for each item. One that has gone to a later part is still in the `lists`


@dataclass(frozen=True)
class IvfIndex:
    """Only picks the items to score. Copies share the `parts`, and keep what has changed beside them."""

    cells: np.ndarray  # int32 [items]: NO_CELL for an item that was added or changed before it was stored
    unindexed: np.ndarray  # rows of such items. They are always candidates, as are the `hot` rows
    parts: tuple[Part, ...]  # each far smaller than the one before
    features: np.ndarray  # [items, features], as the `parts` have them
    is_settled: np.ndarray  # a bit for each item
    drifted: InvertedLists | None = None  # of the items whose trend features have moved
    hot: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # rows whose trends have risen most
    queries: np.ndarray | None = None  # of typical users, once they have been needed to find cells

    @classmethod
    def of(cls, cells: np.ndarray, keys: Table, features: np.ndarray) -> Self:
        parts = (_part(0, cells, keys, features),)
        return cls(cells, np.flatnonzero(cells == NO_CELL), parts, features[: len(cells)], parts[0].is_member)

    def with_cells(self, cells: np.ndarray, keys: Table, features: np.ndarray) -> Self:
        """For the `cell_numbers`, in which the unindexed items now have cells that follow all others.

        Those make a new part. It takes in the parts that are not far larger, so no item is listed often.
        """
        first_cell, older = int(cells[self.unindexed].min()), list(self.parts)
        while older and len(older[-1].lists.rows) < PART_RATIO * np.count_nonzero(cells >= first_cell):
            first_cell = older.pop().first_cell
        newest, size = _part(first_cell, cells, keys, features), len(self.is_settled)
        parts = [
            part._replace(is_member=part.is_member & ~newest.is_member[: len(part.is_member)])
            for part in older
        ]
        listed = np.pad(self.features, [(0, len(cells) - len(self.cells)), (0, 0)])
        listed[newest.lists.rows] = features[newest.lists.rows]
        return replace(
            self,
            cells=cells,
            unindexed=np.empty(0, int),
            parts=(*parts, newest),
            features=listed,
            is_settled=np.pad(self.is_settled, (0, len(newest.is_member) - size)) | newest.is_member,
        )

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
        settled = bits & self.is_settled
        # The drifted items take their part of the effort, so that lists do not slow down as trends move.
        for_drifted = min(len(self.drifted.rows) / SCANNED, DRIFTED_EFFORT) if self.drifted else 0
        found = [
            lists.best(query, count, settled[: len(is_member)] & is_member, share, 1 - for_drifted)
            for _, lists, is_member in self.parts
        ]
        found += [self.drifted.best(query, count, bits, share, DRIFTED_EFFORT)] if self.drifted else []
        return [*found, self.unindexed, self.hot]


def _part(first_cell: int, cells: np.ndarray, keys: Table, features: np.ndarray) -> Part:
    is_member = cells >= first_cell
    rows = np.flatnonzero(is_member)
    return Part(first_cell, InvertedLists(rows, cells[rows], keys, features), _bits(is_member))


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
