"""What users did, in order: the one form in which training, evaluation and serving hand it to a method."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK, Array

NEW_USER = 0
EVENTS_AT_ONCE = 8_192  # of all users in one adaptation
PADDING = {"items": BLANK, "ratings": 0, "mask": 0}  # by name, the columns that have an entry for each event


class History(NamedTuple, Generic[Array]):
    """The events of one or more users, oldest first, padded to a common length of at least one."""

    items: Array  # int64 [users, events]: catalogue rows
    ratings: Array  # float32 [users, events]: on the dataset's scale; 1 for purchases or clicks
    mask: Array  # float32 [users, events]: 1 for an event, 0 for padding
    profile: Array  # int64 [users, slots]: from the user vocabulary
    user: Array  # int64 [users]: NEW_USER, or 1 + the dataset's row of a user who may be recognised

    @staticmethod
    def of(items: Any, ratings: Any, profile: Any, user: Any = None) -> "History":
        """From arrays or tensors in which BLANK items are padding. By default all users are new."""
        real = items != BLANK
        mask = real.astype(np.float32) if isinstance(real, np.ndarray) else real.float()
        return History(items, ratings, mask, profile, 0 * items[:, 0] if user is None else user)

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


def stack(histories: Sequence[History]) -> History:
    """Histories of one user each, as one."""
    if len(histories) == 1:
        return histories[0]
    widths = [history.items.size for history in histories]
    if min(widths) == max(widths):
        return History(*map(np.concatenate, zip(*histories, strict=True)))
    filled = np.arange(max(widths)) < np.array(widths)[:, None]

    def joined(name: str, parts: Sequence[np.ndarray]) -> np.ndarray:
        if name not in PADDING:
            return np.concatenate(parts)
        column = np.full(filled.shape, PADDING[name], parts[0].dtype)
        column[filled] = np.concatenate(parts, 1)[0]
        return column

    return History(*map(joined, History._fields, zip(*histories, strict=True)))


def followed_by(history: History, items: np.ndarray, rating: float) -> History:
    """One user once for each of the items, with this rating of it added."""
    same = history.select(np.zeros(len(items), int))
    added = History.of(items[:, None], np.full((len(items), 1), rating, np.float32), same.profile)
    return same._replace(**{name: np.c_[getattr(same, name), getattr(added, name)] for name in PADDING})
