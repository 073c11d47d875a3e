"""How soon what a user did says little of what they will do: that differs from dataset to dataset."""

import time
from typing import NamedTuple, Self

import numpy as np

from recsys_meta.data.user_index import UserIndex
from recsys_meta.inference.history.events import LONG_AGO
from recsys_meta.inference.history.reading import DAY
from recsys_meta.schema import TIMESTAMP

MEMORIES = DAY * np.array([224, 112, 56, 28, 14, 7])  # of equally good ones, the first is chosen
FORETOLD_SHARE = 0.2  # the latest events, which the earlier ones are to foretell
SAMPLED_USERS = 10_000


class Ageing(NamedTuple):
    as_of: float  # the time from which events age. Later ones count in full
    memory: float = MEMORIES[0]  # the seconds after which an event counts 1/e

    @classmethod
    def of(cls, index: UserIndex | None, until: float) -> Self:
        """Fitted to a sample of a dataset's users, and their events up to a moment."""
        until = min(until, time.time())
        if index is None or not len(index.spans):
            return cls(until)
        spans = index.spans[:SAMPLED_USERS]  # they are in the order of a hash
        records = index.records[np.concatenate([np.arange(start, stop) for start, stop in spans])]
        users = np.arange(len(spans)).repeat(spans[:, 1] - spans[:, 0])
        _, firsts = np.unique(users << 32 | records["item"], return_index=True)  # of each user and item
        firsts = firsts[records[TIMESTAMP][firsts] <= until]
        if not len(firsts):
            return cls(until)
        times = records[TIMESTAMP][firsts]
        return cls(times.max(), _best_memory(users[firsts], times))

    def weights(self, times: np.ndarray) -> np.ndarray:
        """A dataset's events without a time count in full."""
        ages = np.where(times == LONG_AGO, 0, self.as_of - times)
        return np.exp(-ages.clip(min=0) / self.memory)


def _best_memory(users: np.ndarray, times: np.ndarray) -> float:
    """The one under which users' earlier events correlate best with the number of their latest."""
    cut = np.quantile(times, 1 - FORETOLD_SHARE)
    is_earlier = times <= cut
    known, numbers = np.unique(users[is_earlier], return_inverse=True)
    latest = np.bincount(users[~is_earlier], minlength=users.max() + 1)[known]
    correlations = []
    for memory in MEMORIES:
        activity = np.bincount(numbers, Ageing(cut, memory).weights(times[is_earlier]))
        spread = activity.std() * latest.std()
        correlations.append(np.mean(activity * (latest - latest.mean())) / spread if spread else 0)
    return MEMORIES[np.argmax(correlations)]
