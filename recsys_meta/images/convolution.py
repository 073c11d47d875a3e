"""Convolution and batch norm for many tasks at once, each with its own weights.

Tasks lie side by side along the channels: activations are [images, tasks * channels, height, width].
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional, grad

FAST_MULTIPLE = 4  # of input channels, which cuDNN's quick kernels need; an image has 1 or 3
EPSILON = 1e-5  # batch norm's own


def side_by_side(images: Tensor) -> Tensor:
    """[tasks, images, channels, height, width] -> activations"""
    return images.permute(1, 3, 4, 0, 2).flatten(3).contiguous().permute(0, 3, 1, 2)


def convolve(hidden: Tensor, kernels: Tensor, stride: int = 1) -> Tensor:
    """kernels [tasks, outputs, side, side, inputs]; padded so that only the stride changes the size."""
    if missing := -kernels.shape[4] % FAST_MULTIPLE:
        pixels = hidden.permute(0, 2, 3, 1).unflatten(3, (len(kernels), -1))
        hidden = functional.pad(pixels, (0, missing)).flatten(3).permute(0, 3, 1, 2)
        kernels = functional.pad(kernels, (0, missing))
    kernel = kernels.flatten(0, 1).permute(0, 3, 1, 2)
    options = {"stride": stride, "padding": kernels.shape[2] // 2, "groups": len(kernels)}
    return _Convolution.apply(None, hidden, kernel, (hidden.shape, kernel.shape, options))


def normalise(hidden: Tensor, scale: Tensor, shift: Tensor, reference: int | None = None) -> Tensor:
    """Batch norm within each task, by the statistics of its first `reference` images, or of all."""
    if reference is None:
        pixels = hidden.permute(0, 2, 3, 1)  # as a table of pixels, the second derivative sums far quicker
        table = functional.batch_norm(
            pixels.flatten(0, 2), None, None, scale.flatten(), shift.flatten(), True
        )
        return table.view(pixels.shape).permute(0, 3, 1, 2)
    variance, mean = torch.var_mean(hidden[:reference], (0, 2, 3), correction=0)
    scale = scale.flatten() * (variance + EPSILON).rsqrt()
    return per_channel(hidden, scale, shift.flatten() - mean * scale)


def per_channel(hidden: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """scale * hidden + shift, with one number of each for every task and channel."""
    return torch.addcmul(shift.reshape(-1, 1, 1), hidden, scale.reshape(-1, 1, 1))


class _Convolution(torch.autograd.Function):
    """Of output, input and kernel, computes the one that is None from the other two.

    All three are derivatives of sum(output * conv(input, kernel)), so the gradients of each are the other
    two. PyTorch's own second derivative of a grouped convolution loops over the groups, which are our tasks.
    """

    @staticmethod
    def forward(output: Any, hidden: Any, kernel: Any, geometry: Any) -> Tensor:
        hidden_shape, kernel_shape, options = geometry
        if output is None:
            return functional.conv2d(hidden, kernel, **options)
        if hidden is None:
            return grad.conv2d_input(hidden_shape, kernel, output, **options)
        return grad.conv2d_weight(hidden, kernel_shape, output, **options)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, context.geometry = inputs
        context.save_for_backward(*tensors)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        known = [gradient if tensor is None else tensor for tensor in context.saved_tensors]
        return tuple(
            _Convolution.apply(*known[:place], None, *known[place + 1 :], context.geometry)
            if needed
            else None
            for place, needed in enumerate(context.needs_input_grad)
        )
