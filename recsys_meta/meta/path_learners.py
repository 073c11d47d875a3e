"""CTML's path learners (Peng and Pan, 2023). Each reads every coordinate's path with the same weights.

All map a path, a list of points [tasks, inputs, size], to one number a coordinate: [tasks, size].
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, Literal

import torch
from torch import Tensor, nn

HIDDEN = 4  # units of a path learner
LONGEST_WAVE = 10_000  # of the positional encoding, as in the Transformer
CACHED_COORDINATES = 40_000  # how many the GRU works on at once, so as to stay in a CPU's cache

PathLearnerName = Literal["gru", "linear", "dense", "attention"]


class GruPathLearner(nn.Module):
    """Equation 2. Unlike `torch.nn.GRUCell`, it resets the state before the matrix product."""

    fused = False  # train through `torch.compile`

    def __init__(self, points: int, inputs: int) -> None:
        super().__init__()
        self.reset, self.update, self.candidate = (_Gate(inputs) for _ in range(3))
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, path: list[Tensor]) -> Tensor:
        if self.training and self.fused:
            return self._read(path, torch.compile(self.advance, dynamic=False))
        if self.training and path[0].is_cpu:
            tasks = math.ceil(CACHED_COORDINATES / path[0].shape[-1])
            blocks = zip(*(point.split(tasks) for point in path), strict=True)
            return torch.cat([self._read(block, self.advance) for block in blocks])
        return self._read(path, self.advance)

    def advance(self, state: Tensor | None, point: Tensor) -> Tensor:
        """The next state [tasks, HIDDEN, size]. None stands for the zeros before the first point."""
        update = self.update(point, state).sigmoid_()
        if state is None:
            return update * _tanh(self.candidate(point))
        reset = self.reset(point, state).sigmoid_()
        return torch.lerp(state, _tanh(self.candidate(point, reset * state)), update)

    def mean_gates(self, path: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The reset gate [tasks, points - 1], idle at the first, and the update gate [tasks, points]."""
        after = accumulate(path[1:], self.advance, initial=self.advance(None, path[0]))
        steps = list(zip(path, [None, *after], strict=False))  # each point, with the state before it
        resets, updates = (
            torch.stack([gate(point, state).sigmoid().mean((1, 2)) for point, state in steps], 1)
            for gate in (self.reset, self.update)
        )
        return resets[:, 1:], updates

    def _read(self, path: Sequence[Tensor], advance: Callable[[Any, Tensor], Tensor]) -> Tensor:
        state = reduce(advance, path[1:], advance(None, path[0]))
        return _mix(self.output.weight, state)[:, 0] + self.output.bias


class _Gate(nn.Module):
    """W [state, point], with W kept in two halves so that the inputs need no joining."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.of_point = nn.Parameter(nn.init.xavier_uniform_(torch.empty(HIDDEN, inputs)))
        self.of_state = nn.Parameter(nn.init.xavier_uniform_(torch.empty(HIDDEN, HIDDEN)))

    def forward(self, point: Tensor, state: Tensor | None = None) -> Tensor:
        total = _mix(self.of_point, point)
        return total if state is None else _mix(self.of_state, state, onto=total)


def _mix(matrix: Tensor, channels: Tensor, onto: Tensor | None = None) -> Tensor:
    """matrix @ channels [tasks, channels, size], added in place to `onto`.

    Coordinates run along the last axis, which keeps these tiny products vectorised. A copy of the matrix
    for each task spreads the sum in its gradient over a whole GPU.
    """
    matrices = matrix.expand(channels.shape[0], -1, -1)
    if torch.compiler.is_dynamo_compiling():  # the compiler fuses plain products, but not matrix products
        terms = (matrices[..., at, None] * channels[:, None, at] for at in range(matrix.shape[1]))
        return sum(terms, matrix.new_zeros(()) if onto is None else onto)
    return matrices.bmm(channels) if onto is None else onto.baddbmm_(matrices, channels)


def _tanh(values: Tensor) -> Tensor:
    """2 sigmoid(2x) - 1, since the sigmoid's CPU kernel is several times as fast. It overwrites `values`."""
    return torch.add(values.new_full((), -1), values.mul_(2).sigmoid_(), alpha=2)


class LinearPathLearner(nn.Module):
    """Equation 10."""

    def __init__(self, points: int, inputs: int) -> None:
        super().__init__()
        self.layers: nn.Module = nn.Linear(points * inputs, 1)

    def forward(self, path: list[Tensor]) -> Tensor:
        return self.layers(torch.cat(path, 1).mT)[..., 0]


class DensePathLearner(LinearPathLearner):
    """Equation 11, with two layers."""

    def __init__(self, points: int, inputs: int) -> None:
        super().__init__(points, inputs)
        self.layers = nn.Sequential(
            nn.Linear(points * inputs, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, 1), nn.Tanh()
        )


class AttentionPathLearner(nn.Module):
    """Equation 12, with one layer. Only the last row is read, which the causal mask leaves whole."""

    positions: Tensor

    def __init__(self, points: int, inputs: int) -> None:
        super().__init__()
        channel = torch.arange(inputs)
        angles = torch.arange(points)[:, None] / LONGEST_WAVE ** (channel // 2 * 2 / inputs)
        positions = torch.where(channel % 2 == 0, angles.sin(), angles.cos())
        self.register_buffer("positions", positions, persistent=False)
        self.query, self.key, self.value = (nn.Linear(inputs, width) for width in (HIDDEN, HIDDEN, 1))

    def forward(self, path: list[Tensor]) -> Tensor:
        points = torch.stack(path).mT + self.positions[:, None, None]  # [points, tasks, size, inputs]
        similarity = (self.query(points[-1]).tanh() * self.key(points).tanh()).sum(-1) / HIDDEN**0.5
        return (similarity.softmax(0) * self.value(points)[..., 0].tanh()).sum(0)


PATH_LEARNERS = {
    "gru": GruPathLearner,
    "linear": LinearPathLearner,
    "dense": DensePathLearner,
    "attention": AttentionPathLearner,
}
