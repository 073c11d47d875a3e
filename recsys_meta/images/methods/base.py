"""What every image method gives. A support set is [tasks, ways, shots, channels, size, size]."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from recsys_meta.images.backbones import BACKBONES, Backbone
from recsys_meta.images.config import ImageConfig
from recsys_meta.images.tasks import Tasks
from recsys_meta.meta.inner_loop import unflatten


class Mode(NamedTuple):
    alone: bool = False  # batch norm takes its statistics from the support, so no query affects another
    shortcut: bool = False  # CTML's shortcut stands in for the rehearsal


class Adapted(NamedTuple):
    classify: Callable[[Tensor], Tensor]  # images [tasks, images, ...] -> logits [tasks, images, ways]
    penalty: Tensor | float = 0.0  # what the method adds to the query loss


class Learner(nn.Module):
    Config: ClassVar[type[ImageConfig]] = ImageConfig
    Teacher: ClassVar[type["Learner"] | None] = None  # is trained first, and handed to `learn_from`
    has_shortcut = False

    def __init__(self, config: ImageConfig, classes: int) -> None:
        """`classes` counts the training classes."""
        super().__init__()
        self.config: Any = config
        self.backbone = BACKBONES[config.backbone](config)
        self.mode = Mode(alone=not config.transductive)

    @property
    def device(self) -> torch.device:
        return self.backbone.start.device

    def adapt(self, support: Tensor, mode: Mode) -> Adapted:
        raise NotImplementedError

    def forward(self, tasks: Tasks) -> Tensor:
        adapted = self.adapt(tasks.support, self.mode)
        return cross_entropy(adapted.classify(tasks.query.flatten(1, 2))).mean() + adapted.penalty

    def learn_from(self, teacher: Any) -> None:
        raise NotImplementedError

    def inspect(self, support: Tensor) -> dict[str, Tensor]:
        """Those that the method has of each task's "embedding", learning "path" and "routing"."""
        return {}


def by_class(logits: Tensor) -> Tensor:
    """[tasks, images, ways], class after class -> [tasks, true way, images of it, ways]"""
    return logits.unflatten(1, (logits.shape[2], -1))


def cross_entropy(logits: Tensor) -> Tensor:
    """[tasks, images, ways], class after class -> [tasks]"""
    return -by_class(logits).log_softmax(3).diagonal(0, 1, 3).mean((1, 2))


def linear_logits(head: Tensor, features: Tensor) -> Tensor:
    """head [tasks, ways * (width + 1)]; features [tasks, images, width] -> [tasks, images, ways]"""
    ways = head.shape[1] // (features.shape[2] + 1)
    matrix, bias = unflatten(head, [(ways, features.shape[2]), (1, ways)])
    return torch.baddbmm(bias, features, matrix.mT)


def embed(backbone: Backbone, support: Tensor, images: Tensor, alone: bool) -> tuple[Tensor, Tensor]:
    """The features of the support [tasks, ways, shots, width], and of images [tasks, images, width]."""
    count = support.shape[1] * support.shape[2]
    features = backbone(torch.cat([support.flatten(1, 2), images], 1), reference=count if alone else None)
    return features[:, :count].unflatten(1, support.shape[1:3]), features[:, count:]
