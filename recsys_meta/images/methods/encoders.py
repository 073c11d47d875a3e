"""Encoders of a task's images, and a loss that makes them describe the task's source."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.images.config import ImageConfig

AGREEMENT_SCALE = 3.0  # of cosines, as logits

EncoderName = Literal["conv4", "shallow"]  # of the CTML paper's text, or of its authors' code


class ImageEncoder(nn.Sequential):
    """Images [..., channels, size, size] -> [..., width]"""

    def __init__(self, config: ImageConfig, width: int, name: EncoderName = "conv4") -> None:
        super().__init__(*{"conv4": _conv4, "shallow": _shallow}[name](config, width))

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.flatten(0, -4)).unflatten(0, images.shape[:-3])


def halves(features: Tensor) -> tuple[Tensor, Tensor]:
    """[tasks, ways, shots, width] -> the means [tasks, width] of two groups of classes.

    The groups have nothing in common but where their task is from.
    """
    first, second = features.tensor_split(2, 1)
    return first.mean((1, 2)), second.mean((1, 2))


def disagreement(first: Tensor, second: Tensor) -> Tensor:
    """How badly each task's first view [tasks, width] picks out its second from the batch's (InfoNCE)."""
    first, second = (functional.normalize(view - view.mean(0)) for view in (first, second))
    own = torch.arange(len(first), device=first.device)
    return functional.cross_entropy(AGREEMENT_SCALE * first @ second.T, own)


def _conv4(config: ImageConfig, width: int) -> list[nn.Module]:
    """Its batch norm spans all tasks. Within each task it would hide which set the task is from."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([config.colours, *[config.channels] * 4]):
        layers.append(nn.Conv2d(inputs, outputs, 3, 2 if config.strided else 1, 1, bias=False))
        layers += nn.BatchNorm2d(outputs), nn.Identity() if config.strided else nn.MaxPool2d(2), nn.ReLU()
    return [*layers, nn.Flatten(), nn.Linear(config.channels * config.final_side**2, width)]


def _shallow(config: ImageConfig, width: int) -> list[nn.Module]:
    pool, norm = nn.MaxPool2d(3, stride=2, padding=1), nn.LocalResponseNorm(9, alpha=1e-3)
    first, second = (nn.Conv2d(inputs, 32, 5, padding=2) for inputs in (config.colours, 32))
    dense = nn.Linear(32 * (-(-config.size // 4)) ** 2, 384), nn.ReLU(), nn.Linear(384, width), nn.ReLU()
    return [first, pool, nn.ReLU(), norm, second, nn.ReLU(), norm, pool, nn.Flatten(), *dense]
