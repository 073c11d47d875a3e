"""Averages over users, and how far they can be trusted. NaN marks a user who is skipped."""

from collections.abc import Mapping

import numpy as np

from recsys_meta.storage import Record

RESAMPLES = 2_000
INTERVAL_ENDS = 0.025, 0.975  # the quantiles that hold 95% between them


class Interval(Record):
    mean: float
    low: float
    high: float


def mean_of(values: np.ndarray) -> float | None:
    """
    >>> mean_of(np.array([1.0, np.nan, 2.0])), mean_of(np.array([np.nan]))
    (1.5, None)
    """
    present = values[np.isfinite(values)]
    return float(present.mean()) if len(present) else None


def means_of(scores: Mapping[str, np.ndarray]) -> dict[str, float | None]:
    return {name: mean_of(values) for name, values in scores.items()}


def bootstrap(series: np.ndarray) -> list[Interval | None]:
    """95% percentile intervals of the means of series [series, users], all over the same resampled users.

    A series of differences between two methods thus gets a paired interval. One user gives no interval.
    """
    users = series.shape[1]
    present = np.isfinite(series)
    values = np.where(present, series, 0)
    weights = present.astype(float)
    random = np.random.default_rng(0)
    totals, counts = np.zeros((2, len(series), RESAMPLES))
    for resample in range(RESAMPLES):
        times_drawn = np.bincount(random.integers(users, size=users), minlength=users).astype(float)
        totals[:, resample] = values @ times_drawn
        counts[:, resample] = weights @ times_drawn
    return [
        _interval(row[known], total[count > 0] / count[count > 0]) if known.sum() > 1 else None
        for row, known, total, count in zip(series, present, totals, counts, strict=True)
    ]


def _interval(values: np.ndarray, resampled_means: np.ndarray) -> Interval:
    low, high = np.quantile(resampled_means, INTERVAL_ENDS)
    return Interval(mean=values.mean(), low=low, high=high)
