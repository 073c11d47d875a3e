"""The mean rating plus a damped item bias and a damped user bias."""

from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

from recsys_meta.data.episodes import TrainingData
from recsys_meta.inference.model.classic import ClassicSteps
from recsys_meta.methods.base import Abilities, Classic
from recsys_meta.methods.config import Config

ROUNDS = 10


class BiasConfig(Config):
    damping: PositiveFloat = 5.0  # as if every user and item had this many more ratings at the mean


class Bias(Classic):
    Config: ClassVar[type[BiasConfig]] = BiasConfig
    abilities = Abilities(places_items=False)
    search_space: ClassVar[dict[str, list[Any]]] = {"damping": [1.0, 2.0, 5.0, 10.0, 20.0, 50.0]}

    @classmethod
    def fit(cls, config: BiasConfig, data: TrainingData) -> ClassicSteps:
        mean = data.ratings.mean(dtype=float)
        shape = data.user_count, data.item_count + 1
        _, item_bias = damped_biases(
            data.users, data.items, data.ratings - mean, shape, config.damping, ROUNDS
        )
        # Ridge regression on one constant factor is a new user's damped bias.
        constant = np.ones((len(item_bias), 1), np.float32)
        return ClassicSteps(
            (mean + item_bias).astype(np.float32), constant, np.array([config.damping], np.float32)
        )


def damped_biases(
    users: np.ndarray,
    items: np.ndarray,
    centred: np.ndarray,
    shape: tuple[int, int],
    damping: float,
    rounds: int,
) -> tuple[np.ndarray, np.ndarray]:
    """User and item biases, fitted in turns. `shape` is the number of users and of items."""
    user_count, item_count = shape
    user_bias = np.zeros(user_count)
    for _ in range(rounds):
        item_bias = damped_means(items, centred - user_bias[users], item_count, damping)
        user_bias = damped_means(users, centred - item_bias[items], user_count, damping)
    return user_bias, item_bias


def damped_means(groups: np.ndarray, values: np.ndarray, size: int, damping: float) -> np.ndarray:
    return np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + damping)
