"""Each item's closest neighbours, with the measures from which a link's boost is learned.

Its companions are taken by the same users, at any time. Its successors are taken right after it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.sparse import as_matrix, most_frequent, strongest
from recsys_meta.inference.signals.links import COMPANION, SUCCESSOR
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions

MOST_LINKED = 65_536  # items that have links, and are linked to
BASKET = 256  # histories are cut into runs this long, so that the work grows with the events and no faster
WALKED = 24  # neighbours that a two-step walk may go through
DISLIKE = 0.5  # what a rating counts for, if it is not a like
FAMOUS = 20.0  # ratings. Up to here, being rated more makes an item a better neighbour; beyond, a duller one.
AHEAD, FADING = 10, 0.85  # an event is followed by this many, each counting this share of the one before
MOST_FOLLOWED = 4_000_000  # the latest events, from which successors are counted
# Of the five measures of a companion and of a successor, in a link's boost before training.
FIRST_POWERS = (0.6, 0.3, -0.7, -0.2, -0.3), (0.6, 0.3, -0.7, -0.5, -0.1)


class MeasuredLinks(NamedTuple):
    rows: np.ndarray  # int32 [items + 1]: each item's row in the tables below, whose last is empty
    targets: (
        np.ndarray
    )  # int32 [linked items + 1, links]: catalogue rows, or BLANK; companions, then successors
    measures: np.ndarray  # float16 [linked items + 1, measures, links]: logarithms
    channels: np.ndarray  # int64 [links]


def find_links(events: Interactions, config: CtmlPlusConfig, in_order: bool) -> MeasuredLinks:
    """Successors are found only `in_order`. The last measures are both ends' popularity and the place."""
    linked = most_frequent(events.pairs.items, MOST_LINKED)
    fame = events.pairs.item_counts[linked] + np.float32(1)
    worth, log_fame = fame**0.5 / (fame + FAMOUS), np.log(fame / (fame.sum() / max(len(fame), 1)))
    kinds = [_companions(events.pairs, linked, worth, config.links)]
    if in_order:
        kinds.append(_successors(events, linked, worth, config.successors))
    targets, measures = [], []
    for chosen, counts in kinds:
        place = np.log((np.arange(chosen.shape[1]) + 1) / 20)
        shared = np.broadcast_arrays(log_fame[chosen], log_fame[:, None], place)
        targets.append(np.where(chosen == BLANK, BLANK, linked[chosen]))
        measures.append(np.stack([*(np.log(count + 0.1) for count in counts), *shared], 1))
    rows = np.full(events.shape[1], BLANK, np.int32)
    rows[linked] = np.arange(len(linked))
    return MeasuredLinks(
        rows,
        np.pad(np.hstack(targets), [(0, 1), (0, 0)], constant_values=BLANK).astype(np.int32),
        np.pad(np.concatenate(measures, -1), [(0, 1), (0, 0), (0, 0)]).astype(np.float16),
        np.repeat([COMPANION, SUCCESSOR], [config.links, config.successors * in_order]),
    )


Found = tuple[np.ndarray, Sequence[np.ndarray]]  # places among the linked items, and two counts of each


def _companions(pairs: Interactions, linked: np.ndarray, worth: np.ndarray, count: int) -> Found:
    """By co-occurrence. Two-step walks fill the lists of items that have few users."""
    size = len(linked)
    baskets = pairs.runs(BASKET, np.where(pairs.liked, 1, DISLIKE))[:, linked]
    columns, values = strongest(baskets.T.tocsr(), (baskets * worth).tocsr(), count)
    near, step = (
        as_matrix(columns, values, size),
        _shares(as_matrix(columns[:, :WALKED], values[:, :WALKED], size)),
    )
    far = as_matrix(*strongest(step, step, count), size)
    chosen, _ = strongest(_shares(near) + far, _identity(size), count)
    return chosen, (_at(near, chosen) / worth[chosen], 30 * _at(far, chosen))


def _successors(events: Interactions, linked: np.ndarray, worth: np.ndarray, count: int) -> Found:
    """By how often one follows the other within a few events, and half as much the other way round."""
    events = events.where(
        (events.has_ratings | events.liked) & (events.lateness > 1 - MOST_FOLLOWED / (len(events.users) + 1))
    )
    size, width = len(events.users), events.shape[1]
    later: np.ndarray = np.arange(size, dtype=np.int32)[:, None] + np.arange(1, AHEAD + 1, dtype=np.int32)
    follows = later < (events.starts + events.user_counts)[events.users, None]
    later = later.clip(max=size - 1)
    own = (np.where(events.liked, 1, DISLIKE) * np.exp(events.lateness - 1)).astype(np.float32)
    weights = own[later] * follows * (FADING ** np.arange(AHEAD)).astype(np.float32)
    each = sparse.csr_array((np.ones(size, np.float32), (events.items, np.arange(size))), (width, size))
    after = (each @ as_matrix(events.items[later], weights, width))[linked][:, linked]
    after.sort_indices()
    before = after.T.tocsr()
    chosen, _ = strongest(after + before / 2, _identity(len(linked)) * worth, count)
    return chosen, (_at(after, chosen), _at(before, chosen))


def _at(matrix: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """The entries of each row at these columns [rows, count]."""
    values = np.zeros(columns.shape, np.float32)
    if (real := columns != BLANK).any():
        values[real] = matrix[np.nonzero(real)[0], columns[real]]
    return values


def _identity(size: int) -> sparse.csr_array:
    return sparse.eye_array(size, dtype=np.float32, format="csr")


def _shares(matrix: sparse.csr_array) -> sparse.csr_array:
    return (matrix / (matrix.sum(1)[:, None] + 1e-9)).tocsr()
