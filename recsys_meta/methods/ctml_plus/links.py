"""Each item's closest neighbours, with the measures from which a link's strength is learned.

Its *companions* are taken by the same users, at any time. Its *successors* are taken right after it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.sparse import as_matrix, most_frequent, strongest
from recsys_meta.inference.signals.links import COMPANION, SUCCESSOR
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions

MOST_LINKED = 65_536  # the most taken items, which have links and are linked to
DISLIKE_WEIGHT = 0.5  # what a rating counts for, if it is not a like
# In choosing neighbours, a target with n users weighs √n / (n + this). That peaks at this many users: with
# fewer a link may be chance, and with more it says little about its source.
BEST_TARGET_USERS = 20.0
COUNT_SMOOTHING = 0.1  # added to a count before its logarithm is taken
TYPICAL_RANK = 20  # a link's place in its list is measured in these, so that its logarithm is near 0
TINY = 1e-9

BASKET = 256  # histories are cut into runs this long, so that the work grows with the events and no faster
WALKED = 24  # the nearest neighbours, which a two-step walk may go through
WALK_SCALE = 30  # a walk's chance is multiplied by this, as it is far smaller than a count

FOLLOWING = 10  # the events after one that count as following it
FOLLOWING_FADING = 0.85  # each of those counts this share of the one before
MOST_FOLLOWED = 4_000_000  # the latest events, from which successors are counted


class Measures(NamedTuple):
    """One number for each measure of a link. Its strength is their product, each to a learned power."""

    direct: float  # how often the two items are taken together, or the target follows the source
    indirect: float  # the chance of a two-step walk between them, or how often the source follows the target
    target_popularity: float
    source_popularity: float
    rank: float  # the link's place in its source's list


START_COMPANION_POWERS = Measures(0.6, 0.3, target_popularity=-0.7, source_popularity=-0.2, rank=-0.3)
START_SUCCESSOR_POWERS = Measures(0.6, 0.3, target_popularity=-0.7, source_popularity=-0.5, rank=-0.1)


class MeasuredLinks(NamedTuple):
    """As `Links`, before the strengths are learned. An item's companions come first, then its successors."""

    rows: np.ndarray  # int32 [items + 1]: each item's row in the next two tables, whose last is empty
    targets: np.ndarray  # int32 [linked items + 1, links]: catalogue rows, or BLANK
    log_measures: np.ndarray  # float16 [linked items + 1, `Measures`, links]
    channels: np.ndarray  # int64 [links]


class Neighbours(NamedTuple):
    """Each is [linked items, links], best first."""

    targets: np.ndarray  # places among the linked items, or BLANK
    direct: np.ndarray  # as in `Measures`
    indirect: np.ndarray


def find_links(events: Interactions, config: CtmlPlusConfig, with_successors: bool) -> MeasuredLinks:
    linked = most_frequent(events.pairs.items, MOST_LINKED)
    users = events.pairs.item_counts[linked] + np.float32(1)
    target_weights = users**0.5 / (users + BEST_TARGET_USERS)
    log_popularity = np.log(users / (users.sum() / max(len(users), 1)))  # 0 for the average item

    found = {COMPANION: _companions(events.pairs, linked, target_weights, config.links)}
    if with_successors:
        found[SUCCESSOR] = _successors(events, linked, target_weights, config.successors)
    places = np.hstack([each.targets for each in found.values()])
    targets = np.where(places == BLANK, BLANK, linked[places])
    log_measures = np.concatenate([_log_measures(each, log_popularity) for each in found.values()], -1)

    rows = np.full(events.item_rows, BLANK, np.int32)
    rows[linked] = np.arange(len(linked))
    return MeasuredLinks(
        rows=rows,
        targets=np.pad(targets, [(0, 1), (0, 0)], constant_values=BLANK).astype(np.int32),
        log_measures=np.pad(log_measures, [(0, 1), (0, 0), (0, 0)]).astype(np.float16),
        channels=np.repeat(list(found), [each.targets.shape[1] for each in found.values()]),
    )


def _log_measures(neighbours: Neighbours, log_popularity: np.ndarray) -> np.ndarray:
    """[linked items, `Measures`, links]"""
    ranks = 1 + np.arange(neighbours.targets.shape[1])
    measures = {
        "direct": np.log(neighbours.direct + COUNT_SMOOTHING),
        "indirect": np.log(neighbours.indirect + COUNT_SMOOTHING),
        "target_popularity": log_popularity[neighbours.targets],
        "source_popularity": log_popularity[:, None],
        "rank": np.log(ranks / TYPICAL_RANK),
    }
    return np.stack(np.broadcast_arrays(*(measures[name] for name in Measures._fields)), 1)


def _companions(
    pairs: Interactions, linked: np.ndarray, target_weights: np.ndarray, count: int
) -> Neighbours:
    """By co-occurrence. Two-step walks fill the lists of items that have few users."""
    size = len(linked)
    baskets = pairs.runs(BASKET, np.where(pairs.liked, 1, DISLIKE_WEIGHT))[:, linked]
    columns, values = strongest(baskets.T.tocsr(), (baskets * target_weights).tocsr(), count)
    together = as_matrix(columns, values, size)
    one_step = _row_shares(as_matrix(columns[:, :WALKED], values[:, :WALKED], size))
    two_steps = as_matrix(*strongest(one_step, one_step, count), size)
    targets, _ = strongest(_row_shares(together) + two_steps, _identity(size), count)
    return Neighbours(
        targets,
        direct=_entries(together, targets) / target_weights[targets],  # the weights only choose the targets
        indirect=WALK_SCALE * _entries(two_steps, targets),
    )


def _successors(
    events: Interactions, linked: np.ndarray, target_weights: np.ndarray, count: int
) -> Neighbours:
    """By how often the target follows the source within a few events, and half as much by the reverse."""
    is_recent = events.lateness > 1 - MOST_FOLLOWED / (len(events.users) + 1)
    events = events.where(events.taken & is_recent)
    size = len(events.users)

    # [events, FOLLOWING]: the events after each one, and what they count for.
    later: np.ndarray = np.arange(size, dtype=np.int32)[:, None] + np.arange(1, FOLLOWING + 1, dtype=np.int32)
    is_same_user = later < (events.starts + events.user_counts)[events.users, None]
    later = later.clip(max=size - 1)
    event_weights = (np.where(events.liked, 1, DISLIKE_WEIGHT) * events.recency()).astype(np.float32)
    fading = (FOLLOWING_FADING ** np.arange(FOLLOWING)).astype(np.float32)
    later_items = as_matrix(
        events.items[later], event_weights[later] * is_same_user * fading, events.item_rows
    )

    ones = np.ones(size, np.float32)
    events_of_items = sparse.csr_array((ones, (events.items, np.arange(size))), (events.item_rows, size))
    after = (events_of_items @ later_items)[linked][:, linked]  # [source, target]
    after.sort_indices()
    before = after.T.tocsr()
    targets, _ = strongest(after + before / 2, _identity(len(linked)) * target_weights, count)
    return Neighbours(targets, direct=_entries(after, targets), indirect=_entries(before, targets))


def _entries(matrix: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """The entries of each row at these columns [rows, count], or 0 for BLANK."""
    values = np.zeros(columns.shape, np.float32)
    is_real = columns != BLANK
    if is_real.any():
        rows, _ = np.nonzero(is_real)
        values[is_real] = matrix[rows, columns[is_real]]
    return values


def _identity(size: int) -> sparse.csr_array:
    """`strongest` takes a product, so this is its second factor where there is only one matrix."""
    return sparse.eye_array(size, dtype=np.float32, format="csr")


def _row_shares(matrix: sparse.csr_array) -> sparse.csr_array:
    return (matrix / (matrix.sum(1)[:, None] + TINY)).tocsr()
