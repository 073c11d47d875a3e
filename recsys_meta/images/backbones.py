"""Conv-4, ResNet-12 and ResNet-18 as functions of flat weights [tasks, size], without running statistics."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, max_pool2d

from recsys_meta.images.config import ImageConfig
from recsys_meta.images.convolution import convolve, normalise, side_by_side
from recsys_meta.meta.inner_loop import unflatten

RESNET_WIDTHS = 64, 128, 256, 512
LEAK = 0.1

Step = Callable[[Tensor], Tensor]
Hook = Callable[[int, Tensor], Tensor]  # a block's number and its activations -> new activations


def _unchanged(block: int, hidden: Tensor) -> Tensor:
    return hidden


class Hooks(NamedTuple):
    """Where a method may change a block's activations."""

    before_activation: Hook = _unchanged
    after_block: Hook = _unchanged


NO_HOOKS = Hooks()


class Layer(NamedTuple):
    """A convolution and its batch norm, whose shift stands in for the bias."""

    inputs: int
    outputs: int
    side: int = 3
    stride: int = 1

    def fresh_weights(self) -> list[Tensor]:
        kernel = nn.init.xavier_uniform_(torch.empty(self.outputs, self.inputs, self.side, self.side))
        return [kernel.permute(0, 2, 3, 1), torch.ones(self.outputs), torch.zeros(self.outputs)]


class Backbone(nn.Module):
    """A subclass lists its blocks' layers, and says how a block joins them and how it ends."""

    large: ClassVar[bool] = True  # too large for a gate with an output for every weight

    def __init__(self, blocks: Sequence[Sequence[Layer]], cells: int = 1) -> None:
        """`cells` is the number of places in the image that the features keep apart."""
        super().__init__()
        self.blocks, self.cells = blocks, cells
        self.widths = [block[-1].outputs for block in blocks]
        self.width = cells * self.widths[-1]
        parts = [part for block in blocks for layer in block for part in layer.fresh_weights()]
        self.shapes = [tuple(part.shape) for part in parts]
        self.start = nn.Parameter(torch.cat([part.flatten() for part in parts]))

    def forward(
        self,
        images: Tensor,
        weights: Tensor | None = None,
        hooks: Hooks = NO_HOOKS,
        reference: int | None = None,
    ) -> Tensor:
        """[tasks, images, ...] -> [tasks, images, width]. `reference` is for `normalise`."""
        tasks, count = images.shape[:2]
        parts = iter(unflatten(self.start.expand(tasks, -1) if weights is None else weights, self.shapes))
        hidden = side_by_side(images)
        for number, block in enumerate(self.blocks):
            hidden = self.join([_bind(layer, parts, reference) for layer in block], hidden)
            hidden = self.activate(number, hooks.before_activation(number, hidden))
            hidden = hooks.after_block(number, hidden)
        features = hidden.mean((2, 3)) if self.cells == 1 else hidden
        return features.reshape(count, tasks, self.width).transpose(0, 1)

    def join(self, layers: list[Step], hidden: Tensor) -> Tensor:
        raise NotImplementedError

    def activate(self, block: int, hidden: Tensor) -> Tensor:
        raise NotImplementedError


class Conv4(Backbone):
    large = False

    def __init__(self, config: ImageConfig, widths: Sequence[int] | None = None) -> None:
        widths = [config.colours, *(widths or [config.channels] * 4)]
        blocks = [[Layer(*pair, stride=2 if config.strided else 1)] for pair in pairwise(widths)]
        super().__init__(blocks, 1 if config.global_pool else config.final_side**2)
        self.strided = config.strided

    def join(self, layers: list[Step], hidden: Tensor) -> Tensor:
        return layers[0](hidden)

    def activate(self, block: int, hidden: Tensor) -> Tensor:
        return (hidden if self.strided else max_pool2d(hidden, 2)).relu()


class ResNet12(Backbone):
    def __init__(self, config: ImageConfig) -> None:
        super().__init__(
            [
                [Layer(inputs, width), Layer(width, width), Layer(width, width), Layer(inputs, width, side=1)]
                for inputs, width in pairwise([config.colours, *RESNET_WIDTHS])
            ]
        )

    def join(self, layers: list[Step], hidden: Tensor) -> Tensor:
        first, second, third, shortcut = layers
        return third(leaky_relu(second(leaky_relu(first(hidden), LEAK)), LEAK)) + shortcut(hidden)

    def activate(self, block: int, hidden: Tensor) -> Tensor:
        return leaky_relu(max_pool2d(hidden, 2), LEAK)


class ResNet18(Backbone):
    """Block 0 is the stem, and blocks 1 to 8 are the four stages' two each."""

    def __init__(self, config: ImageConfig) -> None:
        blocks = [[Layer(config.colours, RESNET_WIDTHS[0], side=7, stride=2)]]
        for inputs, width in pairwise([RESNET_WIDTHS[0], *sorted(RESNET_WIDTHS * 2)]):
            stride = width // inputs
            shortcut = [Layer(inputs, width, side=1, stride=stride)] if stride > 1 else []
            blocks.append([Layer(inputs, width, stride=stride), Layer(width, width), *shortcut])
        super().__init__(blocks)

    def join(self, layers: list[Step], hidden: Tensor) -> Tensor:
        if len(layers) == 1:
            return layers[0](hidden)
        first, second, *shortcut = layers
        return second(first(hidden).relu()) + (shortcut[0](hidden) if shortcut else hidden)

    def activate(self, block: int, hidden: Tensor) -> Tensor:
        return (hidden if block else max_pool2d(hidden, 3, stride=2, padding=1)).relu()


BACKBONES: dict[str, Callable[[ImageConfig], Backbone]] = {
    "conv4": Conv4,
    "resnet12": ResNet12,
    "resnet18": ResNet18,
}


def _bind(layer: Layer, parts: Iterator[Tensor], reference: int | None) -> Step:
    """The layer as a function, with the next three parts as its weights."""
    kernels, scale, shift = next(parts), next(parts), next(parts)
    return lambda hidden: normalise(convolve(hidden, kernels, layer.stride), scale, shift, reference)
