"""CTML (Peng and Pan, 2023): MAML from a start that is gated by the task's features and learning path."""

from typing import ClassVar, Literal

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from recsys_meta.images.methods.base import Mode
from recsys_meta.images.methods.layers import GatedMaml, ImageEncoder
from recsys_meta.images.methods.maml import MamlConfig, Start
from recsys_meta.meta.inner_loop import rehearse
from recsys_meta.meta.modulation import Modulation, ModulationConfig, Modulator


class CtmlConfig(MamlConfig, ModulationConfig):
    task_width: PositiveInt = 128
    feature_clusters: NonNegativeInt = 6
    path_clusters: NonNegativeInt = 6


class Ctml(GatedMaml):
    Config: ClassVar[type[CtmlConfig]] = CtmlConfig

    def __init__(self, config: CtmlConfig, classes: int) -> None:
        super().__init__(config, classes)
        self.has_shortcut = config.has_shortcut
        self.modulator = Modulator(config, self.gates, config.inner_steps + 1)
        self.encoder = None if config.sources == "path" else ImageEncoder(config, config.task_width)

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        modulation = self._modulate(support, mode)
        penalty = self.modulator.shortcut_loss(modulation)
        return Start(self.gated_start(modulation.gate), penalty=penalty, embedding=modulation.gate)

    def inspect(self, support: Tensor) -> dict[str, Tensor]:
        modulation = self._modulate(support, self.mode)._asdict()
        return super().inspect(support) | {
            name: each for name, each in modulation.items() if each is not None
        }

    def _modulate(self, support: Tensor, mode: Mode) -> Modulation:
        features = None if self.encoder is None else self.encoder(support).mean((1, 2))
        path = self._path(support) if self.config.needs_path(rehearsed=not mode.shortcut) else None
        return self.modulator(features, path)

    def _path(self, support: Tensor) -> list[Tensor]:
        config, start = self.config, self.shared_start(len(support))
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
