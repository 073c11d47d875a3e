"""From a method's raw output to the figures that users see."""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.episodes import is_liked
from recsys_meta.data.schema import Scale

INTERVAL = 0.1, 0.9


class Predictions(NamedTuple):
    """Each is [users, items]."""

    mean: np.ndarray
    median: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_like: np.ndarray


def from_distribution(chances: np.ndarray, scale: Scale) -> Predictions:
    """chances [users, items, levels]"""
    levels = np.array(scale.levels)
    below = chances.cumsum(-1)[..., :-1]
    low, median, high = (levels[(below < share).sum(-1)] for share in (INTERVAL[0], 0.5, INTERVAL[1]))
    mean = (chances @ levels).clip(scale.low, scale.high)
    return Predictions(mean, median, low, high, (chances @ is_liked(levels, scale)).clip(0, 1))


def from_point(ratings: np.ndarray, scale: Scale, residuals: np.ndarray) -> Predictions:
    """ratings [users, items], spread by `residuals`: evenly spaced quantiles of truth minus prediction."""
    levels = np.array(scale.levels)
    borders = (levels[1:] + levels[:-1]) / 2
    mean = ratings.astype(float).clip(scale.low, scale.high)
    shifts = 0, *np.quantile(residuals, INTERVAL)
    median, low, high = (levels[borders.searchsorted(mean + shift)] for shift in shifts)
    like_border = np.r_[-np.inf, borders, np.inf][(~is_liked(levels, scale)).sum()]
    p_like = 1 - residuals.searchsorted(like_border - mean) / len(residuals)
    return Predictions(mean, median, np.minimum(low, median), np.maximum(high, median), p_like)
