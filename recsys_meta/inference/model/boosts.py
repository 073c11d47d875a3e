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
LOW_BITS = 2**10 - 1  # a mask of a row's ten lowest bits: see `_add_linked`


class Boosts(NamedTuple):
    """A user's event e boosts targets[sources[user, e]] by strengths[sources[user, e]] times its weights."""

    sources: np.ndarray  # int32 [users, events]
    targets: np.ndarray  # int32 [sources, links]
    strengths: np.ndarray  # float32 [sources, links]
    channels: np.ndarray  # int64 [links]: which of the event's weights scales each link


def add_boosts(scores: np.ndarray, taste: Taste, tables: Sequence[Links], rows: np.ndarray | None) -> None:
    """To scores [users, rows] of these ascending catalogue rows, by default all."""
    if taste.linked is None or not scores.size:  # an empty choice of rows would pass for EVERY_ROW
        return
    chosen = EVERY_ROW if rows is None else rows.astype(np.int64, copy=False)
    if taste.boosts is not None:  # the method has followed its links itself, and a sum may be negative
        sums = np.zeros(scores.shape, np.float32)
        _add_own(
            sums, np.ascontiguousarray(taste.linked), np.ascontiguousarray(taste.boosts, np.float32), chosen
        )
        scores += np.copysign(np.log1p(abs(sums)), sums)
        return
    assert taste.event_weights is not None
    totals = np.empty(scores.shape, np.float32)
    totals.fill(1)  # the 1 of log(1 + boosts)
    _add_own(totals, taste.linked, taste.event_weights[..., ITSELF].copy(), chosen)
    for boosts in _followed(taste.linked, tables):
        _add_linked(totals, *boosts, taste.event_weights, chosen)
    scores += np.log(totals, out=totals)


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
def _add_own(totals: np.ndarray, rows: np.ndarray, boosts: np.ndarray, chosen: np.ndarray) -> None:
    """rows and boosts are [users, any number]."""
    for user in range(len(rows)):
        for at in range(rows.shape[1]):
            column = _column(rows[user, at], chosen)
            if column != BLANK:
                totals[user, column] += boosts[user, at]


@compiled
def _add_linked(
    totals: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    strengths: np.ndarray,
    channels: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
) -> None:
    # Most links lead to none of a few chosen rows, and a row's lowest bits tell that without a search.
    may_be_chosen = np.zeros(LOW_BITS + 1, np.bool_)
    for row in chosen:
        may_be_chosen[row & LOW_BITS] = True
    for user in range(len(sources)):
        for event in range(sources.shape[1]):
            source = sources[user, event]
            if source == BLANK:
                continue
            for link in range(len(channels)):
                if len(chosen) and not may_be_chosen[targets[source, link] & LOW_BITS]:
                    continue
                weight = weights[user, event, channels[link]]
                if weight != 0:
                    column = _column(targets[source, link], chosen)
                    if column != BLANK:
                        totals[user, column] += weight * strengths[source, link]
