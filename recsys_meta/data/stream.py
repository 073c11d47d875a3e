"""Everyone's liked events, in the order of time."""

from typing import Any, NamedTuple, Self

import numpy as np

VISIT_GAP = 3_600  # seconds of silence that end a visit
LONG_VISIT = 20  # events: a visit of any length weighs less than this many


class Stream(NamedTuple):
    """Liked events by time. Each is [events]."""

    users: np.ndarray = np.empty(0, np.int64)
    items: np.ndarray = np.empty(0, np.int64)
    times: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, events: Any, chosen: np.ndarray | bool = True) -> Self:
        """The liked ones among the chosen, from any log with `users`, `items`, `times` and `liked`."""
        rows = np.flatnonzero(events.liked & chosen)
        rows = rows[np.argsort(events.times[rows], kind="stable")]
        return cls(events.users[rows], events.items[rows], events.times[rows])

    def select(self, events: slice | np.ndarray) -> "Stream":
        return Stream(self.users[events], self.items[events], self.times[events])

    def weights(self) -> np.ndarray:
        """Users count, not events: an item counts once for each, and less in a long visit."""
        _, user_numbers = np.unique(self.users, return_inverse=True)
        _, firsts = np.unique(user_numbers << 32 | self.items, return_index=True)  # of each user and item
        firsts = np.sort(firsts)
        firsts = firsts[np.argsort(self.users[firsts], kind="stable")]  # by user, then time
        visit = visits(self.users[firsts], self.times[firsts])
        others_in_visit = np.bincount(visit)[visit] - 1
        weights = np.zeros(len(self.users))
        weights[firsts] = 1 / (1 + others_in_visit / LONG_VISIT)
        return weights


def visits(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Numbers the visits of events that are ordered by user and time. Without times a user has one."""
    ends = (np.diff(users, prepend=users[:1]) != 0) | (np.diff(times, prepend=times[:1]) > VISIT_GAP)
    return ends.cumsum()
