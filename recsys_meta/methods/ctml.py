"""CTML (Peng and Pan, 2023): MeLU from a start that is gated by the user's features and learning path."""

from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.meta.inner_loop import Objective, rehearse
from recsys_meta.meta.modulation import Modulation
from recsys_meta.meta.spreading import SpreadingConfig, SpreadingModulator
from recsys_meta.methods.base import Abilities
from recsys_meta.methods.episode_batches import EpisodeBatch
from recsys_meta.methods.layers import ItemEmbedding, UserEmbedding, beside, support_mean
from recsys_meta.methods.melu import Melu, MeluConfig


class CtmlConfig(MeluConfig, SpreadingConfig):
    task_width: PositiveInt = 64
    factor_spread: NonNegativeFloat = 0.3


class FeatureEncoder(nn.Module):
    """Section 4.2: a user's profile and what they rated, never how, through tables of its own."""

    def __init__(self, config: CtmlConfig, data: TrainingData) -> None:
        super().__init__()
        self.users = UserEmbedding(data, config.field_width, config.known_users)
        self.items = ItemEmbedding(data, config.field_width)
        self.dense = nn.Linear(self.users.width + self.items.width, config.task_width)

    def forward(self, support: History[Tensor], vectors: Tensor) -> Tensor:
        """vectors [users, support, width] are from `self.items` -> [users, task_width]"""
        user = self.users(support.user, support.profile)
        return self.dense(torch.cat([user, support_mean(vectors, support.mask)], 1))


class Study(NamedTuple):
    """What is known of the users before they are adapted to."""

    user: Tensor  # their embeddings
    objective: Objective  # their support loss
    features: Tensor | None  # the gate sees these, or the path, or both
    path: list[Tensor] | None


class Ctml(Melu):
    """An item's vector is the base learner's, followed by the feature encoder's."""

    Config: ClassVar[type[CtmlConfig]] = CtmlConfig
    abilities = Abilities(rehearses=True)
    gain = 2.0  # a fresh gate halves the starting weights

    def __init__(self, config: CtmlConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.modulator = SpreadingModulator(config, self.layers.size, config.inner_steps + 1)
        self.features = None if config.sources == "path" else FeatureEncoder(config, data)

    def encode_items(self, rows: Tensor, fields: Tensor) -> Items[Tensor]:
        tables = [self.items] if self.features is None else [self.items, self.features.items]
        return Items(torch.cat([table(rows, fields) for table in tables], 1))

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        return self._adapt(support, vectors, rehearsed)[0]

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        return super().score(state, vectors[..., : self.items.width])

    def forward(self, batch: EpisodeBatch) -> Tensor:
        support_vectors, query_vectors = self.look_up(batch)
        taste, modulation = self._adapt(batch.support, support_vectors, rehearsed=True)
        return self.query_loss(taste.state, query_vectors, batch) + self.modulator.penalty(modulation)

    def inspect(self, support: History[Tensor], vectors: Tensor) -> dict[str, Tensor]:
        study = self._study(support, vectors, rehearsed=True)
        return self.modulator.inspect(study.features, study.path)

    def _adapt(
        self, support: History[Tensor], vectors: Tensor, rehearsed: bool
    ) -> tuple[Taste[Tensor], Modulation]:
        study = self._study(support, vectors, rehearsed)
        modulation = self.modulator(study.features, study.path)
        return self.learn(modulation.gate * self.layers.start, study.objective, study.user), modulation

    def _study(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Study:
        config = self.config
        width = self.items.width
        user = self.users(support.user, support.profile)
        objective = self.support_objective(support, beside(user, vectors[..., :width]))
        features = None if self.features is None else self.features(support, vectors[..., width:])
        if not config.needs_path(rehearsed):
            return Study(user, objective, features, path=None)
        start = (config.rehearsal_gate * self.layers.start).expand(user.shape[0], -1)
        path = rehearse(start, objective, config.inner_rate, config.inner_steps, config.path_inputs)
        return Study(user, objective, features, path)


class CtmlFeatConfig(CtmlConfig):
    sources: Literal["features"] = "features"


class CtmlFeat(Ctml):
    """The gate sees the features only."""

    Config = CtmlFeatConfig
    abilities = Abilities()


class CtmlPathConfig(CtmlConfig):
    sources: Literal["path"] = "path"


class CtmlPath(Ctml):
    """The gate sees the path only. With no features to start a shortcut from, it always rehearses."""

    Config = CtmlPathConfig
    abilities = Abilities()
