"""Everyone's liked events, in the order of time."""

from typing import Any, NamedTuple, Self

import numpy as np

VISIT_GAP = 3_600  # seconds of silence that end a visit
LONG_VISIT = 20  # events: a visit of any length weighs less than this many
LOOK_WORTH = 0.2  # of an event that only shows interest, beside one that takes the item


class Stream(NamedTuple):
    """Liked events by time. Each is [events]."""

    users: np.ndarray = np.empty(0, np.int64)
    items: np.ndarray = np.empty(0, np.int64)
    times: np.ndarray = np.empty(0)
    looked: np.ndarray = np.empty(0, bool)  # the event only shows interest

    @classmethod
    def of(cls, events: Any, chosen: np.ndarray | bool = True) -> Self:
        """The liked ones among the chosen, from any log with `liked` and this class's columns."""
        rows = np.flatnonzero(events.liked & chosen)
        rows = rows[np.argsort(events.times[rows], kind="stable")]
        return cls(events.users[rows], events.items[rows], events.times[rows], events.looked[rows])

    def select(self, events: slice | np.ndarray) -> "Stream":
        return Stream(*(column[events] for column in self))

    def joined(self, others: "Stream") -> "Stream":
        both = Stream(*map(np.concatenate, zip(self, others, strict=True)))
        return both.select(np.argsort(both.times, kind="stable"))

    def weights(self) -> np.ndarray:
        """Users count, not events: an item counts once for each, and less in a long visit.

        A look counts for a part of that, and taking the item afterwards for the rest.
        """
        _, user_numbers = np.unique(self.users, return_inverse=True)
        pairs = user_numbers << 32 | self.items
        shares = np.zeros(len(pairs))
        shares[_firsts(pairs)] = LOOK_WORTH
        takings = np.flatnonzero(~self.looked)
        shares[takings[_firsts(pairs[takings])]] += 1 - LOOK_WORTH

        counted = np.flatnonzero(shares)
        counted = counted[np.argsort(self.users[counted], kind="stable")]  # by user, then time
        visit = visits(self.users[counted], self.times[counted])
        others_in_visit = np.bincount(visit, shares[counted])[visit] - shares[counted]
        shares[counted] /= 1 + others_in_visit / LONG_VISIT
        return shares


def renamed(users: np.ndarray, visitors: np.ndarray, customers: np.ndarray) -> np.ndarray:
    """The users, with each of these visitors replaced by the customer in the same place."""
    merged = np.isin(users, visitors)
    order, users = np.argsort(visitors), users.copy()
    users[merged] = customers[order[np.searchsorted(visitors, users[merged], sorter=order)]]
    return users


def worth(looked: np.ndarray) -> np.ndarray:
    """Of liked events, by whether each only shows interest."""
    return np.where(looked, LOOK_WORTH, 1.0)


def _firsts(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_index=True)[1]


def visits(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Numbers the visits of events that are ordered by user and time. Without times a user has one."""
    ends = (np.diff(users, prepend=users[:1]) != 0) | (np.diff(times, prepend=times[:1]) > VISIT_GAP)
    return ends.cumsum()
