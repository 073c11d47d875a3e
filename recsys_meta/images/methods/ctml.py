"""CTML (Peng and Pan, 2023): MAML from a start that is gated by the task's features and learning path."""

from typing import ClassVar, Literal

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from recsys_meta.images.methods.base import Mode
from recsys_meta.images.methods.encoders import ImageEncoder, disagreement, halves
from recsys_meta.images.methods.layers import GatedConfig, GatedMaml
from recsys_meta.images.methods.maml import Start
from recsys_meta.meta.inner_loop import rehearse
from recsys_meta.meta.modulation import Modulation
from recsys_meta.meta.spreading import AS_PUBLISHED, SpreadingConfig, SpreadingModulator


class CtmlConfig(GatedConfig, SpreadingConfig):
    feature_clusters: NonNegativeInt = 6
    path_clusters: NonNegativeInt = 6
    spread_weight: NonNegativeFloat = 0.0
    agreement_weight: NonNegativeFloat = 1.0  # of the loss that makes both embeddings describe the source

    former = GatedConfig.former | AS_PUBLISHED | {"agreement_weight": 0.0}


class Ctml(GatedMaml):
    Config: ClassVar[type[CtmlConfig]] = CtmlConfig

    def __init__(self, config: CtmlConfig, classes: int) -> None:
        super().__init__(config, classes)
        self.has_shortcut = config.has_shortcut
        self.modulator = SpreadingModulator(config, self.gates, config.inner_steps + 1)
        self.encoder = (
            None if config.sources == "path" else ImageEncoder(config, config.task_width, config.encoder)
        )

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        features, modulation = self._modulate(support, mode)
        penalty = self.modulator.penalty(modulation)
        if features is not None:
            apart = disagreement(*halves(features))
            if modulation.path_embedding is not None:
                apart = apart + disagreement(modulation.path_embedding, features.mean((1, 2)).detach())
            penalty = penalty + self.config.agreement_weight * apart
        return Start(self.gated_start(modulation.gate), penalty=penalty, embedding=modulation.gate)

    def inspect(self, support: Tensor) -> dict[str, Tensor]:
        modulation = self._modulate(support, self.mode)[1]._asdict()
        return super().inspect(support) | {
            name: each for name, each in modulation.items() if each is not None
        }

    def _modulate(self, support: Tensor, mode: Mode) -> tuple[Tensor | None, Modulation]:
        """With each image's features."""
        features = None if self.encoder is None else self.encoder(support)
        path = self._path(support) if self.config.needs_path(rehearsed=not mode.shortcut) else None
        return features, self.modulator(None if features is None else features.mean((1, 2)), path)

    def _path(self, support: Tensor) -> list[Tensor]:
        config, start = self.config, self.config.rehearsal_gate * self.shared_start(len(support))
        path = rehearse(
            start, self.objective(support), config.inner_rate, config.inner_steps, config.path_inputs
        )
        return [self.per_gate(point) for point in path]


class CtmlFeatConfig(CtmlConfig):
    sources: Literal["features"] = "features"


class CtmlFeat(Ctml):
    Config = CtmlFeatConfig


class CtmlPathConfig(CtmlConfig):
    sources: Literal["path"] = "path"


class CtmlPath(Ctml):
    Config = CtmlPathConfig
