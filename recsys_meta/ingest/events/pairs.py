"""Which event speaks for a user and an item, where there are several."""

import numpy as np


def by_pair(owners: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with each pair's side by side and still in order, and which of those is its pair's last."""
    pairs = owners.astype(np.int64) << 32 | items
    order = np.argsort(pairs, kind="stable")
    return order, np.diff(pairs[order], append=-1) != 0


def standing(owners: np.ndarray, items: np.ndarray, ratings: np.ndarray, rated: bool) -> np.ndarray:
    """bool [events], for events in order of time: at most one of each pair.

    On a scale it is the last rating. Otherwise it is the first like, unless the pair ends negatively.
    """
    order, last = by_pair(owners, items)
    stands = np.zeros(len(order), bool)
    if rated:
        stands[order[last]] = True
        return stands
    liked = ratings[order] > 0
    pair = last.cumsum() - last
    likes = np.flatnonzero(liked & liked[last][pair])
    stands[order[likes[np.diff(pair[likes], prepend=-1) != 0]]] = True
    return stands
