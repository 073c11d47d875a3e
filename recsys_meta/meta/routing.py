"""MRM's routers: from a task's embedding [tasks, width] to a soft permutation [tasks, channels, channels].

Output channel a is the sum over b of matrix[a, b] * input channel b. Noise is drawn in training only.
"""

import math

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from recsys_meta.errors import UserError
from recsys_meta.storage import Record

REACH = 12.0  # how far a task can move a logit: far enough to overturn the start
STRAIGHT = 6.0  # the starting logit in favour of going straight, so that a fresh router is near the identity
SINKHORN_ROUNDS = 20


class RoutingConfig(Record):
    temperature: PositiveFloat = 1.0
    annealing_steps: NonNegativeInt = 0  # training steps in which the temperature halves; 0: it stays
    final_temperature: PositiveFloat = 0.1  # where annealing stops
    hard_switches: bool = False  # Beneš only: whole permutations, with the gradient of the soft ones


class Router(nn.Module):
    """The head that both routers share: logits = bias + REACH * tanh(linear(embedding))."""

    temperature: Tensor

    def __init__(self, config: RoutingConfig, width: int, bias: Tensor) -> None:
        super().__init__()
        self.config = config
        self.bias = nn.Parameter(bias)
        self.head = nn.Linear(width, bias.numel(), bias=False)
        nn.init.normal_(self.head.weight, std=1 / (REACH * width**0.5))
        self.register_buffer("temperature", torch.tensor(config.temperature))

    def logits(self, embedding: Tensor) -> Tensor:
        """[tasks, *bias.shape], with noise in training, over the temperature."""
        logits = self.bias + REACH * self.head(embedding).tanh().unflatten(1, self.bias.shape)
        if not self.training:
            return logits / self.temperature
        if self.config.annealing_steps:
            cooled = self.temperature * 0.5 ** (1 / self.config.annealing_steps)
            self.temperature.copy_(cooled.clamp_min(self.config.final_temperature))
        uniform = torch.rand_like(logits).clamp_min(torch.finfo(logits.dtype).tiny)
        return (logits + self.noise(uniform)) / self.temperature.clone()

    def noise(self, uniform: Tensor) -> Tensor:
        """Gumbel noise."""
        return -(-uniform.log()).log()


class SinkhornRouter(Router):
    """Gumbel-Sinkhorn: a logit for every pair of channels."""

    def __init__(self, config: RoutingConfig, width: int, channels: int) -> None:
        if config.hard_switches:
            raise UserError("hard_switches needs the Beneš router: Sinkhorn's has no switches")
        super().__init__(config, width, (STRAIGHT + math.log(channels)) * torch.eye(channels))

    def forward(self, embedding: Tensor) -> Tensor:
        logits = self.logits(embedding)
        for _ in range(SINKHORN_ROUNDS):
            logits = logits.log_softmax(2).log_softmax(1)
        return logits.exp()


class BenesRouter(Router):
    """Gumbel-Beneš: a logit for each switch of a network that can make every permutation."""

    partners: Tensor
    switches: Tensor
    identity: Tensor

    def __init__(self, config: RoutingConfig, width: int, channels: int) -> None:
        if channels < 2 or channels.bit_count() != 1:
            raise UserError(f"Beneš routing needs a power of two of channels, such as 32, not {channels}")
        positions = _benes_positions(channels)
        super().__init__(config, width, torch.full((len(positions), channels // 2), -STRAIGHT))
        # Each row of the matrix stays where it is, and meets its partner at one switch of each layer.
        self.register_buffer("partners", positions.argsort(1).gather(1, positions ^ 1), persistent=False)
        self.register_buffer("switches", positions // 2, persistent=False)
        self.register_buffer("identity", torch.eye(channels), persistent=False)

    def forward(self, embedding: Tensor) -> Tensor:
        crossing = self.logits(embedding).sigmoid()
        if self.config.hard_switches:
            crossing = crossing.round().detach() + (crossing - crossing.detach())
        return self.matrix(crossing)

    def noise(self, uniform: Tensor) -> Tensor:
        """The difference of two Gumbel draws, for crossing and for going straight, is logistic."""
        return uniform.logit()

    def matrix(self, crossing: Tensor) -> Tensor:
        """How far each switch crosses [tasks, layers, channels / 2] -> [tasks, channels, channels]"""
        shares = crossing.gather(2, self.switches.expand(crossing.shape[0], -1, -1))
        matrix = self.identity[None]
        for share, partners in zip(shares[..., None].unbind(1), self.partners, strict=True):
            matrix = torch.addcmul(matrix, share, matrix.index_select(1, partners) - matrix)
        return matrix


def sharpness(matrices: Tensor) -> Tensor:
    """The mean row maximum of each matrix: 1 for a permutation, 1 / channels for plain averaging."""
    return matrices.amax(-1).mean(-1)


def _benes_positions(channels: int) -> Tensor:
    """[layers, channels]: where each channel enters each layer while no switch crosses.

    Switch k joins positions 2k and 2k + 1. Between layers, ever smaller blocks are split into their even
    and odd positions. The second half of the network undoes the splits, so it mirrors the first.
    """
    orders = [torch.arange(channels)]
    for depth in range(channels.bit_length() - 2):
        orders.append(orders[-1].view(2**depth, -1, 2).mT.flatten())
    return torch.stack(orders + orders[-2::-1]).argsort(1)
