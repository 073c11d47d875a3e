"""A large catalogue cut into cells of items that any user scores about alike, so most can be skipped.

Faiss finds the cells and scans them. It is imported only where a catalogue is large.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from recsys_meta.data.patched import Table

CELL_SIZE = 400  # items, on average
FEWEST_CELLS, MOST_CELLS = 100, 4_096  # for some items, however few: a centre says little of a mixed cell
DIRECTIONS = 32  # in which cells are told apart
SAMPLE_PER_CELL, ROUNDS = 32, 8  # of k-means
SCANNED = 12_000  # items, in the cells whose centres score highest
DRIFT = 0.2  # by which an item's trend features may move, in sum, before it is indexed again
MOST_HOT = 300
ROWS_AT_ONCE = 65_536
NO_CELL = -1


class Lists:
    """Faiss's inverted lists over some rows' points: their keys, followed by their trend features."""

    def __init__(self, rows: np.ndarray, cells: np.ndarray, keys: Table, features: np.ndarray) -> None:
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        width, sizes = keys.shape[1] + features.shape[1], np.bincount(cells)
        cells, sizes = ((sizes > 0).cumsum() - 1)[cells], sizes[sizes > 0]
        self._index = faiss.IndexIVFFlat(
            faiss.IndexFlatIP(width), width, len(sizes), faiss.METRIC_INNER_PRODUCT
        )
        self._index.is_trained, sums = True, np.zeros((len(sizes), width))
        for at in range(0, len(rows), ROWS_AT_ONCE):
            own, own_cells = rows[at : at + ROWS_AT_ONCE], cells[at : at + ROWS_AT_ONCE]
            points = np.hstack([keys.take(own, 0), features[own]], dtype=np.float32)
            add_preassigned(self._index, points, own_cells, own)
            sums += sparse.eye_array(len(sizes), format="csr")[own_cells].T @ points
        self._index.quantizer.add((sums / sizes[:, None]).astype(np.float32))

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
    settled: Lists
    features: np.ndarray  # [items, features], as `settled` has them
    is_settled: np.ndarray  # a bit for each item
    drifted: Lists | None = None  # of the items whose trend features have moved
    hot: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # rows whose trends have risen most

    @classmethod
    def of(cls, cells: np.ndarray, keys: Table, features: np.ndarray) -> Self:
        rows = np.flatnonzero(cells != NO_CELL)
        lists, bits = Lists(rows, cells[rows], keys, features), _bits(cells != NO_CELL)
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
        drifted = Lists(rows, self.cells[rows], keys, features) if len(rows) else None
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
    import faiss

    points, cells = (
        _score_space(points, queries),
        min(max(len(points) // CELL_SIZE, FEWEST_CELLS), MOST_CELLS),
    )
    weights = counts + counts.mean() / 4 + 1e-9
    sample = np.random.default_rng(0).choice(len(points), cells * SAMPLE_PER_CELL, p=weights / weights.sum())
    means = faiss.Kmeans(points.shape[1], cells, niter=ROUNDS, min_points_per_centroid=1)
    means.train(points[sample])
    return means.assign(points)[1].astype(np.int32)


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
