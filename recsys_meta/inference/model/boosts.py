"""Adds up the boosts that a user's events give to items: an item's score gains log(1 + its boosts).

These are the model's own, through its links. A placement's rule `boost` is another thing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.inference.signals.links import ITSELF, Links

EVERY_ROW = np.empty(0, np.int64)  # in place of a choice of catalogue rows
LOW_BITS = 2**10 - 1  # a mask of a row's ten lowest bits: see `_add`


class Boosts(NamedTuple):
    """A user's event e boosts targets[sources[user, e]] by strengths[sources[user, e]] times its weights."""

    sources: np.ndarray  # int32 [users, events]
    targets: np.ndarray  # int32 [sources, links]
    strengths: np.ndarray  # float32 [sources, links]
    channels: np.ndarray  # int64 [links]: which of the event's weights scales each link


NO_LINKS = Boosts(
    np.empty((0, 0), np.int32),
    np.empty((0, 0), np.int32),
    np.empty((0, 0), np.float32),
    np.empty(0, np.int64),
)


def add_boosts(scores: np.ndarray, taste: Taste, tables: Sequence[Links], rows: np.ndarray | None) -> None:
    """To scores [users, rows] of these ascending catalogue rows, by default all."""
    if taste.linked is None or not scores.size:  # an empty choice of rows would pass for EVERY_ROW
        return
    chosen = EVERY_ROW if rows is None else rows.astype(np.int64, copy=False)
    if taste.event_weights is None:  # the method has followed its links itself
        assert taste.boosts is not None
        weights = np.ascontiguousarray(taste.boosts[..., None], np.float32)
        _add(scores, np.ascontiguousarray(taste.linked), weights, 0, (NO_LINKS,), chosen)
    else:
        followed = tuple(_followed(taste.linked, tables)) or (NO_LINKS,)
        _add(scores, taste.linked, taste.event_weights, ITSELF, followed, chosen)


def boosted_rows(taste: Taste, tables: Sequence[Links]) -> list[np.ndarray]:
    """The catalogue rows that these users' events may boost. They may repeat, or be BLANK."""
    if taste.linked is None:
        return []
    if taste.event_weights is None:
        return [taste.linked.ravel()]
    found = [taste.linked.ravel()]
    for boosts in _followed(taste.linked, tables):
        has_weight = taste.event_weights[..., np.unique(boosts.channels)].any(-1)
        found.append(boosts.targets.take(boosts.sources[has_weight], 0).ravel())
    return found


def _followed(items: np.ndarray, tables: Sequence[Links]) -> Iterator[Boosts]:
    for links in tables:
        sources = links.rows.take(items)
        if isinstance(links.targets, np.ndarray):
            yield Boosts(sources, links.targets, links.strengths, links.channels)
        else:  # a patched table is no plain array, so take the rows that are needed
            targets, strengths = links.targets.take(sources.ravel()), links.strengths.take(sources.ravel())
            in_turn = np.arange(sources.size, dtype=np.int32).reshape(sources.shape)
            yield Boosts(in_turn, targets, strengths, links.channels)


@compiled
def _column(row: int, chosen: np.ndarray) -> int:
    """The place of a catalogue row among the chosen, or BLANK."""
    if len(chosen) == 0:
        return row
    low, high = 0, len(chosen) - 1
    while low < high:
        middle = (low + high) // 2
        if chosen[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low if chosen[low] == row else BLANK


@compiled
def _add(
    scores: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    own_channel: int,
    tables: tuple[Boosts, ...],
    chosen: np.ndarray,
) -> None:
    """Each of the items [users, events] boosts itself and its links, by weights [users, events, channels]."""
    # One user's at a time. The last entry takes what goes to BLANK.
    sums, is_boosted = np.zeros(scores.shape[1] + 1, np.float32), np.zeros(scores.shape[1] + 1, np.bool_)
    boosted = np.empty(len(sums) + 1, np.int32)  # the columns that have a sum: `count` of them
    # Most links lead to none of a few chosen rows, and a row's lowest bits tell that without a search.
    may_be_chosen = np.zeros(LOW_BITS + 1, np.bool_)
    for row in chosen:
        may_be_chosen[row & LOW_BITS] = True

    for user in range(len(scores)):
        count = 0
        for event in range(items.shape[1]):
            boost = weights[user, event, own_channel]
            if boost != 0:
                column = _column(items[user, event], chosen)
                boosted[count] = column
                count += not is_boosted[column]
                is_boosted[column] = True
                sums[column] += boost
        for sources, targets, strengths, channels in tables:
            used_channels = 0  # a bit for each
            for channel in channels:
                used_channels |= 1 << channel
            for event in range(sources.shape[1]):
                source, weighted_channels = sources[user, event], 0
                for channel in range(weights.shape[2]):
                    weighted_channels |= (weights[user, event, channel] != 0) << channel
                if source == BLANK or not weighted_channels & used_channels:
                    continue
                own_targets, own_strengths, own_weights = (
                    targets[source],
                    strengths[source],
                    weights[user, event],
                )
                for link in range(len(channels)):
                    column = own_targets[link]
                    if len(chosen):
                        if not may_be_chosen[column & LOW_BITS]:
                            continue
                        column = _column(column, chosen)
                    boosted[count] = column
                    count += not is_boosted[column]
                    is_boosted[column] = True
                    sums[column] += own_weights[channels[link]] * own_strengths[link]
        for column in boosted[:count]:
            if column != BLANK:  # only a classic method's sum can be negative
                scores[user, column] += np.copysign(np.log(np.float32(1) + abs(sums[column])), sums[column])
            sums[column] = 0
            is_boosted[column] = False
