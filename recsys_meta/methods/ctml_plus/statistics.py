"""What is worked out about each item before training. The network learns no item ids: it reads these."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recsys_meta.data.sparse import most_frequent
from recsys_meta.methods.bias import damped_means
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.matrices import leading_directions
from recsys_meta.methods.mf import factorise, fit_biases

RUN = 16  # events that are each other's context
MOST_PLACED = 100_000  # items with audience factors

FADING = 4, 16  # how fast a rating's weight falls with age, in the two counts of recent ratings


class Statistics(NamedTuple):
    """Each is float16 [items + 1, columns]. The BLANK row is that of an item that nobody has rated."""

    priors: np.ndarray  # the item's standardised rating offset, and the log of its likes
    summary: np.ndarray  # counts and damped means, standardised
    taste: np.ndarray  # Bayesian factors of the ratings
    audience: np.ndarray  # spectral factors of who rated it
    context: np.ndarray  # spectral factors of what is taken just before and after it


def count_statistics(events: Interactions, config: CtmlPlusConfig) -> Statistics:
    pairs, size = events.pairs, events.shape[1]
    offsets, taste = np.zeros(size), np.zeros((size, config.taste_rank))
    if events.has_ratings:
        offsets, taste = factorise(pairs.matrix(pairs.scores), config.taste_rank)
    weights = np.sqrt(pairs.item_counts + 0.1)
    columns = [*_usage(pairs, events), *(_opinion(pairs) if events.has_ratings else ())]
    summary = np.stack([_standardised(column, weights) for column in columns], 1)
    priors = np.c_[offsets, np.log1p(np.bincount(pairs.items, pairs.liked, size))]
    by_user = pairs.matrix((pairs.user_counts[pairs.users] + 5.0) ** -0.3).tocsr()
    by_run = events.runs(RUN, (events.has_ratings | events.liked) * np.exp(events.lateness - 1)).minimum(1)
    factors = _factors(by_user, pairs, config.audience_rank), _factors(by_run, pairs, config.context_rank)
    return Statistics(*(table.astype(np.float16) for table in (priors, summary, taste, *factors)))


def lined_up(statistics: Statistics, frame: Statistics) -> Statistics:
    """Factors are defined only up to a rotation. This picks the one nearest to the factors of `frame`."""
    weights = np.exp(statistics.priors[:, 1] / 2, dtype=np.float32)

    def turned(factors: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Orthogonal Procrustes: one rotation for all items, which changes no length and no angle."""
        left, _, right = np.linalg.svd((factors.T * weights) @ goal)
        return (factors @ (left @ right)).astype(np.float16)

    names = "taste", "audience", "context"
    return statistics._replace(
        **{name: turned(getattr(statistics, name), getattr(frame, name)) for name in names}
    )


def _usage(pairs: Interactions, events: Interactions) -> Iterator[np.ndarray]:
    """How popular it is: ever, lately, and with users who take little; who takes it, when, and how often."""
    counts, lengths = pairs.item_counts, pairs.user_counts[pairs.users]
    recent, newest = (np.exp(fading * (pairs.lateness - 1)) for fading in FADING)
    yield from (np.log1p(counts), counts / (counts + 5), counts == 0)
    for weights in (pairs.liked, recent, newest, pairs.liked * recent, 20 / lengths):
        yield np.log1p(_total(pairs, weights))
    yield from (
        _mean(pairs, np.log(lengths), 5),
        _mean(pairs, pairs.lateness, 2),
        _mean(pairs, (pairs.places + 0.5) / lengths, 5),
    )
    if not events.has_ratings:
        yield from (_mean(events, 1.0 * events.first, 5), _mean(events, 1.0 * events.liked, 10))
        yield np.log1p(_total(events, events.liked * np.exp(FADING[1] * (events.lateness - 1))))


def _opinion(pairs: Interactions) -> Iterator[np.ndarray]:
    """How it is rated: on the whole, lately, how divisively, and how often at each grade."""
    user_bias, item_bias = fit_biases(pairs.matrix(pairs.scores))
    generosity, recent = user_bias[pairs.users], np.exp(FADING[0] * (pairs.lateness - 1))
    surprise = pairs.scores - generosity - item_bias[pairs.items]
    yield from (item_bias, _mean(pairs, pairs.scores - generosity, 20))
    yield _total(pairs, surprise * recent) / (_total(pairs, recent) + 10)
    yield from (
        _mean(pairs, surprise**2, 10),
        _mean(pairs, generosity, 5),
        _mean(pairs, surprise * generosity, 30),
    )
    grades = nearest(pairs.grades, pairs.scores)
    for grade in range(len(pairs.grades)):
        usual = (np.count_nonzero(grades == grade) + 1) / (len(grades) + 1)
        yield np.log((_total(pairs, grades == grade) / usual + 10) / (pairs.item_counts + 10))


def _total(events: Interactions, values: np.ndarray) -> np.ndarray:
    return np.bincount(events.items, values, events.shape[1])


def _mean(events: Interactions, values: np.ndarray, damping: float) -> np.ndarray:
    return damped_means(events.items, values - values.sum() / max(len(values), 1), events.shape[1], damping)


def _factors(groups: sparse.csr_array, pairs: Interactions, rank: int) -> np.ndarray:
    """Items of the same groups [groups, items + 1] point the same way. Little-known ones are shorter."""
    placed = most_frequent(pairs.items, MOST_PLACED)
    rated = (groups * ((pairs.item_counts + 20.0) ** -0.5).astype(np.float32)).tocsr()
    factors = np.zeros((pairs.shape[1], rank), np.float32)
    if len(placed):
        directions = leading_directions(rated[:, placed], rank, power=1)
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        factors[placed] = directions / (lengths + 0.3 * np.median(lengths) + 1e-9)
    return factors


def _standardised(column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = column - np.average(column, weights=weights)
    return (centred / (np.average(centred**2, weights=weights) ** 0.5 + 0.05)).astype(np.float16)
