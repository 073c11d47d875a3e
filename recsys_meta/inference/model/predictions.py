"""From a method's raw output to the figures that users see."""

from typing import NamedTuple

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.episodes import is_liked
from recsys_meta.schema import Scale

INTERVAL = 0.1, 0.9


class Predictions(NamedTuple):
    """Each is [users, items]."""

    mean: np.ndarray
    median: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_like: np.ndarray


class RatingDistribution:
    """Reads `score`'s output: [users, items, levels] chances, or [users, items, 1] ratings.

    A rating is spread by `residuals`: evenly spaced quantiles of truth minus prediction.
    """

    def __init__(self, scale: Scale, residuals: tuple[float, ...]) -> None:
        self.levels = levels = np.array(scale.levels, float)
        self._liked = is_liked(levels, scale)
        self._residuals = np.array(residuals)
        self._borders = (levels[1:] + levels[:-1]) / 2
        self._like_border = np.r_[-np.inf, self._borders, np.inf][(~self._liked).sum()]
        low, high = np.quantile(residuals, INTERVAL)
        self._shifts = np.array([0, min(low, 0), max(high, 0)])[:, None, None]

    def rating(self, output: np.ndarray) -> np.ndarray:
        """The mean before it is clipped to the scale, which would tie the best items."""
        return output[..., 0].astype(float) if output.shape[-1] == 1 else output @ self.levels

    def figures(self, output: np.ndarray) -> np.ndarray:
        """[`Predictions`, users, items]"""
        if output.shape[-1] > 1:
            return _figures_of_chances(output, self.levels, self._liked)
        mean = self._clipped(self.rating(output))
        median, low, high = self.levels[self._borders.searchsorted(mean + self._shifts)]
        p_like = 1 - self._residuals.searchsorted(self._like_border - mean) / len(self._residuals)
        return np.stack(Predictions(mean, median, low, high, p_like))

    def chances(self, output: np.ndarray) -> np.ndarray:
        """[users, items, levels]"""
        if output.shape[-1] > 1:
            return output
        below = self._residuals.searchsorted(self._borders - self._clipped(self.rating(output))[..., None])
        return np.diff(below / len(self._residuals), prepend=0, append=1)

    def _clipped(self, ratings: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(ratings, self.levels[0]), self.levels[-1])


@compiled
def _figures_of_chances(chances: np.ndarray, levels: np.ndarray, is_liked: np.ndarray) -> np.ndarray:
    users, items, _ = chances.shape
    figures = np.empty((5, users, items))
    for user in range(users):
        for item in range(items):
            mean = p_like = so_far = 0.0  # the last is the chance of the levels so far
            median = low = high = 0  # places among the levels
            for level in range(len(levels)):
                if level:
                    low += so_far < INTERVAL[0]
                    median += so_far < 0.5
                    high += so_far < INTERVAL[1]
                chance = chances[user, item, level]
                so_far += chance
                mean += chance * levels[level]
                p_like += chance * is_liked[level]
            figures[0, user, item] = min(max(mean, levels[0]), levels[-1])
            figures[1, user, item] = levels[median]
            figures[2, user, item] = levels[low]
            figures[3, user, item] = levels[high]
            figures[4, user, item] = min(p_like, 1.0)
    return figures
