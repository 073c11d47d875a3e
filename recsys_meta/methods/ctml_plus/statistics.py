"""What is counted of each item before training. The network has no item ids: it reads these instead."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from recsys_meta.data.sparse import most_frequent
from recsys_meta.methods.bias import damped_means
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.matrices import leading_directions
from recsys_meta.methods.mf import factorise, fit_biases

PRIORS = "offset", "log_likes"  # the columns of `Statistics.priors`
FACTORS = "taste", "audience", "context"  # the tables of `Statistics` that hold factors

# How fast an event's weight falls with its age, in the two counts of recent events: see `recency`.
RECENT_FADING = 4
NEWEST_FADING = 16
LIGHT_USER = 20  # in the count of light users, one with n items weighs this / n
LEAST_ITEM_WEIGHT = 0.1  # added to an item's count where that weighs it, so that the weights never sum to 0
LEAST_SPREAD = 0.05  # added to a column's standard deviation, so that a constant column stays finite

CONTEXT_RUN = 16  # this many events in a row are each other's context
MOST_FACTORED = 100_000  # the most taken items, which get audience and context factors
# Before factoring, a user or an item with n pairs weighs (n + damping) ** power. Otherwise the busiest users
# and the best-known items would set all the factors.
USER_DAMPING, USER_POWER = 5.0, -0.3
ITEM_DAMPING, ITEM_POWER = 20.0, -0.5
LENGTH_DAMPING = 0.3  # factors are divided by their length plus this share of the median length
TINY = 1e-9


class Statistics(NamedTuple):
    """Each is float16 [items + 1, columns]. The BLANK row is that of an item that nobody has rated."""

    priors: np.ndarray  # how far above the average it is rated, in standard units, and log(1 + its likes)
    summary: np.ndarray  # counts and damped means, standardised
    taste: np.ndarray  # Bayesian factors of the ratings
    audience: np.ndarray  # spectral factors of who took it
    context: np.ndarray  # spectral factors of what is taken just before and after it


def count_statistics(events: Interactions, config: CtmlPlusConfig) -> Statistics:
    pairs = events.pairs
    columns = _popularity(pairs) | _audience(pairs)
    if events.has_ratings:
        offsets, taste = factorise(pairs.matrix(pairs.scores), config.taste_rank)
        columns |= _opinion(pairs)
    else:
        offsets = np.zeros(events.item_rows)
        taste = np.zeros((events.item_rows, config.taste_rank))
        columns |= _repeats_and_returns(events)
    item_weights = np.sqrt(pairs.item_counts + LEAST_ITEM_WEIGHT)
    by_user = pairs.matrix((pairs.user_counts[pairs.users] + USER_DAMPING) ** USER_POWER).tocsr()
    by_run = events.runs(CONTEXT_RUN, events.taken * events.recency()).minimum(1)
    statistics = Statistics(
        priors=np.c_[offsets, _log_total(pairs, pairs.liked)],
        summary=np.stack([_standardised(column, item_weights) for column in columns.values()], 1),
        taste=taste,
        audience=_spectral_factors(by_user, pairs, config.audience_rank),
        context=_spectral_factors(by_run, pairs, config.context_rank),
    )
    return Statistics(*(table.astype(np.float16) for table in statistics))


def aligned(statistics: Statistics, reference: Statistics) -> Statistics:
    """Factors are defined only up to a rotation. This picks the one nearest to the reference's factors.

    It is orthogonal Procrustes: one rotation for all items, which changes no length and no angle.
    """
    root_likes = np.exp(statistics.priors[:, PRIORS.index("log_likes")] / 2, dtype=np.float32)
    rotated = {}
    for name in FACTORS:
        factors = getattr(statistics, name)
        left, _, right = np.linalg.svd((factors.T * root_likes) @ getattr(reference, name))
        rotated[name] = (factors @ (left @ right)).astype(np.float16)
    return statistics._replace(**rotated)


# The columns of the summary, each [items + 1]. Their names are for the reader: the network needs none.
# A `damping` is the number of average events that a mean starts from.


def _popularity(pairs: Interactions) -> dict[str, np.ndarray]:
    counts = pairs.item_counts
    recent = pairs.recency(RECENT_FADING)
    return {
        "users": np.log1p(counts),
        "confidence": _confidence(counts, damping=5),
        "is unknown": counts == 0,
        "likes": _log_total(pairs, pairs.liked),
        "recent users": _log_total(pairs, recent),
        "newest users": _log_total(pairs, pairs.recency(NEWEST_FADING)),
        "recent likes": _log_total(pairs, pairs.liked * recent),
        "light users": _log_total(pairs, LIGHT_USER / pairs.user_counts[pairs.users]),
    }


def _audience(pairs: Interactions) -> dict[str, np.ndarray]:
    lengths = pairs.user_counts[pairs.users]
    return {
        "length of its users' histories": _centred_mean(pairs, np.log(lengths), damping=5),
        "how late in the log": _centred_mean(pairs, pairs.lateness, damping=2),
        "how late in a history": _centred_mean(pairs, (pairs.places + 0.5) / lengths, damping=5),
    }


def _repeats_and_returns(events: Interactions) -> dict[str, np.ndarray]:
    return {
        "share of first events": _centred_mean(events, events.first.astype(float), damping=5),
        "share of likes": _centred_mean(events, events.liked.astype(float), damping=10),
        "newest likes, with repeats": _log_total(events, events.liked * events.recency(NEWEST_FADING)),
    }


def _opinion(pairs: Interactions) -> dict[str, np.ndarray]:
    user_biases, item_biases = fit_biases(pairs.matrix(pairs.scores))
    generosity = user_biases[pairs.users]
    residuals = pairs.scores - generosity - item_biases[pairs.items]
    columns = {
        "bias": item_biases,
        "cautious bias": _centred_mean(pairs, pairs.scores - generosity, damping=20),
        "recent drift": _weighted_mean(pairs, residuals, pairs.recency(RECENT_FADING), damping=10),
        "divisiveness": _centred_mean(pairs, residuals**2, damping=10),
        "its users' generosity": _centred_mean(pairs, generosity, damping=5),
        "appeal to generous users": _centred_mean(pairs, residuals * generosity, damping=30),
    }
    grades = nearest(pairs.grades, pairs.scores)
    for grade in range(len(pairs.grades)):
        columns[f"lift of grade {grade}"] = _log_lift(pairs, grades == grade, damping=10)
    return columns


def _total(events: Interactions, values: np.ndarray) -> np.ndarray:
    """values [events] -> each item's sum [items + 1]"""
    return np.bincount(events.items, values, events.item_rows)


def _log_total(events: Interactions, values: np.ndarray) -> np.ndarray:
    return np.log1p(_total(events, values))


def _confidence(counts: np.ndarray, damping: float) -> np.ndarray:
    """How much of a damped mean comes from the item's own events."""
    return counts / (counts + damping)


def _centred_mean(events: Interactions, values: np.ndarray, damping: float) -> np.ndarray:
    """Each item's damped mean, less the mean of all events."""
    centred = values - values.sum() / max(len(values), 1)
    return damped_means(events.items, centred, events.item_rows, damping)


def _weighted_mean(
    events: Interactions, values: np.ndarray, weights: np.ndarray, damping: float
) -> np.ndarray:
    return _total(events, values * weights) / (_total(events, weights) + damping)


def _log_lift(events: Interactions, chosen: np.ndarray, damping: float) -> np.ndarray:
    """The log of how much commoner the chosen events are among an item's than among all."""
    usual_share = (np.count_nonzero(chosen) + 1) / (len(chosen) + 1)
    return np.log((_total(events, chosen) / usual_share + damping) / (events.item_counts + damping))


def _standardised(column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = column - np.average(column, weights=weights)
    spread = np.average(centred**2, weights=weights) ** 0.5
    return (centred / (spread + LEAST_SPREAD)).astype(np.float16)


def _spectral_factors(groups: sparse.csr_array, pairs: Interactions, rank: int) -> np.ndarray:
    """[items + 1, rank], from groups [groups, items + 1].

    Items of the same groups point the same way. A well-known item has a length near 1, and others less.
    """
    factored = most_frequent(pairs.items, MOST_FACTORED)
    weighted = (groups * ((pairs.item_counts + ITEM_DAMPING) ** ITEM_POWER).astype(np.float32)).tocsr()
    factors = np.zeros((pairs.item_rows, rank), np.float32)
    if len(factored):
        directions = leading_directions(weighted[:, factored], rank, power=1)
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        factors[factored] = directions / (lengths + LENGTH_DAMPING * np.median(lengths) + TINY)
    return factors
