"""CTML's task-aware modulation (Peng and Pan, 2023): from a task's features and learning path to a gate."""

from typing import Any, Literal, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn

from recsys_meta.meta.clusters import Clusters, Shortcut, describe_assignment, jensen_shannon
from recsys_meta.meta.inner_loop import PATH_INPUTS, PathInput
from recsys_meta.meta.path_learners import PATH_LEARNERS, GruPathLearner, PathLearnerName
from recsys_meta.storage import Record


class ModulationConfig(Record):
    sources: Literal["both", "features", "path"] = "both"  # what the gate sees of a task
    task_width: PositiveInt = 256
    feature_clusters: NonNegativeInt = 8  # 0: the embedding goes to the gate unclustered
    path_clusters: NonNegativeInt = 16
    path_learner: PathLearnerName = "gru"
    path_inputs: tuple[PathInput, ...] = Field(PATH_INPUTS, min_length=1)
    shortcut_weight: NonNegativeFloat = 1.0
    fuse_gru: bool = False  # compile the GRU with torch.compile: slow to start, quicker on long runs

    @model_validator(mode="after")
    def _inputs_differ(self) -> Self:
        if len(set(self.path_inputs)) < len(self.path_inputs):
            raise ValueError("path_inputs names an input twice")
        return self

    @property
    def has_shortcut(self) -> bool:
        return self.sources == "both" and self.feature_clusters > 0 and self.path_clusters > 0

    def needs_path(self, rehearsed: bool) -> bool:
        return self.sources != "features" and (rehearsed or not self.has_shortcut)


class Modulation(NamedTuple):
    """Each is [tasks, ...], or None where the settings or the shortcut left it out."""

    gate: Tensor
    feature_assignment: Tensor | None
    path_assignment: Tensor | None
    shortcut_assignment: Tensor | None
    path_embedding: Tensor | None


class Modulator(nn.Module):
    """Equations 3 to 8, for a base learner of `size` weights whose path has `points` points."""

    def __init__(
        self, config: ModulationConfig, size: int, points: int, clusters: type[Clusters] = Clusters
    ) -> None:
        super().__init__()
        self.config = config
        width = config.task_width
        has_path = config.sources != "features"
        has_features = config.sources != "path"
        if has_path:
            self.path_learner = PATH_LEARNERS[config.path_learner](points, len(config.path_inputs))
            if isinstance(self.path_learner, GruPathLearner):
                self.path_learner.fused = config.fuse_gru
            self.path_embedding = nn.Sequential(nn.Linear(size, width), nn.ReLU())
        self.path_clusters = (
            clusters(config.path_clusters, width) if has_path and config.path_clusters else None
        )
        self.feature_clusters = (
            clusters(config.feature_clusters, width) if has_features and config.feature_clusters else None
        )
        self.shortcut = (
            Shortcut(config.feature_clusters, config.path_clusters) if config.has_shortcut else None
        )
        self.mixing = nn.Parameter(torch.zeros(width)) if config.sources == "both" else None
        self.gate = nn.Linear(width, size)

    def forward(self, features: Tensor | None, path: list[Tensor] | None) -> Modulation:
        """features [tasks, width]; path from `rehearse`. Without a path, the shortcut stands in for it."""
        path_embedding = None if path is None else self.embed_path(path)
        feature_assignment = _assign(self.feature_clusters, features)
        path_assignment = _assign(self.path_clusters, path_embedding)
        shortcut_assignment = None if self.shortcut is None else self.shortcut(feature_assignment)

        path_share = torch.ones(()) if self.mixing is None else self.mixing.sigmoid()
        feature_share = torch.ones(()) if self.mixing is None else 1 - path_share
        logits: Tensor = self.gate.bias
        if self.config.sources != "path":
            logits = self._add(logits, feature_share, features, feature_assignment, self.feature_clusters)
        if self.config.sources != "features":
            assignment = self.gating_assignment(path_assignment, shortcut_assignment)
            logits = self._add(logits, path_share, path_embedding, assignment, self.path_clusters)
        gate = logits.sigmoid()
        return Modulation(gate, feature_assignment, path_assignment, shortcut_assignment, path_embedding)

    def read_path(self, path: list[Tensor]) -> list[Tensor]:
        """The path as its learner gets it."""
        return path

    def embed_path(self, path: list[Tensor]) -> Tensor:
        return self.path_embedding(self.path_learner(self.read_path(path)))

    def gating_assignment(self, rehearsed: Tensor | None, guessed: Tensor | None) -> Tensor | None:
        """The path assignment that sets the gate."""
        return guessed if rehearsed is None else rehearsed

    def shortcut_loss(self, modulation: Modulation) -> Tensor | float:
        if modulation.shortcut_assignment is None or modulation.path_assignment is None:
            return 0.0
        divergence = jensen_shannon(modulation.shortcut_assignment, modulation.path_assignment)
        return self.config.shortcut_weight * divergence.mean()

    def inspect(self, features: Tensor | None, path: list[Tensor] | None) -> dict[str, Tensor]:
        """What reports plot, each [tasks, ...]: the modulation, the path, its embedding and GRU gates."""
        seen = {name: value for name, value in self(features, path)._asdict().items() if value is not None}
        if path is None:
            return seen
        if "weight" in self.config.path_inputs:
            seen["path"] = torch.stack(path, 1)[:, :, self.config.path_inputs.index("weight")]
        if isinstance(self.path_learner, GruPathLearner):
            seen["reset_gates"], seen["update_gates"] = self.path_learner.mean_gates(self.read_path(path))
        return seen

    def _add(
        self, logits: Tensor, share: Tensor, embedding: Any, assignment: Any, clusters: Clusters | None
    ) -> Tensor:
        """One source's part of equation 5. The centroids fold into the gate's matrix, once at export."""
        if clusters is None:
            return torch.addmm(logits, share * embedding, self.gate.weight.T)
        return torch.addmm(logits, assignment, (share * clusters.centroids) @ self.gate.weight.T)


def _assign(clusters: Clusters | None, embedding: Tensor | None) -> Tensor | None:
    return None if clusters is None or embedding is None else clusters(embedding)


def diagnose(seen: dict[str, Tensor]) -> dict[str, Any]:
    """Whether the clusters are real, and whether the shortcut beats a constant, from `Modulator.inspect`."""
    found: dict[str, Any] = {
        f"{source}_clusters": describe_assignment(seen[f"{source}_assignment"])
        for source in ("feature", "path")
        if f"{source}_assignment" in seen
    }
    if "shortcut_assignment" in seen:
        truth = seen["path_assignment"].double()
        found["shortcut_divergence"] = (
            jensen_shannon(seen["shortcut_assignment"].double(), truth).mean().item()
        )
        found["constant_divergence"] = jensen_shannon(truth.mean(0), truth).mean().item()
    return found
