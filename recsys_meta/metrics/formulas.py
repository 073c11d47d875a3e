"""The metrics' arithmetic. User u owns the entries offsets[u] to offsets[u + 1] of each flat array."""

from typing import Any

import numpy as np

from recsys_meta.schema import Scale

TOP = 20
DISCOUNTS = 1 / np.log2(np.arange(TOP) + 2)
QUALITY = "mae", "mae_median", "rmse", "ndcg", "top_ndcg", "recall"  # the metrics that have a better side
LOWER_IS_BETTER = frozenset({"mae", "mae_median", "rmse"})


def owners(offsets: np.ndarray) -> np.ndarray:
    """The user of each entry.

    >>> owners(np.array([0, 2, 3])).tolist()
    [0, 0, 1]
    """
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def mae(predicted: np.ndarray, truth: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each user's mean of |predicted - truth|.

    >>> mae(np.array([3.0, 5.0, 1.0]), np.array([4.0, 3.0, 1.0]), np.array([0, 2, 3])).tolist()
    [1.5, 0.0]
    """
    return _sums(np.abs(predicted - truth), offsets) / np.diff(offsets)


def rmse(predicted: np.ndarray, truth: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each user's root of the mean of (predicted - truth) squared.

    >>> rmse(np.array([2.0, 8.0]), np.array([1.0, 1.0]), np.array([0, 2])).tolist()
    [5.0]
    """
    return np.sqrt(_sums((predicted - truth) ** 2, offsets) / np.diff(offsets))


def ndcg(scores: np.ndarray, gains: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each user's sum of gain / log2(1 + rank) over the TOP best scores, as a share of the best order's.

    Tied entries share their gains evenly. A user with no gain scores 0.

    >>> ndcg(np.array([2.0, 1.0, 7.0, 7.0]), np.array([0.0, 1.0, 0.0, 1.0]), np.array([0, 2, 4])).round(3)
    array([0.631, 0.815])
    """
    user = owners(offsets)
    place = np.arange(len(user)) - offsets[user]
    discount = np.r_[DISCOUNTS, 0][place.clip(max=TOP)]
    order = np.lexsort((-scores, user))
    starts_a_tie = (place == 0) | (np.diff(scores[order], prepend=0) != 0)
    tie = starts_a_tie.cumsum() - 1  # numbers each run of equal scores
    shared = (np.bincount(tie, gains[order]) / np.bincount(tie))[tie]
    best = _sums(gains[np.lexsort((-gains, user))] * discount, offsets)
    return _sums(shared * discount, offsets) / np.where(best > 0, best, 1)


def top_ndcg(hits: np.ndarray, likes: np.ndarray) -> np.ndarray:
    """NDCG of lists whose `hits` [users, TOP] are among the user's `likes` [users] liked items.

    >>> top_ndcg(np.arange(TOP) == [[1], [0]], np.array([1, 0])).round(3)
    array([0.631,   nan])
    """
    best_by_likes = np.r_[np.nan, DISCOUNTS.cumsum()]
    return hits @ DISCOUNTS / best_by_likes[likes.clip(max=TOP)]


def recall(hits: np.ndarray, likes: np.ndarray) -> np.ndarray:
    """The share of each user's liked items that their list holds.

    >>> recall(np.arange(TOP) < [[3], [0]], np.array([4, 0]))
    array([0.75,  nan])
    """
    return hits.sum(1) / np.where(likes > 0, likes, np.nan)


def in_stars(errors: Any, scale: Scale) -> Any:
    """Errors on this scale, as they would be if it ran from 1 to 5.

    >>> in_stars(25.0, Scale(levels=(0, 50, 100), liked_from=100))
    1.0
    """
    return errors * ((5 - 1) / (scale.high - scale.low))


def _sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return np.bincount(owners(offsets), values, minlength=len(offsets) - 1)
