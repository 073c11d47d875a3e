"""URL's channel adapters (Li et al., 2022): a task adapts the head and a scale and shift after each block."""

import torch
from torch import Tensor

from recsys_meta.images.backbones import Hooks
from recsys_meta.images.convolution import per_channel
from recsys_meta.images.methods.base import linear_logits
from recsys_meta.images.methods.maml import Maml


class Url(Maml):
    """The fast weights are the adapters, which start as the identity in every task, and the head."""

    def shared_start(self, tasks: int) -> Tensor:
        adapters = self.head.new_zeros(2 * sum(self.backbone.widths))
        return torch.cat([adapters, self.head]).expand(tasks, -1)

    def logits(self, weights: Tensor, images: Tensor, hooks: Hooks, reference: int | None = None) -> Tensor:
        *adapters, head = weights.split([*(2 * width for width in self.backbone.widths), len(self.head)], 1)

        def adapter(block: int, hidden: Tensor) -> Tensor:
            gain, shift = adapters[block].chunk(2, 1)
            return per_channel(hidden, 1 + gain, shift)

        return linear_logits(head, self.backbone(images, None, Hooks(after_block=adapter), reference))
