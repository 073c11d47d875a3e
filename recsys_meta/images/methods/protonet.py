"""Prototypical networks (Snell et al., 2017): an image belongs to the nearest class mean."""

from torch import Tensor

from recsys_meta.images.methods.base import Adapted, Learner, Mode, embed


class ProtoNet(Learner):
    def adapt(self, support: Tensor, mode: Mode) -> Adapted:
        return Adapted(lambda images: prototype_logits(*embed(self.backbone, support, images, mode.alone)))


def prototype_logits(support_features: Tensor, features: Tensor) -> Tensor:
    """Minus the squared distance from features [tasks, images, width] to each class's mean."""
    return -(features[:, :, None] - support_features.mean(2)[:, None]).square().sum(3)
