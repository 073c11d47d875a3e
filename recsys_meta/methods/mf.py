"""Bayesian matrix factorisation (Lim and Teh, 2007). A new user is folded in by their posterior mean."""

from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse

from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.sparse import most_frequent
from recsys_meta.inference.model.classic import ClassicSteps
from recsys_meta.methods.base import Abilities, Classic
from recsys_meta.methods.bias import damped_biases
from recsys_meta.methods.config import Config
from recsys_meta.methods.matrices import leading_directions
from recsys_meta.methods.selection import ValidatedSetting

# These hold for ratings of unit variance.
NOISE = 0.6  # the variance of a rating around its prediction
# The prior mean of every item's first factor. As all items share it, a user's first factor is their bias.
BIAS_FACTOR = 0.36
DAMPING = 5.0  # of the biases: see `BiasConfig`
PENALTY = ValidatedSetting("penalty", (35.0, 12.0, 100.0), "rmse")
ROUNDS = 6
# Only the busiest users and items get factors, which bounds time and memory. Every rating counts in offsets.
MOST_USERS = 50_000
MOST_ITEMS = 30_000
FEWEST_RATINGS = 3


class MfConfig(Config):
    rank: PositiveInt = 20
    penalty: PositiveFloat | None = None  # on item factors; by default chosen on validation users


class Mf(Classic):
    Config: ClassVar[type[MfConfig]] = MfConfig
    abilities = Abilities(places_items=False)
    search_space: ClassVar[dict[str, list[Any]]] = {
        "rank": [5, 10, 20, 40],
        "penalty": [5.0, 12.0, 35.0, 100.0, 300.0],
    }

    @classmethod
    def choose_settings(cls, config: MfConfig, data: TrainingData, validation: Episodes) -> MfConfig:
        return PENALTY.settle(config, cls.fit, data, validation)

    @classmethod
    def fit(cls, config: MfConfig, data: TrainingData) -> ClassicSteps:
        mean = data.ratings.mean()
        unit = data.ratings.std() or np.float32(1)
        shape = data.user_count, data.item_count + 1
        ratings = sparse.coo_array(((data.ratings - mean) / unit, (data.users, data.items)), shape)
        offsets, factors = factorise(ratings, config.rank, PENALTY.of(config))
        return ClassicSteps(mean + unit * offsets, factors, np.array([NOISE], np.float32))


def fit_biases(ratings: sparse.coo_array) -> tuple[np.ndarray, np.ndarray]:
    """Damped user and item biases of centred ratings [users, items]."""
    users, items = ratings.coords
    return damped_biases(users, items, ratings.data, ratings.shape, DAMPING, ROUNDS)


def factorise(
    ratings: sparse.coo_array, rank: int, penalty: float = PENALTY.values[0]
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets [items] and factors [items, rank] of standardised ratings [users, items], by EM."""
    users, items = ratings.coords
    user_bias, offsets = fit_biases(ratings)
    prior = BIAS_FACTOR * np.eye(1, rank, dtype=np.float32)
    busy_users = most_frequent(users, MOST_USERS, FEWEST_RATINGS)
    busy_items = most_frequent(items, MOST_ITEMS, FEWEST_RATINGS)

    def among_the_busy(values: np.ndarray) -> sparse.csr_array:
        matrix = sparse.csr_array((values.astype(np.float32), (users, items)), ratings.shape)
        return matrix[busy_users][:, busy_items]

    seen = among_the_busy(np.ones(len(users)))
    centred = among_the_busy(ratings.data - offsets[items])
    unexplained = among_the_busy(ratings.data - offsets[items] - user_bias[users])
    learned = prior + np.c_[np.zeros(len(busy_items), np.float32), leading_directions(unexplained, rank - 1)]

    damped_counts = np.bincount(items, minlength=len(offsets))[busy_items] + DAMPING
    explained_by_biases = seen.T @ user_bias[busy_users]
    offset_shift = np.zeros(len(busy_items), np.float32)
    identity = np.eye(rank, dtype=np.float32)
    for _ in range(ROUNDS):
        residuals = centred - seen * offset_shift
        # E step: each user's posterior, given the items' factors.
        covariances = np.linalg.inv(_sum_of(seen, _outer(learned)) / NOISE + identity)
        tastes = (covariances @ (residuals @ learned / NOISE)[..., None])[..., 0]
        # M step: each item's ridge regression on those, drawn towards the prior.
        moments = _sum_of(seen.T, covariances + _outer(tastes)) + penalty * identity
        learned = np.linalg.solve(moments, (residuals.T @ tastes + penalty * prior)[..., None])[..., 0]
        # The offsets were fitted beside user biases, whose part the factors have now taken over.
        explained_by_factors = (seen.T @ tastes * learned).sum(1)
        offset_shift = ((explained_by_biases - explained_by_factors) / damped_counts).astype(np.float32)

    offsets[busy_items] += offset_shift
    factors = prior.repeat(len(offsets), 0)
    factors[busy_items] = learned
    return offsets.astype(np.float32), factors


def _outer(rows: np.ndarray) -> np.ndarray:
    return rows[:, :, None] * rows[:, None]


def _sum_of(seen: sparse.sparray, matrices: np.ndarray) -> np.ndarray:
    """seen [a, b] times matrices [b, rank, rank]. They are symmetric, so only one triangle is summed."""
    rows, columns = np.triu_indices(matrices.shape[-1])
    places = np.zeros(matrices.shape[1:], int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return (seen @ matrices[:, rows, columns]).take(places, 1)
