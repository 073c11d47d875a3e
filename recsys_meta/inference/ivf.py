"""A large catalogue cut into cells of items that any user scores about alike, so most can be skipped."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

CELL_SIZE = 400  # items, on average
MOST_CELLS = 4_096
DIRECTIONS = 32  # in which cells are told apart
SAMPLE_PER_CELL, ROUNDS = 32, 6  # of k-means
CAUTION = 3.0  # standard deviations added to a cell's reach
ROWS_AT_ONCE = 4_096


@dataclass(frozen=True)
class IvfIndex:
    """An inverted-file index over a ranking head's keys. It only picks the items to score."""

    members: np.ndarray  # int64 [items]: catalogue rows, cell by cell
    starts: np.ndarray  # int64 [cells + 1]
    centres: np.ndarray  # [cells, key width]
    scatter: np.ndarray  # [key width, key width]: the covariance of keys about their centres
    reach: np.ndarray  # [cells]: how far the best member scores above the centre, in units of `_spread`
    strays: np.ndarray  # int64: rows added or changed since, which are always candidates

    @classmethod
    def build(cls, keys: np.ndarray, counts: np.ndarray, queries: np.ndarray) -> Self:
        """keys [items, width]; counts [items] of ratings; queries [users, width] of typical users."""
        cell = _cluster(_score_space(keys, queries), counts)
        members = np.argsort(cell, kind="stable")
        starts = np.r_[np.unique(cell[members], return_index=True)[1], len(keys)]
        centres, excesses, scatter = [], [], np.zeros((keys.shape[1],) * 2)
        for rows in np.split(members, starts[1:-1]):
            centres.append(keys[rows].mean(0, float).astype(np.float32))
            excess = np.zeros(len(queries))
            for part in _parts(rows):
                offsets = keys[part] - centres[-1]
                scatter += offsets.T @ offsets / len(keys)
                excess = np.maximum(excess, (offsets @ queries.T).max(0))
            excesses.append(excess)
        reaches = np.array(excesses) / _spread(queries, scatter)
        reach = reaches.mean(1) + CAUTION * reaches.std(1)
        return cls(members, starts, np.array(centres), scatter, reach, np.empty(0, np.int64))

    def by_promise(self, query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells, and for each the score that its members are unlikely to pass; highest first."""
        ceilings = self.centres @ query + self.reach * _spread(query, self.scatter)
        order = np.argsort(-ceilings)
        return order, ceilings[order]

    def sizes(self, cells: np.ndarray) -> np.ndarray:
        return self.starts[cells + 1] - self.starts[cells]

    def rows(self, cells: np.ndarray) -> np.ndarray:
        sizes = self.sizes(cells)
        return self.members[
            np.arange(sizes.sum()) + np.repeat(self.starts[cells + 1] - sizes.cumsum(), sizes)
        ]


def _spread(queries: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """The standard deviation of each query's scores within cells."""
    return np.sqrt(abs((queries @ scatter * queries).sum(-1))) + 1e-9


def _score_space(keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The keys, placed so that distance is the typical difference in score."""
    _, sizes, directions = np.linalg.svd(
        queries / np.sqrt(len(queries), dtype=np.float32), full_matrices=False
    )
    weighing = directions.T * sizes
    sample = keys[:: len(keys) // ROWS_AT_ONCE + 1] @ weighing
    widest = np.linalg.svd(sample - sample.mean(0), full_matrices=False)[2][:DIRECTIONS]
    points = keys @ (weighing @ widest.T)
    return points - points.mean(0)


def _cluster(points: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each point's cell, by k-means on a sample that favours the rated items, which reach more lists."""
    random, cells = np.random.default_rng(0), min(len(points) // CELL_SIZE + 1, MOST_CELLS)
    weights = counts + counts.mean() / 4 + 1e-9
    sample = points[random.choice(len(points), cells * SAMPLE_PER_CELL, p=weights / weights.sum())]
    centres = np.unique(sample[:cells], axis=0)
    for _ in range(ROUNDS):
        cell, sums = _nearest(sample, centres), np.zeros_like(centres)
        np.add.at(sums, cell, sample)
        sizes = np.bincount(cell, minlength=len(centres)).astype(np.float32)
        centres = sums[sizes > 0] / sizes[sizes > 0, None]
    return _nearest(points, centres)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    halves = (centres**2).sum(1) / 2
    return np.concatenate([(part @ centres.T - halves).argmax(1) for part in _parts(points, 256)])


def _parts(array: np.ndarray, size: int = ROWS_AT_ONCE) -> Iterator[np.ndarray]:
    return (array[at : at + size] for at in range(0, len(array), size))
