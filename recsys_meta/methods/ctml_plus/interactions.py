"""The events that statistics are counted from, with ratings on a standard scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from recsys_meta.data.episodes import TrainingData

MOST_GRADES = 11  # a finer scale is coarsened where ratings are inputs, though never where they are predicted
MOST_UNITS = 10  # the scale spans at most this many standard units, even if all ratings are alike
LATENESS_STEPS = 1_000  # `lateness` is rounded to this many quantiles
SAMPLE_SIZE = 100_000  # events that are enough to estimate a quantile
LEAST_REPEAT_SHARE = 0.02  # of the events: with fewer repeats, the model does not try to learn them
FEWEST_LOOKS = 500  # with fewer, it does not trust what it learns of looks
LEAST_LOOK_SHARE = 0.05  # nor if they are a smaller share of the events
# In `runs`, an event weighs (its run's length + RUN_DAMPING) ** RUN_POWER.
RUN_DAMPING = 5.0
RUN_POWER = -0.25
KEY_BITS = 36  # `is_first` packs a user and a key into one 64-bit number


@dataclass(frozen=True)
class Interactions:
    """The first seven are [events], ordered by user and then by time."""

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray  # ratings, standardised; without a scale 1, or -1 for a negative event
    liked: np.ndarray
    looked: np.ndarray  # bool: it only shows interest
    times: np.ndarray  # seconds; all 0 in a dataset without times
    first: np.ndarray  # bool: it is its user's first event of the item
    levels: np.ndarray  # [levels]: the scale, standardised
    user_count: int
    item_rows: int  # the items and the BLANK row
    centre: float  # a score is (rating - centre) / unit
    unit: float
    has_ratings: bool

    @classmethod
    def of(cls, data: TrainingData) -> Self:
        log = data.log
        if data.scale:
            levels = np.array(data.scale.levels, np.float32)
            centre = float(log.ratings.mean(dtype=float))
            unit = max(float(log.ratings.std(dtype=float)), float(np.ptp(levels)) / MOST_UNITS)
        else:
            levels = np.array([0, 1], np.float32)
            centre = unit = 0.5  # which takes those levels to -1 and 1
        return cls(
            users=log.users,
            items=log.items,
            scores=(log.ratings - centre) / unit,
            liked=log.liked,
            looked=log.looked,
            times=np.nan_to_num(log.times),
            first=is_first(log.users, log.items),
            levels=(levels - centre) / unit,
            user_count=data.user_count,
            item_rows=data.item_count + 1,
            centre=centre,
            unit=unit,
            has_ratings=data.scale is not None,
        )

    def where(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        names = "users", "items", "scores", "liked", "looked", "times", "first"
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @property
    def taken(self) -> np.ndarray:
        """bool [events]: any rating, and without a scale any event that is not negative."""
        return self.has_ratings | self.liked

    @cached_property
    def pairs(self) -> Self:
        """One event for each user and item: the first, unless that is a negative one."""
        return self.where(self.first & self.taken)

    @property
    def has_repeats(self) -> bool:
        """Whether users take items again often enough to learn from."""
        return not self.has_ratings and bool(self.first.mean() < 1 - LEAST_REPEAT_SHARE)

    def has_looks_after(self, cut: float) -> bool:
        """Whether enough of the later events only show interest, to learn what follows from those."""
        looked = self.looked[self.times > cut]
        return bool(looked.sum() >= max(FEWEST_LOOKS, LEAST_LOOK_SHARE * len(looked)))

    @cached_property
    def lateness(self) -> np.ndarray:
        """[events]: the share of all events that had happened by then, so the newest has 1."""
        sample = np.sort(even_sample(self.times))
        steps = LATENESS_STEPS if len(sample) else 0
        quantiles = sample[np.arange(steps) * len(sample) // LATENESS_STEPS]
        return (quantiles.searchsorted(self.times, "right") / LATENESS_STEPS).astype(np.float32)

    def recency(self, fading: float = 1) -> np.ndarray:
        """[events]: a weight that is 1 for the newest event, and exp(-fading) for the oldest."""
        return np.exp(fading * (self.lateness - 1))

    @property
    def grades(self) -> np.ndarray:
        """The levels as the network's inputs know them."""
        if len(self.levels) <= MOST_GRADES:
            return self.levels
        return np.linspace(self.levels[0], self.levels[-1], MOST_GRADES, dtype=np.float32)

    @cached_property
    def user_counts(self) -> np.ndarray:
        """[users]: how many events each has."""
        return np.bincount(self.users, minlength=self.user_count)

    @cached_property
    def item_counts(self) -> np.ndarray:
        """[items + 1]: how many events each has."""
        return np.bincount(self.items, minlength=self.item_rows)

    @cached_property
    def starts(self) -> np.ndarray:
        """[users]: where each history begins."""
        return self.user_counts.cumsum() - self.user_counts

    @property
    def places(self) -> np.ndarray:
        """[events]: how many events its user had before it."""
        return np.arange(len(self.users)) - self.starts[self.users]

    def matrix(self, values: np.ndarray) -> sparse.coo_array:
        """[users, items + 1], from values [events]."""
        shape = self.user_count, self.item_rows
        return sparse.coo_array((values.astype(np.float32), (self.users, self.items)), shape)

    def runs(self, length: int, weights: np.ndarray) -> sparse.csr_array:
        """[runs, items + 1]: the histories, cut into runs of at most `length` events.

        An event weighs less in a long run, since two items there say less about each other.
        """
        run = (self.places % length == 0).cumsum() - 1
        sizes = np.bincount(run, minlength=1)
        values = ((sizes[run] + RUN_DAMPING) ** RUN_POWER * weights).astype(np.float32)
        return sparse.csr_array((values, (run, self.items)), (len(sizes), self.item_rows))


def is_first(users: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """bool [events]: no earlier event of the user has this key."""
    _, firsts = np.unique(users.astype(np.int64) << KEY_BITS | keys, return_index=True)
    first = np.zeros(len(users), bool)
    first[firsts] = True
    return first


def nearest(levels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The place of each score's nearest level."""
    midpoints = (levels[1:] + levels[:-1]) / 2
    return midpoints.searchsorted(scores)


def even_sample(values: np.ndarray) -> np.ndarray:
    """At most SAMPLE_SIZE of the values, at even steps."""
    return values[:: len(values) // SAMPLE_SIZE + 1]
