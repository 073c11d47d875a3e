"""From a method's raw output to the figures that users see."""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.episodes import is_liked
from recsys_meta.schema import Scale

INTERVAL = 0.1, 0.9
SHARES = 0.5, *INTERVAL  # of the median, low and high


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
        self.levels = levels = np.array(scale.levels)
        self._liked = is_liked(levels, scale)
        self._residuals = np.array(residuals)
        self._borders = (levels[1:] + levels[:-1]) / 2
        self._like_border = np.r_[-np.inf, self._borders, np.inf][(~self._liked).sum()]
        low, high = np.quantile(residuals, INTERVAL)
        self._shifts = np.array([0, min(low, 0), max(high, 0)])[:, None, None]
        self._shares = np.array(SHARES)[:, None, None]
        self._ends = np.array([[levels[0]], [0]]), np.array([[levels[-1]], [1]])
        # Rows that sum chances into the mean, p_like, and the chance of each level or less.
        self._sums = np.vstack([levels, self._liked, np.tri(len(levels))])

    def rating(self, output: np.ndarray) -> np.ndarray:
        """The mean before it is clipped to the scale, which would tie the best items."""
        return output[..., 0].astype(float) if output.shape[-1] == 1 else output @ self.levels

    def figures(self, output: np.ndarray) -> Predictions:
        if output.shape[-1] == 1:
            mean = self._clipped(self.rating(output))
            median, low, high = self.levels[self._borders.searchsorted(mean + self._shifts)]
            p_like = 1 - self._residuals.searchsorted(self._like_border - mean) / len(self._residuals)
            return Predictions(mean, median, low, high, p_like)
        sums = self._sums.dot(output.reshape(-1, len(self.levels)).T)
        figures = np.empty((5, sums.shape[1]))
        np.minimum(np.maximum(sums[:2], self._ends[0]), self._ends[1], out=figures[::4])
        self.levels.take((sums[2:-1] < self._shares).sum(1), out=figures[1:4], mode="clip")
        return Predictions(*figures.reshape(5, *output.shape[:2]))

    def chances(self, output: np.ndarray) -> np.ndarray:
        """[users, items, levels]"""
        if output.shape[-1] > 1:
            return output
        below = self._residuals.searchsorted(self._borders - self._clipped(self.rating(output))[..., None])
        return np.diff(below / len(self._residuals), prepend=0, append=1)

    def _clipped(self, ratings: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(ratings, self.levels[0]), self.levels[-1])
