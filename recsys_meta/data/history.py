"""What users did, in order: the one form in which training, evaluation and serving hand it to a method."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Generic, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK, Array
from recsys_meta.schema import PLAIN

NEW_USER = 0
EVENTS_AT_ONCE = 8_192  # of all users in one adaptation
# By name, the columns that have an entry for each event.
PADDING = {
    "items": BLANK,
    "ratings": 0,
    "mask": 0,
    "times": np.nan,
    "kinds": PLAIN,
    "amounts": np.nan,
    "looked": 0,
}


class History(NamedTuple, Generic[Array]):
    """The events of one or more users, padded to a common length of at least one.

    A user's events either all have times, and are then oldest first, or have none.
    """

    items: Array  # int64 [users, events]: catalogue rows
    ratings: Array  # float32 [users, events]: on the dataset's scale; else 1, or 0 for a negative event
    mask: Array  # float32 [users, events]: 1 for an event, 0 for padding
    times: Array  # float64 [users, events]: seconds since 1970, or NaN
    kinds: Array  # int64 [users, events]: codes of `Manifest.kinds`
    amounts: Array  # float32 [users, events], or NaN
    looked: Array  # float32 [users, events]: 1 if the event only shows interest, as a view in a shop does
    profile: Array  # int64 [users, slots]: from the user vocabulary
    user: Array  # int64 [users]: NEW_USER, or 1 + the dataset's row of a user who may be recognised
    now: Array  # float64 [users]: the moment asked about; infinite for lasting taste, whenever that is
    repeats: Array  # float32 [users]: 1 if the list may hold the user's own items

    @staticmethod
    def of(items: Any, ratings: Any, profile: Any, user: Any = None, **known: Any) -> "History":
        """From arrays or tensors in which BLANK items are padding. `known` are any of the other columns."""
        real, unknown = items != BLANK, _unknown(*items.shape)
        if user is not None:
            known["user"] = user
        if isinstance(real, np.ndarray):
            return History(items, ratings, real.astype(np.float32), profile=profile, **unknown | known)
        like = {"int64": items, "float32": ratings, "float64": ratings.double()}
        tensors = {name: like[column.dtype.name].new_tensor(column) for name, column in unknown.items()}
        return History(items, ratings, real.float(), profile=profile, **tensors | known)

    def select(self: "History[Any]", users: Any) -> "History":
        return History(*(column[users] for column in self))

    def take(self: "History[Any]", places: np.ndarray) -> "History":
        """The events at these places [users or 1, events], where BLANK gives padding."""
        taken = {name: np.take_along_axis(getattr(self, name), places, 1) for name in PADDING}
        return self._replace(**{name: np.where(places < 0, PADDING[name], taken[name]) for name in taken})

    def in_batches(self: "History[Any]") -> Iterator["History"]:
        users, events = self.items.shape
        size = max(1, EVENTS_AT_ONCE // events)
        return (self.select(slice(at, at + size)) for at in range(0, users, size))


@lru_cache(64)
def _unknown(users: int, events: int) -> dict[str, np.ndarray]:
    """Shared between histories, which never change."""
    return {
        "times": np.full((users, events), np.nan),
        "kinds": np.full((users, events), PLAIN),
        "amounts": np.full((users, events), np.nan, np.float32),
        "looked": np.zeros((users, events), np.float32),
        "user": np.full(users, NEW_USER),
        "now": np.full(users, np.inf),
        "repeats": np.zeros(users, np.float32),
    }


def followed_by(history: History, items: np.ndarray, rating: float) -> History:
    """One user once for each of the items, with this rating of it added."""
    same = history.select(np.zeros(len(items), int))
    times = np.where(np.isnan(same.times[:, :1]), np.nan, same.now[:, None])
    added = History.of(items[:, None], np.full(times.shape, rating, np.float32), same.profile, times=times)
    return same._replace(**{name: np.c_[getattr(same, name), getattr(added, name)] for name in PADDING})


def last_of_each(items: np.ndarray) -> np.ndarray:
    """The place of each distinct item's last entry, in the order of the items."""
    return len(items) - 1 - np.unique(items[::-1], return_index=True)[1]
