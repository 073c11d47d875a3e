"""What is worked out about each item before training. The network learns no item ids: it reads these."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recsys_meta.data.sparse import most_frequent
from recsys_meta.methods.bias import damped_means
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.matrices import leading_directions
from recsys_meta.methods.mf import factorise, fit_biases

MOST_PLACED = 100_000  # items with audience factors

FADING = 4, 16  # how fast a rating's weight falls with age, in the two counts of recent ratings


class Statistics(NamedTuple):
    """Each is float16 [items + 1, columns]. The BLANK row is that of an item that nobody has rated."""

    priors: np.ndarray  # the item's standardised rating offset, and the log of its likes
    summary: np.ndarray  # counts and damped means, standardised
    taste: np.ndarray  # Bayesian factors of the ratings
    audience: np.ndarray  # spectral factors of who rated it


def count_statistics(events: Interactions, config: CtmlPlusConfig) -> Statistics:
    offsets, taste = factorise(events.matrix(events.scores), config.taste_rank)
    weights = np.sqrt(events.item_counts + 0.1)
    summary = np.stack([_standardised(column, weights) for column in _summary(events)], 1)
    likes = np.bincount(events.items, events.liked, events.shape[1])
    tables = np.c_[offsets, np.log1p(likes)], summary, taste, _audience(events, config.audience_rank)
    return Statistics(*(table.astype(np.float16) for table in tables))


def lined_up(statistics: Statistics, frame: Statistics) -> Statistics:
    """Factors are defined only up to a rotation. This picks the one nearest to the factors of `frame`."""
    weights = np.exp(statistics.priors[:, 1] / 2, dtype=np.float32)

    def turned(factors: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Orthogonal Procrustes: one rotation for all items, which changes no length and no angle."""
        left, _, right = np.linalg.svd((factors.T * weights) @ goal)
        return (factors @ (left @ right)).astype(np.float16)

    return statistics._replace(
        taste=turned(statistics.taste, frame.taste), audience=turned(statistics.audience, frame.audience)
    )


def _summary(events: Interactions) -> Iterator[np.ndarray]:
    users, counts = events.users, events.item_counts

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(events.items, values, len(counts))

    def mean(values: np.ndarray, damping: float) -> np.ndarray:
        return damped_means(events.items, values - values.sum() / max(len(values), 1), len(counts), damping)

    # How popular it is: ever, lately, and with users who rate little.
    lengths = events.user_counts[users]
    recent, newest = (np.exp(fading * (events.lateness - 1)) for fading in FADING)
    yield from (np.log1p(counts), counts / (counts + 5), counts == 0)
    for weights in (events.liked, recent, newest, events.liked * recent, 20 / lengths):
        yield np.log1p(total(weights))

    # Who rates it, and when.
    yield from (
        mean(np.log(lengths), 5),
        mean(events.lateness, 2),
        mean((events.places + 0.5) / lengths, 5),
    )

    # How it is rated: on the whole, lately, how divisively, and how often at each grade.
    user_bias, item_bias = fit_biases(events.matrix(events.scores))
    generosity = user_bias[users]
    surprise = events.scores - generosity - item_bias[events.items]
    yield from (
        item_bias,
        mean(events.scores - generosity, 20),
        total(surprise * recent) / (total(recent) + 10),
    )
    yield from (mean(surprise**2, 10), mean(generosity, 5), mean(surprise * generosity, 30))
    grades = nearest(events.grades, events.scores)
    for grade in range(len(events.grades)):
        usual = (np.count_nonzero(grades == grade) + 1) / (len(grades) + 1)
        yield np.log((total(grades == grade) / usual + 10) / (counts + 10))


def _audience(events: Interactions, rank: int) -> np.ndarray:
    """Items with the same raters point the same way. Little-known ones have shorter vectors."""
    of_user, of_item = (events.user_counts + 5.0) ** -0.3, (events.item_counts + 20.0) ** -0.5
    rated = events.matrix(of_user[events.users] * of_item[events.items]).tocsr()
    placed = most_frequent(events.items, MOST_PLACED)
    factors = np.zeros((events.shape[1], rank), np.float32)
    if len(placed):
        directions = leading_directions(rated[:, placed], rank, power=1)
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        factors[placed] = directions / (lengths + 0.3 * np.median(lengths) + 1e-9)
    return factors


def _standardised(column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = column - np.average(column, weights=weights)
    return (centred / (np.average(centred**2, weights=weights) ** 0.5 + 0.05)).astype(np.float16)
