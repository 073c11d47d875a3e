"""What keeps CTML's tasks from all getting one gate. Each cure departs from the paper, and is a setting."""

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from recsys_meta.meta.clusters import TINY, Clusters, SharpClusters, vagueness
from recsys_meta.meta.modulation import Modulation, ModulationConfig, Modulator

MEMORY = 32  # in a `Standardiser`'s statistics, all earlier tasks together count as this many
# This share of the mean variance is added to each variance, so that a number that hardly varies stays small.
FLOOR = 0.1
# A path learner starts with small weights, so that it can soon drop the inputs that tell it nothing.
LEARNER_GAIN = 0.1
# The path's dense layer starts with large ones: Adam would overwrite the usual ones in a few steps.
DENSE_GAIN = 3.0

# The settings that give the paper's equations.
AS_PUBLISHED = {
    "rehearsal_gate": 1.0,
    "standardise": False,
    "sharp_clusters": False,
    "cluster_weight": 0.0,
    "spread_weight": 0.0,
    "shortcut_steers": True,
    "shortcut_share": 0.0,
}


class SpreadingConfig(ModulationConfig):
    rehearsal_gate: float = Field(0.5, gt=0, le=1)  # the rehearsal begins at this share of the shared start
    standardise: bool = True  # paths and embeddings are measured from the average task's
    sharp_clusters: bool = True  # see `SharpClusters`
    cluster_weight: NonNegativeFloat = 0.05  # of the loss that keeps assignments sharp and clusters even
    spread_weight: NonNegativeFloat = 1.0  # of the loss that spreads path embeddings over many directions
    shortcut_steers: bool = False  # the shortcut's loss also pulls the path's assignment towards its guess
    shortcut_share: float = Field(0.25, ge=0, lt=1)  # the share of training tasks that the shortcut gates


class Standardiser(nn.Module):
    """Centres and scales each number of [tasks, *shape] by its mean and variance over recent training tasks.

    Unlike batch norm it works with one task a step, and training sees the statistics that evaluation will.
    """

    mean: Tensor
    variance: Tensor
    memory: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))
        self.register_buffer("memory", torch.zeros(()))

    def forward(self, values: Tensor) -> Tensor:
        if self.training:
            share = len(values) / (len(values) + self.memory)
            mean = self.mean.clone().lerp(values.mean(0), share)
            centred = values - mean
            with torch.no_grad():
                self.mean.copy_(mean)
                self.variance.lerp_(centred.square().mean(0), share)
                self.memory.add_(len(values)).clamp_(max=MEMORY)
        else:
            centred = values - self.mean
        floor = (FLOOR * self.variance.mean(-1, keepdim=True)).clamp_min(TINY)
        return centred / (self.variance + floor).sqrt()


class SpreadingModulator(Modulator):
    config: SpreadingConfig

    def __init__(self, config: SpreadingConfig, size: int, points: int) -> None:
        super().__init__(config, size, points, SharpClusters if config.sharp_clusters else Clusters)
        if config.standardise and config.sources != "path":
            self.standard_features = Standardiser(config.task_width)
        if config.standardise and config.sources != "features":
            shape = len(config.path_inputs), size
            self.standard_points = nn.ModuleList(Standardiser(*shape) for _ in range(points))
            for weights in self.path_learner.parameters():
                weights.data *= LEARNER_GAIN
            dense = self.path_embedding[0]
            dense.get_parameter("weight").data *= DENSE_GAIN
            self.path_embedding = nn.Sequential(Standardiser(size), dense)
            is_weight = torch.tensor([[float(name == "weight")] for name in config.path_inputs])
            self.register_buffer("is_weight", is_weight, persistent=False)

    def forward(self, features: Tensor | None, path: list[Tensor] | None) -> Modulation:
        if self.config.standardise and features is not None:
            features = self.standard_features(features)
        return super().forward(features, path)

    def read_path(self, path: list[Tensor]) -> list[Tensor]:
        """Weights are measured from the start of the path.

        One training step moves that start further than tasks lie apart, which would drown their differences.
        """
        if not self.config.standardise:
            return path
        start = path[0] * self.get_buffer("is_weight")
        return [standard(point - start) for standard, point in zip(self.standard_points, path, strict=True)]

    def gating_assignment(self, rehearsed: Tensor | None, guessed: Tensor | None) -> Tensor | None:
        """A gate that had only met sharp assignments would not know what to make of an unsure guess."""
        if not (self.training and self.config.shortcut_share) or rehearsed is None or guessed is None:
            return super().gating_assignment(rehearsed, guessed)
        return torch.where(torch.rand_like(guessed[:, :1]) < self.config.shortcut_share, guessed, rehearsed)

    def penalty(self, modulation: Modulation) -> Tensor | float:
        """What the modulator adds to the query loss."""
        config = self.config
        assignments = modulation.feature_assignment, modulation.path_assignment
        vague = sum(vagueness(each) for each in assignments if each is not None)
        crowded = 0.0 if modulation.path_embedding is None else crowding(modulation.path_embedding)
        if modulation.path_assignment is not None and not config.shortcut_steers:
            modulation = modulation._replace(path_assignment=modulation.path_assignment.detach())
        return config.cluster_weight * vague + config.spread_weight * crowded + self.shortcut_loss(modulation)


def crowding(embeddings: Tensor) -> Tensor:
    """The mean squared cosine between [tasks, width], which is 1 if they all lie on one line."""
    directions = nn.functional.normalize(embeddings)
    return (directions @ directions.T).square().mean()
