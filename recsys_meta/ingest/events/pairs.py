"""Which event speaks for a user and an item, where there are several.

It is the verdict of `inference.history.reading`, for a whole log at once and without compiled code.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_meta.roles import RoleName
from recsys_meta.schema import AMOUNT, EVENT, PLAIN, RATING, EventKind


class Events(NamedTuple):
    """In order of time. Each is [events]."""

    items: np.ndarray
    ratings: np.ndarray
    codes: np.ndarray  # of their kinds
    amounts: np.ndarray  # NaN where unknown

    @classmethod
    def of(cls, table: pa.Table | pa.RecordBatch) -> "Events":
        def column(name: str, absent: float) -> np.ndarray:
            if name in table.column_names:
                return table[name].to_numpy()
            return np.broadcast_to(absent, len(table))

        items, ratings = table["item"].to_numpy(), table[RATING].to_numpy()
        return cls(items, ratings, column(EVENT, PLAIN), column(AMOUNT, np.nan))

    def take(self, rows: np.ndarray) -> "Events":
        return Events(*(column[rows] for column in self))


def by_pair(owners: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with each pair's side by side and still in order, and which of those is its pair's last."""
    pairs = owners.astype(np.int64) << 32 | items
    order = np.argsort(pairs, kind="stable")
    return order, np.diff(pairs[order], append=-1) != 0


def standing(owners: np.ndarray, events: Events, kinds: Sequence[EventKind], rated: bool) -> np.ndarray:
    """bool [events]: at most one of each pair.

    On a scale it is the last rating, and a return only where there is none. Otherwise it is the first like,
    unless the user has returned all that they took, or has rejected the item and not taken it again.
    """
    order, is_last = by_pair(owners, events.items)
    pairs = is_last.cumsum() - is_last  # numbered from 0, for each of `order`
    stands = np.zeros(len(order), bool)
    if rated:
        is_negative = (_has_role(events.codes, kinds, "negative") | (events.amounts < 0))[order]
        has_stars = np.bincount(pairs[~is_negative], minlength=len(pairs)) > 0
        may_speak = np.flatnonzero(~is_negative | ~has_stars[pairs])
        stands[order[may_speak[np.diff(pairs[may_speak], append=-1) != 0]]] = True
        return stands
    is_liked = events.ratings[order] > 0
    is_disputed = np.isin(pairs, pairs[~is_liked], kind="table")
    rejected = _rejected(pairs[is_disputed], events.take(order[is_disputed]), kinds)
    likes = np.flatnonzero(is_liked & ~np.isin(pairs, rejected, kind="table"))
    stands[order[likes[np.diff(pairs[likes], prepend=-1) != 0]]] = True
    return stands


def _rejected(pairs: np.ndarray, events: Events, kinds: Sequence[EventKind]) -> np.ndarray:
    """Of ascending pairs, those that end with a negative event which leaves the user nothing of the item."""
    counts = (events.ratings <= 0) | ~_has_role(events.codes, kinds, "interest")
    pairs, events = pairs[counts], events.take(counts)
    is_negative = events.ratings <= 0
    unsaid = np.where(is_negative, np.inf, 1)  # a return without an amount is of everything
    quantities = np.where(np.isnan(events.amounts), unsaid, np.abs(events.amounts))
    changes = np.where(is_negative, -quantities, quantities)

    numbers, starts, lengths = np.unique(pairs, return_index=True, return_counts=True)
    kept = np.zeros(len(numbers))
    unfinished = np.arange(len(numbers))
    for turn in range(lengths.max(initial=0)):  # every pair's first event, then every second one, and so on
        unfinished = unfinished[lengths[unfinished] > turn]
        kept[unfinished] = np.maximum(kept[unfinished] + changes[starts[unfinished] + turn], 0)
    return numbers[(kept == 0) & is_negative[starts + lengths - 1]]


def _has_role(codes: np.ndarray, kinds: Sequence[EventKind], role: RoleName) -> np.ndarray:
    return np.array([False, *(kind.role == role for kind in kinds)])[codes]
