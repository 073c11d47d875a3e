"""Soft clustering of task embeddings, and the shortcut from one clustering to another."""

import torch
from torch import Tensor, nn

TINY = 1e-12
SHARPNESS = 8  # the power to which `SharpClusters` raises its kernel


class Clusters(nn.Module):
    """Learned centroids. A task's share of each is in proportion to 1 / (1 + distance²), Student's t."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.centroids = nn.Parameter(nn.init.xavier_uniform_(torch.empty(count, width)))

    def forward(self, embeddings: Tensor) -> Tensor:
        """[tasks, width] -> assignment [tasks, count]"""
        kernel = 1 / (1 + (embeddings[:, None] - self.centroids).square().sum(-1))
        return kernel / kernel.sum(-1, keepdim=True)


class SharpClusters(Clusters):
    """Student's t between directions, raised to a power, so that tasks fall into different clusters."""

    def forward(self, embeddings: Tensor) -> Tensor:
        directions = embeddings / embeddings.norm(dim=-1, keepdim=True).clamp_min(TINY**0.5)
        # Between unit vectors, 1 + distance² = 3 - 2 cosine.
        kernel = directions @ (-2 * nn.functional.normalize(self.centroids).T) + 3
        return (-SHARPNESS * kernel.log()).softmax(-1)


class Shortcut(nn.Sequential):
    """CTML's shortcut tunnel: predicts the path assignment from the feature assignment."""

    def __init__(self, feature_clusters: int, path_clusters: int, hidden: int = 32) -> None:
        layers = nn.Linear(feature_clusters, hidden), nn.ReLU(), nn.Linear(hidden, path_clusters)
        super().__init__(*layers, nn.Softmax(-1))


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """[tasks, clusters] twice -> [tasks]"""
    return entropy((first + second) / 2) - (entropy(first) + entropy(second)) / 2


def vagueness(assignment: Tensor) -> Tensor:
    """A loss on [tasks, clusters] that is lowest when each task is in one cluster and all are in use."""
    unevenness = -(assignment.shape[1] * assignment.mean(0)).log().mean()  # steep for an empty cluster
    return entropy(assignment).mean() + unevenness


def entropy(shares: Tensor) -> Tensor:
    return -(shares * shares.clamp_min(TINY).log()).sum(-1)


def describe_assignment(assignment: Tensor) -> dict[str, float | list[int]]:
    """How much [tasks, clusters] differs between tasks, and how many tasks lean most to each cluster."""
    sizes = assignment.argmax(-1).bincount(minlength=assignment.shape[1])
    return {"spread": assignment.std(0, correction=0).mean().item(), "sizes": sizes.tolist()}
