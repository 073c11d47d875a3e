"""The events that statistics are counted from, with ratings on a standard scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from recsys_meta.data.episodes import TrainingData

MOST_GRADES = 11  # finer scales are coarsened where ratings are inputs, though never where they are predicted
MOMENTS = 1_000
OFTEN = 0.02  # the share of repeats among events from which they are learned


@dataclass(frozen=True)
class Interactions:
    """The arrays are [events], ordered by user and then by time."""

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray  # ratings, standardised; without a scale 1, or -1 for a negative event
    liked: np.ndarray
    times: np.ndarray  # seconds; all 0 in a dataset without times
    first: np.ndarray  # bool: its user's first event of the item
    levels: np.ndarray  # [levels]: the scale, standardised
    shape: tuple[int, int]  # users, and items with the BLANK row
    centre: float
    unit: float
    has_ratings: bool

    @classmethod
    def of(cls, data: TrainingData) -> Self:
        log, centre, unit = data.log, 0.5, 0.5
        levels = np.array(data.scale.levels if data.scale else [0, 1], np.float32)
        if data.scale:
            centre = float(log.ratings.mean(dtype=float))
            unit = max(float(log.ratings.std(dtype=float)), float(np.ptp(levels)) / 10)
        return cls(
            users=log.users,
            items=log.items,
            scores=(log.ratings - centre) / unit,
            liked=log.liked,
            times=np.nan_to_num(log.times),
            first=is_first(log.users, log.items),
            levels=(levels - centre) / unit,
            shape=(data.user_count, data.item_count + 1),
            centre=centre,
            unit=unit,
            has_ratings=data.scale is not None,
        )

    def where(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        names = "users", "items", "scores", "liked", "times", "first"
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @cached_property
    def pairs(self) -> Self:
        """Each user's first event of each item, unless it is a negative one."""
        return self.where(self.first & (self.has_ratings | self.liked))

    @property
    def repeat_often(self) -> bool:
        return not self.has_ratings and bool(self.first.mean() < 1 - OFTEN)

    @cached_property
    def lateness(self) -> np.ndarray:
        """[events]: the share of all events that had happened by then: 1 is now."""
        sample = np.sort(self.times[:: len(self.times) // 100_000 + 1])
        moments = sample[np.arange(MOMENTS * bool(len(sample))) * len(sample) // MOMENTS]
        return (moments.searchsorted(self.times, "right") / MOMENTS).astype(np.float32)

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
        """[events]: how many its user had before it."""
        return np.arange(len(self.users)) - self.starts[self.users]

    def matrix(self, values: np.ndarray) -> sparse.coo_array:
        return sparse.coo_array((values.astype(np.float32), (self.users, self.items)), self.shape)

    def runs(self, length: int, weights: np.ndarray, shift: int = 0) -> sparse.csr_array:
        """[runs, items + 1]: histories cut into runs. Two items say less of each other in a long one."""
        places = self.places
        run = ((places == 0) | ((places + shift) % length == 0)).cumsum() - 1
        sizes = np.bincount(run, minlength=1)
        values = ((sizes[run] + 5.0) ** -0.25 * weights).astype(np.float32)
        return sparse.csr_array((values, (run, self.items)), (len(sizes), self.shape[1]))


def is_first(users: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """bool [events]: no earlier event of the user has this key."""
    first = np.zeros(len(users), bool)
    first[np.unique(users.astype(np.int64) << 36 | keys, return_index=True)[1]] = True
    return first


def nearest(levels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The place of each score's nearest level."""
    return ((levels[1:] + levels[:-1]) / 2).searchsorted(scores)
