"""CTML's path learners (Peng and Pan, 2023). Each reads every coordinate's path with the same weights.

All map a path, a list of points [tasks, inputs, size], to one number a coordinate: [tasks, size].
"""

from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor, nn

HIDDEN = 4

PathLearnerName = Literal["gru", "linear", "dense", "attention"]


class GruPathLearner(nn.Module):
    """Equation 2. Unlike `torch.nn.GRUCell`, it resets the state before the matrix product."""

    def __init__(self, points: int, inputs: int) -> None:
        super().__init__()
        self.reset, self.update, self.candidate = (_Gate(inputs) for _ in range(3))
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, path: list[Tensor]) -> Tensor:
        *_, (state, _, _) = self.unroll(path)
        return _mix(self.output.weight, state)[:, 0] + self.output.bias

    def unroll(self, path: list[Tensor]) -> Iterator[tuple[Tensor, Tensor | None, Tensor]]:
        """State, reset gate and update gate [tasks, HIDDEN, size] by point. The first resets nothing."""
        update = self.update(path[0]).sigmoid_()
        state = update * self.candidate(path[0]).tanh_()
        yield state, None, update
        for point in path[1:]:
            reset, update = self.reset(point, state).sigmoid_(), self.update(point, state).sigmoid_()
            state = torch.lerp(state, self.candidate(point, reset * state).tanh_(), update)
            yield state, reset, update


class _Gate(nn.Module):
    """W [state, point], with W kept in two halves so that the inputs need no joining."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.of_point = nn.Parameter(nn.init.xavier_uniform_(torch.empty(HIDDEN, inputs)))
        self.of_state = nn.Parameter(nn.init.xavier_uniform_(torch.empty(HIDDEN, HIDDEN)))

    def forward(self, point: Tensor, state: Tensor | None = None) -> Tensor:
        total = _mix(self.of_point, point)
        return total if state is None else total.baddbmm_(self.of_state.expand(state.shape[0], -1, -1), state)


def _mix(matrix: Tensor, channels: Tensor) -> Tensor:
    """Coordinates run along the last axis, which keeps these tiny products vectorised."""
    return torch.bmm(matrix.expand(channels.shape[0], -1, -1), channels)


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
        angles = torch.arange(points)[:, None] / 10_000 ** (channel // 2 * 2 / inputs)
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
