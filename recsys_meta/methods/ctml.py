"""CTML (Peng and Pan, 2023): MeLU from a start that is gated by the user's features and learning path."""

from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recsys_meta.data.arrays import Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.meta.inner_loop import Objective, rehearse
from recsys_meta.meta.modulation import Modulation, ModulationConfig, Modulator
from recsys_meta.methods.base import Abilities
from recsys_meta.methods.episode_batches import EpisodeBatch
from recsys_meta.methods.layers import beside, support_mean
from recsys_meta.methods.melu import Melu, MeluConfig


class CtmlConfig(MeluConfig, ModulationConfig):
    pass


class Ctml(Melu):
    Config: ClassVar[type[CtmlConfig]] = CtmlConfig
    abilities = Abilities(rehearses=True)
    gain = 2.0

    def __init__(self, config: CtmlConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.modulator = Modulator(config, self.layers.size, config.inner_steps + 1)
        if config.sources != "path":
            self.features = nn.Linear(self.users.width + self.items.width + 1, config.task_width)

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        return self._adapt(support, vectors, rehearsed)[0]

    def forward(self, batch: EpisodeBatch) -> Tensor:
        support_vectors, query_vectors = self.look_up(batch)
        taste, modulation = self._adapt(batch.support, support_vectors, rehearsed=True)
        return self.query_loss(taste.state, query_vectors, batch) + self.modulator.shortcut_loss(modulation)

    def inspect(self, support: History[Tensor], vectors: Tensor) -> dict[str, Tensor]:
        inputs = beside(self.users(support.user, support.profile), vectors)
        objective = self.support_objective(support, inputs)
        return self.modulator.inspect(self._features(support, inputs), self._path(objective, inputs, True))

    def _adapt(
        self, support: History[Tensor], vectors: Tensor, rehearsed: bool
    ) -> tuple[Taste[Tensor], Modulation]:
        user = self.users(support.user, support.profile)
        inputs = beside(user, vectors)
        objective = self.support_objective(support, inputs)
        modulation = self.modulator(self._features(support, inputs), self._path(objective, inputs, rehearsed))
        return self.learn(modulation.gate * self.layers.start, objective, user), modulation

    def _features(self, support: History[Tensor], inputs: Tensor) -> Tensor | None:
        if self.config.sources == "path":
            return None
        rated = torch.cat([inputs.detach(), self.to_stars(support.ratings)[..., None]], -1)
        return support_mean(self.features(rated).relu(), support.mask)

    def _path(self, objective: Objective, inputs: Tensor, rehearsed: bool) -> list[Tensor] | None:
        config = self.config
        if not config.needs_path(rehearsed):
            return None
        start = self.layers.start.expand(inputs.shape[0], -1)
        return rehearse(start, objective, config.inner_rate, config.inner_steps, config.path_inputs)


class OneSourceConfig(CtmlConfig):
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.3


class CtmlFeatConfig(OneSourceConfig):
    sources: Literal["features"] = "features"


class CtmlFeat(Ctml):
    """The gate sees the features only."""

    Config = CtmlFeatConfig
    abilities = Abilities()


class CtmlPathConfig(OneSourceConfig):
    sources: Literal["path"] = "path"


class CtmlPath(Ctml):
    """The gate sees the path only. With no features to start a shortcut from, it always rehearses."""

    Config = CtmlPathConfig
    abilities = Abilities()
