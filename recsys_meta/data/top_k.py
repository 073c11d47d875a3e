"""The highest scores of each row of a table."""

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK


def top_k(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and the scores of each row's k highest, in order. Of equal scores the earlier place wins.

    Both are [rows, k], or as wide as `scores`. A score of -inf stands for no item, and its place is BLANK.
    """
    return _top_k(np.ascontiguousarray(scores), min(k, scores.shape[1]))


@compiled
def _top_k(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    all_places = np.empty((len(scores), k), np.int64)
    all_best = np.empty((len(scores), k), scores.dtype)
    for row in range(len(scores)):
        # The best so far form a heap, with the worst of them on top.
        own, places, best = scores[row], all_places[row], all_best[row]
        places[:] = BLANK
        best[:] = -np.inf
        worst = best[0]
        for place in range(len(own)):
            if own[place] > worst:
                _sink(places, best, k, place, own[place])
                worst = best[0]
        for size in range(k - 1, 0, -1):  # the worst that is left goes to the end, until all are in order
            place, score = places[size], best[size]
            places[size], best[size] = places[0], best[0]
            _sink(places, best, size, place, score)
    return all_places, all_best


@compiled
def _sink(places: np.ndarray, scores: np.ndarray, size: int, place: int, score: float) -> None:
    """Replace the top of a heap of this size with an entry, which sinks below all that are worse."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _is_worse(scores[child + 1], places[child + 1], scores[child], places[child]):
            child += 1
        if not _is_worse(scores[child], places[child], score, place):
            break
        places[at], scores[at] = places[child], scores[child]
        at = child
    places[at], scores[at] = place, score


@compiled
def _is_worse(score: float, place: int, other_score: float, other_place: int) -> bool:
    return score < other_score or (score == other_score and place > other_place)
