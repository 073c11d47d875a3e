"""The ratings that statistics are counted from, on a standard scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from recsys_meta.data.episodes import TrainingData

MOST_GRADES = 11  # finer scales are coarsened where ratings are inputs, though never where they are predicted
MOMENTS = 1_000


@dataclass(frozen=True)
class Interactions:
    """The arrays are [ratings], ordered by user and then by time."""

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray  # ratings, standardised
    liked: np.ndarray
    lateness: np.ndarray  # the share of all ratings that were given by then: 1 is now
    levels: np.ndarray  # [levels]: the scale, standardised
    shape: tuple[int, int]  # users, and items with the BLANK row
    centre: float
    unit: float

    @classmethod
    def of(cls, data: TrainingData) -> Self:
        levels = np.array(data.scale.levels if data.scale else [1], np.float32)
        centre = float(data.ratings.mean(dtype=float))
        unit = max(float(data.ratings.std(dtype=float)), float(np.ptp(levels)) / 10) or 1.0
        times = data.times.astype(np.int64)  # without timestamps all are equal, and so all are now
        moments = np.quantile(times, np.arange(MOMENTS) / MOMENTS, method="lower")
        return cls(
            users=data.users,
            items=data.items,
            scores=(data.ratings - centre) / unit,
            liked=data.liked,
            lateness=(moments.searchsorted(times, "right") / MOMENTS).astype(np.float32),
            levels=(levels - centre) / unit,
            shape=(data.user_count, data.item_count + 1),
            centre=centre,
            unit=unit,
        )

    def without(self, users: np.ndarray) -> Self:
        kept = np.isin(self.users, users, invert=True)
        names = "users", "items", "scores", "liked", "lateness"
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @property
    def grades(self) -> np.ndarray:
        if len(self.levels) <= MOST_GRADES:
            return self.levels
        return np.linspace(self.levels[0], self.levels[-1], MOST_GRADES, dtype=np.float32)

    @cached_property
    def user_counts(self) -> np.ndarray:
        return np.bincount(self.users, minlength=self.shape[0])

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.items, minlength=self.shape[1])

    @cached_property
    def starts(self) -> np.ndarray:
        """[users]: where each history begins."""
        return self.user_counts.cumsum() - self.user_counts

    @property
    def places(self) -> np.ndarray:
        """[ratings]: how many its user gave before it."""
        return np.arange(len(self.users)) - self.starts[self.users]

    def matrix(self, values: np.ndarray) -> sparse.coo_array:
        return sparse.coo_array((values.astype(np.float32), (self.users, self.items)), self.shape)


def nearest(levels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The place of each score's nearest level."""
    return ((levels[1:] + levels[:-1]) / 2).searchsorted(scores)
