"""Gradient descent on many tasks at once (MAML, Finn et al., 2017). Adapting returns new weights."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Literal, get_args

import torch
from torch import Tensor

# weights [tasks, size] -> each task's gradient [tasks, size] and loss [tasks]
Objective = Callable[[Tensor], tuple[Tensor, Tensor]]

PathInput = Literal["weight", "gradient", "fisher", "loss"]
PATH_INPUTS: tuple[PathInput, ...] = get_args(PathInput)


def differentiate(losses_of: Callable[[Tensor], Tensor]) -> Objective:
    """A task's loss depends on its own row of weights only, so one pass over the sum serves them all."""

    def total(weights: Tensor) -> tuple[Tensor, Tensor]:
        losses = losses_of(weights)
        return losses.sum(), losses

    return torch.func.grad(total, has_aux=True)


def descend(
    weights: Tensor, objective: Objective, rate: float | Tensor, steps: int, second_order: bool = False
) -> Tensor:
    """The weights after `steps` steps. First order treats each step's gradient as a constant."""
    for _ in range(steps):
        with torch.set_grad_enabled(second_order and torch.is_grad_enabled()):
            gradient, _ = objective(weights)
        weights = weights - rate * gradient
    return weights


@torch.no_grad()
def rehearse(
    weights: Tensor,
    objective: Objective,
    rate: float | Tensor,
    steps: int,
    inputs: Sequence[PathInput] = PATH_INPUTS,
) -> list[Tensor]:
    """The learning path, as a constant: `steps + 1` points of [tasks, inputs, size]."""
    path = []
    for _ in range(steps + 1):
        gradient, losses = objective(weights)
        point = {
            "weight": weights,
            "gradient": gradient,
            "fisher": gradient * gradient,
            "loss": losses[:, None].expand_as(weights),
        }
        path.append(torch.stack([point[name] for name in inputs], 1))
        weights = weights - rate * gradient
    return path


def unflatten(weights: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    """Cut [tasks, size] into one [tasks, *shape] view for each shape."""
    parts = weights.split([prod(shape) for shape in shapes], 1)
    return [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]
