"""A large catalogue cut into cells of items that any user scores about alike, so most can be skipped."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

CELL_SIZE = 400  # items, on average
MOST_CELLS = 4_096
DIRECTIONS = 32  # in which cells are told apart
SAMPLE_PER_CELL, ROUNDS = 32, 6  # of k-means
CAUTION = 3.0  # standard deviations added to a cell's reach
ROWS_AT_ONCE = 4_096
MOST_HOT = 500


@dataclass(frozen=True)
class IvfIndex:
    """An inverted-file index over a ranking head's keys. It only picks the items to score.

    Trends change with every event, so each cell only notes the range of its members' trend features.
    """

    members: np.ndarray  # int64 [items]: catalogue rows, cell by cell
    starts: np.ndarray  # int64 [cells + 1]
    centres: np.ndarray  # [cells, key width]
    scatter: np.ndarray  # [key width, key width]: the covariance of keys about their centres
    reach: np.ndarray  # [cells]: how far the best member scores above the centre, in units of `_spread`
    strays: np.ndarray  # int64: rows added or changed since, which are always candidates
    # [2, cells, features]: the lowest and highest trend features in each cell, but for the `hot` rows
    trend_ranges: np.ndarray = field(default_factory=lambda: np.zeros((2, 1, 0), np.float32))
    hot: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # always candidates

    @classmethod
    def build(cls, keys: np.ndarray, features: np.ndarray, counts: np.ndarray, queries: np.ndarray) -> Self:
        """keys and trend features [items, any]; counts [items] of ratings; the queries of typical users."""
        cell = _cluster(_score_space(np.hstack([keys, features]), queries), counts)
        queries = queries[:, : keys.shape[1]]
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

    def joined(self, other: Self, queries: np.ndarray) -> Self:
        """With the cells of an index over this one's strays, which leave their old cells."""
        queries, stays = queries[:, : len(self.scatter)], ~np.isin(self.members, self.strays)
        sizes = np.r_[np.add.reduceat(stays, self.starts[:-1], dtype=int), np.diff(other.starts)]
        units = (_spread(queries, other.scatter) / _spread(queries, self.scatter)).mean()
        return type(self)(
            members=np.r_[self.members[stays], self.strays[other.members]],
            starts=np.r_[0, sizes[sizes > 0].cumsum()],
            centres=np.vstack([self.centres, other.centres])[sizes > 0],
            scatter=self.scatter,
            reach=np.r_[self.reach, other.reach * units][sizes > 0],
            strays=other.strays,
        )

    def following(self, features: np.ndarray) -> Self:
        """For these trend features [items, features]. The items furthest above their cell's mean are hot."""
        columns, firsts, sizes = features.T.take(self.members, 1), self.starts[:-1], np.diff(self.starts)
        totals = columns.sum(0)
        leads = totals - (np.add.reduceat(totals, firsts) / sizes).astype(np.float32).repeat(sizes)
        hot = np.flatnonzero(leads > np.sort(leads)[-min(MOST_HOT, len(leads))])
        lows = np.minimum.reduceat(columns, firsts, 1).T
        columns[:, hot] = columns.min(1, keepdims=True)
        ranges = np.array([lows, np.maximum(lows, np.maximum.reduceat(columns, firsts, 1).T)])
        return replace(self, trend_ranges=ranges, hot=self.members[hot])

    def by_promise(self, query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells, and for each the score that its members are unlikely to pass; highest first."""
        query, weights = query[: len(self.scatter)], query[len(self.scatter) :]
        ceilings = self.centres @ query + self.reach * _spread(query, self.scatter)
        ceilings += self.trend_ranges[0] @ weights.clip(max=0) + self.trend_ranges[1] @ weights.clip(0)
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
