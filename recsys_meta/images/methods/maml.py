"""MAML (Finn et al., 2017), and the frame for the methods that give each task its own start."""

from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from recsys_meta.images.backbones import NO_HOOKS, Hooks
from recsys_meta.images.config import ImageConfig
from recsys_meta.images.methods.base import Adapted, Learner, Mode, cross_entropy, linear_logits
from recsys_meta.meta.inner_loop import Objective, descend, differentiate, rehearse


class MamlConfig(ImageConfig):
    inner_steps: PositiveInt = 5
    inner_rate: PositiveFloat = 0.01
    test_steps: PositiveInt | None = None  # inner steps outside training, if they differ
    second_order: bool = True


class Start(NamedTuple):
    """Where each task's inner loop begins, and what stays fixed during it."""

    weights: Tensor  # [tasks, size]
    hooks: Hooks = NO_HOOKS
    penalty: Tensor | float = 0.0
    embedding: Tensor | None = None  # [tasks, width]: what the method made of each task


class Maml(Learner):
    Config: ClassVar[type[MamlConfig]] = MamlConfig
    gain = 1.0  # behind a gate that starts at one half, 2 gives the usual start

    def __init__(self, config: MamlConfig, classes: int) -> None:
        super().__init__(config, classes)
        self.shapes = [*self.backbone.shapes, (config.ways, self.backbone.width), (config.ways,)]
        # A head of zeros favours no labelling, so the first step already compares images with the support.
        self.head = nn.Parameter(torch.zeros(config.ways * (self.backbone.width + 1)))
        self.backbone.start.data *= self.gain

    def shared_start(self, tasks: int) -> Tensor:
        return torch.cat([self.backbone.start, self.head]).expand(tasks, -1)

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        return Start(self.shared_start(len(support)))

    def adapt(self, support: Tensor, mode: Mode) -> Adapted:
        config, start, examples = self.config, self.prepare(support, mode), support.flatten(1, 2)
        steps = config.inner_steps if self.training else config.test_steps or config.inner_steps
        objective = self.objective(support, start.hooks)
        weights = descend(start.weights, objective, config.inner_rate, steps, config.second_order)

        def classify(images: Tensor) -> Tensor:
            if not mode.alone:
                return self.logits(weights, images, start.hooks)
            count = examples.shape[1]
            return self.logits(weights, torch.cat([examples, images], 1), start.hooks, count)[:, count:]

        return Adapted(classify, start.penalty)

    def objective(self, support: Tensor, hooks: Hooks = NO_HOOKS) -> Objective:
        return differentiate(
            lambda weights: cross_entropy(self.logits(weights, support.flatten(1, 2), hooks))
        )

    def logits(self, weights: Tensor, images: Tensor, hooks: Hooks, reference: int | None = None) -> Tensor:
        body, head = weights.split([len(self.backbone.start), len(self.head)], 1)
        return linear_logits(head, self.backbone(images, body, hooks, reference))

    def inspect(self, support: Tensor) -> dict[str, Tensor]:
        config, start = self.config, self.prepare(support, self.mode)
        objective = self.objective(support, start.hooks)
        path = rehearse(start.weights, objective, config.inner_rate, config.inner_steps, ["weight"])
        return {"path": torch.cat(path, 1)} | (
            {} if start.embedding is None else {"embedding": start.embedding}
        )


class FirstOrderConfig(MamlConfig):
    second_order: Literal[False] = False


class FirstOrderMaml(Maml):
    Config = FirstOrderConfig
