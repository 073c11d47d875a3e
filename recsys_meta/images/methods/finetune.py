"""The baselines without meta-learning: train on all classes at once, then fit a new head to each task."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.images.config import ImageConfig
from recsys_meta.images.methods.base import Adapted, Learner, Mode, cross_entropy, embed, linear_logits
from recsys_meta.images.tasks import Tasks
from recsys_meta.meta.inner_loop import descend, differentiate

MANY_CLASSES = 200  # above this, cosines need a larger scale to tell the classes apart
TEMPERATURE = 4.0  # of distillation


class FinetuneConfig(ImageConfig):
    head_steps: PositiveInt = 100
    head_rate: PositiveFloat = 0.02


class Finetune(Learner):
    """Chen et al. (2019)'s Baseline. It trains on the images of the same tasks as the other methods."""

    Config = FinetuneConfig

    def __init__(self, config: FinetuneConfig, classes: int) -> None:
        super().__init__(config, classes)
        self.classes = classes
        self.head = nn.Parameter(self.fresh_head(0.01 * torch.randn(1, classes, self.backbone.width)))

    def fresh_head(self, class_means: Tensor) -> Tensor:
        """[tasks, classes, width] -> flat weights [tasks, size]"""
        tasks, classes, width = class_means.shape
        return class_means.new_zeros(tasks, classes * (width + 1))

    def logits(self, head: Tensor, features: Tensor) -> Tensor:
        return linear_logits(head, features)

    def adapt(self, support: Tensor, mode: Mode) -> Adapted:
        def classify(images: Tensor) -> Tensor:
            examples, features = embed(self.backbone, support, images, mode.alone)
            objective = differentiate(lambda head: cross_entropy(self.logits(head, examples.flatten(1, 2))))
            start = self.fresh_head(examples.mean(2))
            return self.logits(
                descend(start, objective, self.config.head_rate, self.config.head_steps), features
            )

        return Adapted(classify)

    def forward(self, tasks: Tasks) -> Tensor:
        return self.class_loss(self.class_logits(tasks), tasks)

    def class_logits(self, tasks: Tasks) -> Tensor:
        """Of all the images, over all the training classes: [images, classes]."""
        features = self.backbone(torch.cat([tasks.support, tasks.query], 2).flatten(1, 2))
        return self.logits(self.head, features.flatten(0, 1)[None])[0]

    def class_loss(self, logits: Tensor, tasks: Tasks) -> Tensor:
        labels = tasks.classes.flatten().repeat_interleave(len(logits) // tasks.classes.numel())
        return functional.cross_entropy(logits, labels)


class FinetuneDistance(Finetune):
    """Their Baseline++: logits are scaled cosines."""

    def fresh_head(self, class_means: Tensor) -> Tensor:
        return class_means.flatten(1)

    def logits(self, head: Tensor, features: Tensor) -> Tensor:
        directions = functional.normalize(head.unflatten(1, (-1, features.shape[2])), dim=2)
        scale = 10 if self.classes > MANY_CLASSES else 2
        return scale * functional.normalize(features, dim=2) @ directions.mT


class FinetuneDistill(Finetune):
    """Tian et al. (2020): a second generation learns from the labels and from the first one's answers."""

    Teacher = Finetune

    def learn_from(self, teacher: Finetune) -> None:
        self.teacher_logits = teacher.requires_grad_(False).class_logits

    def forward(self, tasks: Tasks) -> Tensor:
        logits = self.class_logits(tasks)
        own, taught = ((each / TEMPERATURE).log_softmax(1) for each in (logits, self.teacher_logits(tasks)))
        divergence = functional.kl_div(own, taught, reduction="batchmean", log_target=True)
        return (self.class_loss(logits, tasks) + TEMPERATURE**2 * divergence) / 2
