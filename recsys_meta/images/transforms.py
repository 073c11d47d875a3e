"""Changes to the images of a batch of tasks: [tasks, ways, images, channels, size, size]."""

import torch
from torch import Tensor

from recsys_meta.images.config import ImageConfig


def to_ink(pixels: Tensor) -> Tensor:
    """Bytes to 0 for white and 1 for black, so that a convolution's padding looks like paper."""
    return 1 - pixels / 255


def jigsaw(images: Tensor, orders: Tensor) -> Tensor:
    """Quarter i, counted row by row, of each of a task's images becomes its quarter orders[task, i]."""
    halves = images.unflatten(-1, (2, -1)).unflatten(-3, (2, -1))  # [..., row, y, column, x]
    tiles = halves.movedim((-4, -2), (1, 2)).flatten(1, 2)
    moved = tiles[torch.arange(len(images), device=images.device)[:, None], orders]
    return moved.unflatten(1, (2, 2)).movedim((1, 2), (-4, -2)).reshape(images.shape)


def turn(images: Tensor, turns: Tensor) -> Tensor:
    """Each class by turns [tasks, ways] quarters of a circle."""
    for quarters in (1, 2):
        chosen = (turns & quarters).bool()[..., None, None, None, None]
        images = torch.where(chosen, images.rot90(quarters, (-2, -1)), images)
    return images


def augment(images: Tensor, config: ImageConfig) -> Tensor:
    """Each image is mirrored and shifted on its own."""
    if config.flips:
        chosen = torch.rand(*images.shape[:3], 1, 1, 1, device=images.device) < 0.5
        images = torch.where(chosen, images.flip(-1), images)
    if config.shift:
        images = _shifted(_shifted(images, config.shift).mT, config.shift).mT
    return images


def _shifted(images: Tensor, most: int) -> Tensor:
    """Sideways. The edge's pixels fill the gap."""
    size, device = images.shape[-1], images.device
    shifts = torch.randint(-most, most + 1, (*images.shape[:3], 1, 1, 1), device=device)
    columns = (torch.arange(size, device=device) + shifts).clamp(0, size - 1)
    return images.gather(-1, columns.expand_as(images))
