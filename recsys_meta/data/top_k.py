"""The highest scores of each row of a table, also where it holds only upper bounds of them."""

from typing import NamedTuple

import numpy as np

from recsys_meta.compiled import compiled, compiled_sum
from recsys_meta.data.arrays import BLANK

LANE_LENGTH = 8  # places whose highest score is looked at first, so that most lanes are passed over whole


class Slack(NamedTuple):
    """A table's cell has query_length * key_length in it, where its true score has `query @ key`.

    The product of the lengths is never less, and needs no pass over the vectors. All are float32.
    """

    queries: np.ndarray  # [rows, width]
    query_lengths: np.ndarray  # [rows]
    keys: np.ndarray  # [places or more, width]
    key_lengths: np.ndarray  # [places or more]

    def select(self, rows: np.ndarray | slice) -> "Slack":
        return self._replace(queries=self.queries[rows], query_lengths=self.query_lengths[rows])


NO_SLACK = Slack(*[np.empty((0, 0), np.float32), np.empty(0, np.float32)] * 2)


def top_k(scores: np.ndarray, k: int, slack: Slack = NO_SLACK) -> tuple[np.ndarray, np.ndarray]:
    """The places and the true scores of each row's k highest, in order. Of equal ones the earlier place wins.

    Both are [rows, k], or as wide as `scores`. A score of -inf stands for no item, and its place is BLANK.
    """
    return _top_k(np.ascontiguousarray(scores), min(k, scores.shape[1]), *slack)


@compiled
def _top_k(
    scores: np.ndarray,
    k: int,
    queries: np.ndarray,
    query_lengths: np.ndarray,
    keys: np.ndarray,
    key_lengths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    all_places = np.empty((len(scores), k), np.int64)
    all_best = np.empty((len(scores), k), scores.dtype)
    lane_maxima = np.empty(scores.shape[1] // LANE_LENGTH + 1, scores.dtype)
    for row in range(len(scores) if k else 0):
        # The best so far form a heap, with the worst of them on top.
        own, places, best = scores[row], all_places[row], all_best[row]
        places[:] = BLANK
        best[:] = -np.inf
        _fold(own, lane_maxima)
        # The likely winners come first. They leave a high bar, which few of the others even reach.
        ceiling = np.inf
        for guess in _falling_guesses(lane_maxima, k):
            floor = max(guess, best[0])
            if floor >= ceiling:
                continue
            found = _places_between(own, lane_maxima, floor, ceiling)
            ceiling = floor
            true_scores = np.empty(len(found), scores.dtype)
            for at in range(len(found)):
                true_scores[at] = own[found[at]]
            if len(queries):
                _take_slack_off(true_scores, found, queries[row], query_lengths[row], keys, key_lengths)
            for at in range(len(found)):
                if true_scores[at] > -np.inf and _is_worse(best[0], places[0], true_scores[at], found[at]):
                    _sink(places, best, k, found[at], true_scores[at])
        for size in range(k - 1, 0, -1):  # the worst that is left goes to the end, until all are in order
            place, score = places[size], best[size]
            places[size], best[size] = places[0], best[0]
            _sink(places, best, size, place, score)
    return all_places, all_best


@compiled
def _fold(values: np.ndarray, maxima: np.ndarray) -> None:
    """maxima[lane] becomes the highest of values[lane :: len(maxima)]."""
    maxima[:] = -np.inf
    for start in range(0, len(values), len(maxima)):
        part = values[start : start + len(maxima)]
        for lane in range(len(part)):
            maxima[lane] = part[lane] if part[lane] > maxima[lane] else maxima[lane]


@compiled
def _falling_guesses(values: np.ndarray, k: int) -> tuple[float, float, float]:
    """At the k-th highest, from the maxima of 2k + 1 lanes: their mean, their least, and then -inf."""
    maxima = np.empty(2 * k + 1, values.dtype)
    _fold(values, maxima)
    total, count, least = 0.0, 0, np.inf
    for maximum in maxima:
        if maximum > -np.inf:
            total += maximum
            count += 1
            least = min(least, maximum)
    return total / max(count, 1), least, -np.inf


@compiled
def _places_between(scores: np.ndarray, lane_maxima: np.ndarray, floor: float, ceiling: float) -> np.ndarray:
    """Those from the floor to under the ceiling. Counting, in place of a branch, makes it twice as quick."""
    lanes, count = np.empty(len(lane_maxima), np.uint32), 0
    for lane in range(len(lane_maxima)):
        lanes[count] = lane
        count += lane_maxima[lane] >= floor
    places, found = np.empty(LANE_LENGTH * count, np.uint32), 0
    for start in range(0, len(scores), len(lane_maxima)):
        part = scores[start : start + len(lane_maxima)]
        for lane in lanes[:count]:
            if lane < len(part):
                places[found] = start + lane
                found += (part[lane] >= floor) & (part[lane] < ceiling)
    return places[:found]


@compiled_sum
def _take_slack_off(
    scores: np.ndarray,
    places: np.ndarray,
    query: np.ndarray,
    query_length: float,
    keys: np.ndarray,
    key_lengths: np.ndarray,
) -> None:
    for at in range(len(places)):
        product = np.float32(0)
        for column in range(len(query)):
            product += query[column] * keys[places[at], column]
        scores[at] += min(product - query_length * key_lengths[places[at]], np.float32(0))


@compiled
def _sink(places: np.ndarray, scores: np.ndarray, size: int, place: int, score: float) -> None:
    """Replace the top of a heap of this size with an entry, which sinks below all that are worse."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += _is_worse(scores[child + 1], places[child + 1], scores[child], places[child])
        if not _is_worse(scores[child], places[child], score, place):
            break
        places[at], scores[at] = places[child], scores[child]
        at = child
    places[at], scores[at] = place, score


@compiled
def _is_worse(score: float, place: int, other_score: float, other_place: int) -> bool:
    return (score < other_score) | ((score == other_score) & (place > other_place))
