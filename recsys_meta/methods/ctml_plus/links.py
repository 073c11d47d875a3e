"""Each item's closest neighbours by co-occurrence, with the measures from which a link's boost is learned."""

from itertools import pairwise
from typing import Generic, NamedTuple

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK, Array
from recsys_meta.data.sparse import most_frequent
from recsys_meta.methods.ctml_plus.interactions import Interactions

MOST_LINKED = 65_536  # items that have links, and are linked to
BASKET = 256  # histories are cut into runs this long, so that the work grows with the ratings and no faster
WALKED = 24  # neighbours that a two-step walk may go through
DISLIKE = 0.5  # what a rating counts for, if it is not a like
FAMOUS = 20.0  # ratings. Up to here, being rated more makes an item a better neighbour; beyond, a duller one.
ROWS_AT_ONCE = 2_048
FIRST_POWERS = 0.6, 0.3, -0.7, -0.2, -0.3  # of the five measures, in a link's boost before training


class Links(NamedTuple, Generic[Array]):
    rows: Array  # int64 [items + 1]: each item's row in the tables below, whose last is empty
    targets: Array  # int32 [linked items + 1, links]: catalogue rows, or BLANK
    measures: Array  # float16 [linked items + 1, measures, links]: logarithms


def find_links(events: Interactions, count: int) -> Links[np.ndarray]:
    """Two-step walks fill the lists of items that have few raters.

    A link's measures are its co-occurrence, its walks, the popularity of both ends and its place in the list.
    """
    linked = most_frequent(events.items, MOST_LINKED)
    fame = events.item_counts[linked] + np.float32(1)
    worth = fame**0.5 / (fame + FAMOUS)
    baskets = _baskets(events)[:, linked]
    itself = sparse.eye_array(len(linked), dtype=np.float32, format="csr")
    near = _strongest(baskets.T.tocsr(), (baskets * worth).tocsr(), count)
    step = _shares(_strongest(near, itself, WALKED))
    far = _strongest(step, step, count)
    chosen = _strongest(_shares(near) + far, itself, count)

    source, target = chosen.tocoo().coords
    place = np.arange(chosen.nnz) - chosen.indptr[source]
    rows = np.full(events.shape[1], BLANK)
    rows[linked] = np.arange(len(linked))
    targets = np.full((len(linked) + 1, count), BLANK, np.int32)
    measures = np.zeros((len(linked) + 1, len(FIRST_POWERS), count), np.float16)
    if chosen.nnz:
        targets[source, place] = linked[target]
        fame_ratio = fame / fame.mean()
        together = near[source, target] / worth[target]
        columns = together + 0.1, 30 * far[source, target] + 0.1, fame_ratio[target], fame_ratio[source]
        for measure, column in enumerate([*columns, (place + 1) / 20]):
            measures[source, measure, place] = np.log(column)
    return Links(rows, targets, measures)


def _baskets(events: Interactions) -> sparse.csr_array:
    """[baskets, items + 1]. Two items say less about each other in a fuller basket."""
    basket = (events.places % BASKET == 0).cumsum() - 1
    sizes = np.bincount(basket)
    weights = (sizes[basket] + 5.0) ** -0.25 * np.where(events.liked, 1, DISLIKE)
    return sparse.csr_array(
        (weights.astype(np.float32), (basket, events.items)), (len(sizes), events.shape[1])
    )


def _strongest(left: sparse.csr_array, right: sparse.csr_array, count: int) -> sparse.csr_array:
    """The `count` largest entries off the diagonal in each row of a square product, largest first."""
    size = left.shape[0]
    values, columns = np.zeros((size, count), np.float32), np.zeros((size, count), np.int32)
    for first in range(0, size, ROWS_AT_ONCE):
        block = left[first : first + ROWS_AT_ONCE] @ right
        block.data[block.indices == first + block.tocoo().row] = 0
        for row, (start, stop) in enumerate(pairwise(block.indptr.tolist()), first):
            order = start + (-block.data[start:stop]).argsort()[:count]
            values[row, : len(order)], columns[row, : len(order)] = block.data[order], block.indices[order]
    kept = values > 0
    return sparse.csr_array((values[kept], columns[kept], np.r_[0, kept.sum(1).cumsum()]), (size, size))


def _shares(matrix: sparse.csr_array) -> sparse.csr_array:
    return (matrix / (matrix.sum(1)[:, None] + 1e-9)).tocsr()
