"""MRM's channel shuffling for ratings: MeLU, with the first hidden layer's units routed by the support."""

from math import prod
from typing import ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from recsys_meta.data.arrays import Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.meta.inner_loop import descend
from recsys_meta.meta.routing import BenesRouter, RoutingConfig, SinkhornRouter
from recsys_meta.methods.layers import beside, support_mean
from recsys_meta.methods.melu import Melu, MeluConfig


class MrmConfig(MeluConfig, RoutingConfig):
    epochs: PositiveInt = 10
    second_order: bool = False
    hidden: tuple[PositiveInt, ...] = Field((32, 16), min_length=1)
    task_width: PositiveInt = 32


class MrmGb(Melu):
    """Routes with a Gumbel-Beneš network.

    Routing units is the same as mixing the rows of the next layer's matrix. So the routing is folded into
    the adapted weights, and rating an item costs what it does in MeLU.
    """

    Config: ClassVar[type[MrmConfig]] = MrmConfig
    router_kind: ClassVar[type[BenesRouter | SinkhornRouter]] = BenesRouter

    def __init__(self, config: MrmConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.features = nn.Linear(self.users.width + self.items.width + 1, config.task_width)
        self.router = self.router_kind(config, config.task_width, config.hidden[0])

    def route(self, support: History[Tensor], inputs: Tensor) -> Tensor:
        """inputs [users, support, user and item width] -> [users, units, units]"""
        rated = torch.cat([inputs, self.to_stars(support.ratings)[..., None] - self.mean_stars], -1)
        return self.router(support_mean(self.features(rated).relu(), support.mask))

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        config = self.config
        user = self.users(support.user, support.profile)
        inputs = beside(user, vectors)
        routing = self.route(support, inputs)
        unrouted = self.support_objective(support, inputs)

        def objective(weights: Tensor) -> tuple[Tensor, Tensor]:
            gradient, losses = unrouted(self._mix_rows(routing.mT, weights))
            return self._mix_rows(routing, gradient), losses  # the chain rule

        start = self.layers.start.expand(user.shape[0], -1)
        weights = descend(start, objective, config.inner_rate, config.inner_steps, config.second_order)
        return Taste(torch.cat([self._mix_rows(routing.mT, weights), user], 1))

    def _mix_rows(self, mixing: Tensor, weights: Tensor) -> Tensor:
        """weights [users, size] with the second layer's matrix multiplied by mixing [users, units, units]."""
        first_matrix, first_bias, second_matrix, *_ = self.layers.shapes
        start = prod(first_matrix) + prod(first_bias)
        before, matrix, after = weights.tensor_split([start, start + prod(second_matrix)], 1)
        mixed = mixing @ matrix.unflatten(1, second_matrix)
        return torch.cat([before, mixed.flatten(1), after], 1)


class MrmGs(MrmGb):
    """Routes with a Gumbel-Sinkhorn matrix."""

    router_kind = SinkhornRouter
