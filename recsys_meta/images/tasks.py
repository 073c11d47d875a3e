"""Few-shot tasks, drawn and augmented on the device that trains on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys_meta.devices import own_share
from recsys_meta.errors import UserError
from recsys_meta.images.config import ImageConfig
from recsys_meta.images.sets import ImageSets
from recsys_meta.images.transforms import augment, jigsaw, to_ink, turn

PADDING = -1
TURNS = 4


class Tasks(NamedTuple):
    """An image's label is its place along `ways`."""

    support: Tensor  # [tasks, ways, shots, channels, size, size]
    query: Tensor  # [tasks, ways, queries, channels, size, size]
    classes: Tensor  # [tasks, ways]: each way's number among all the classes drawn from


class TaskSampler:
    """A task takes one set at random, then `ways` of its classes, then some images of each."""

    def __init__(self, sets: ImageSets, config: ImageConfig, device: torch.device) -> None:
        _check_sizes(sets, config)
        self.config, self.device, self.names = config, device, list(sets)
        classes = [each for own in sets.values() for each in own]
        self.class_count = len(classes) * (TURNS if config.turns else 1)  # a turned class is a new one
        counts = np.array([len(each.pixels) for each in classes])
        tracks = np.full((len(classes), counts.max()), PADDING)
        for row, each in zip(tracks, classes, strict=True):
            row[: len(each.tracks)] = each.tracks
        owners = np.repeat(np.arange(len(sets)), [len(own) for own in sets.values()])
        pixels = np.concatenate([each.pixels for each in classes])
        self.pixels, self.first_rows, self.tracks, self.owners = (
            torch.as_tensor(array, device=device)
            for array in (pixels, counts.cumsum() - counts, tracks, owners)
        )

    def draw(self, sets: Tensor, training: bool = False) -> Tasks:
        """One task from each of `sets` [tasks], which numbers them."""
        config = self.config
        classes = _shuffled(self.owners == sets[:, None])[:, : config.ways]
        rows = self.rows(classes, config.training_queries if training else config.queries)
        images = to_ink(self.pixels[rows])
        if training and config.turns:
            turns = torch.randint_like(classes, TURNS)
            images, classes = turn(images, turns), classes + turns * len(self.owners)
        if training:
            images = augment(images, config)
        if config.jigsaw:
            images = jigsaw(images, torch.rand(len(sets), 4, device=self.device).argsort(1))
        return Tasks(images[:, :, : config.shots], images[:, :, config.shots :], classes)

    def rows(self, classes: Tensor, queries: int) -> Tensor:
        """[tasks, ways, shots + queries]. Queries avoid the support's tracks, and repeat if few are left."""
        tracks = self.tracks[classes]
        support = _shuffled(tracks != PADDING)[..., : self.config.shots]
        others = (tracks != PADDING).scatter(2, support, False)
        apart = others & (tracks[..., None] != tracks.gather(2, support)[..., None, :]).all(3)
        allowed = torch.where(apart.any(2, keepdim=True), apart, others)
        places = torch.arange(queries, device=self.device) % allowed.sum(2, keepdim=True)
        query = _shuffled(allowed).gather(2, places)
        return self.first_rows[classes, None] + torch.cat([support, query], 2)


class TaskBatches:
    """Training batches, from the sets that have been injected so far."""

    def __init__(self, sampler: TaskSampler) -> None:
        config, count = sampler.config, len(sampler.names)
        if len(config.injections) not in (0, count):
            raise UserError(f"injections needs one step for each of the {count} sets")
        self.sampler, self.steps = sampler, config.epoch_steps
        self.injections = torch.tensor(config.injections or [0] * count, device=sampler.device)

    def epoch(self, number: int) -> Iterator[Tasks]:
        steps = number * self.steps + torch.arange(self.steps, device=self.sampler.device)
        active = (self.injections <= steps[:, None]).float()
        for sets in active.multinomial(self.sampler.config.batch_size, replacement=True):
            yield Tasks(*map(own_share, self.sampler.draw(sets, training=True)))


def _shuffled(allowed: Tensor) -> Tensor:
    """The places along the last axis: the allowed ones first, in random order."""
    return torch.where(allowed, torch.rand(allowed.shape, device=allowed.device), 2).argsort(-1)


def _check_sizes(sets: ImageSets, config: ImageConfig) -> None:
    for name, classes in sets.items():
        if len(classes) < config.ways:
            raise UserError(f"{name} has {len(classes)} unseen classes, and a task needs {config.ways}")
        for each in classes:
            if len(each.pixels) <= config.shots:
                raise UserError(
                    f"{name}/{each.name} has {len(each.pixels)} of the {config.shots + 1} images that a "
                    "class needs (the shots and a query): add images or remove the class"
                )
