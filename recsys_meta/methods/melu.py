"""MeLU (Lee et al., 2019): MAML on the decision layers, over embeddings that stay fixed while adapting."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.meta.inner_loop import Objective, descend, differentiate
from recsys_meta.methods.episode_batches import EpisodeConfig
from recsys_meta.methods.factor_start import item_embedding
from recsys_meta.methods.layers import FastLayers, UserEmbedding, beside
from recsys_meta.methods.network import Network


class AdaptingConfig(EpisodeConfig):
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.03
    field_width: PositiveInt = 8
    inner_rate: NonNegativeFloat = 1e-2
    inner_steps: NonNegativeInt = 5
    second_order: bool = True


class MeluConfig(AdaptingConfig):
    hidden: tuple[PositiveInt, ...] = (32, 16)
    factor_spread: NonNegativeFloat = 0.0  # above 0, item ids start from factors of the ratings, of this size


class Melu(Network):
    """A user's state is their adapted weights followed by their embedding."""

    Config: ClassVar[type[MeluConfig]] = MeluConfig
    search_space: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": [1e-3, 2e-3, 3e-3, 5e-3],
        "inner_rate": [3e-3, 5e-3, 1e-2],
        "weight_decay": [0.0, 0.03, 0.1, 0.3],
        "epochs": [6, 10],
        "second_order": [False, True],
    }
    takes_gradients = True
    gain = 1.0  # of the starting weights: see `FastLayers`

    def __init__(self, config: MeluConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.items = item_embedding(data, config.field_width, config.factor_spread)
        self.users = UserEmbedding(data, config.field_width, config.known_users)
        self.layers = FastLayers(
            [self.users.width + self.items.width, *config.hidden, 1], self.mean_stars, self.gain
        )

    def encode_items(self, rows: Tensor, fields: Tensor) -> Items[Tensor]:
        return Items(self.items(rows, fields))

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        user = self.users(support.user, support.profile)
        start = self.layers.start.expand(user.shape[0], -1)
        return self.learn(start, self.support_objective(support, beside(user, vectors)), user)

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        weights, user = state.split([self.layers.size, self.users.width], 1)
        return self.from_stars(self.layers(weights, beside(user, vectors)))

    def support_objective(self, support: History[Tensor], inputs: Tensor) -> Objective:
        """The mean squared error on the support, whose inputs are [users, support, user and item width]."""
        return differentiate(
            lambda weights: self.support_loss(self.layers(weights, inputs), support.ratings, support.mask)
        )

    def learn(self, start: Tensor, objective: Objective, user: Tensor) -> Taste[Tensor]:
        config = self.config
        weights = descend(start, objective, config.inner_rate, config.inner_steps, config.second_order)
        return Taste(torch.cat([weights, user], 1))
