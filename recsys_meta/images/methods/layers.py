"""What HSML, ARML and CTML share: a gated start and a set autoencoder."""

from math import prod
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from recsys_meta.images.methods.encoders import EncoderName
from recsys_meta.images.methods.maml import Maml, MamlConfig
from recsys_meta.meta.inner_loop import unflatten


class GatedConfig(MamlConfig):
    task_width: PositiveInt = 128
    encoder: EncoderName = "conv4"

    former = {"encoder": "shallow"}


class GatedMaml(Maml):
    """MAML from the shared start times a gate. A ResNet has one gate for each output channel of a tensor."""

    gain = 2.0

    def __init__(self, config: GatedConfig, classes: int) -> None:
        super().__init__(config, classes)
        self.gates = sum(shape[0] if self.backbone.large else prod(shape) for shape in self.shapes)

    def gated_start(self, gate: Tensor) -> Tensor:
        """gate [tasks, self.gates] -> weights [tasks, size]"""
        if self.backbone.large:
            parts = zip(gate.split([shape[0] for shape in self.shapes], 1), self.shapes, strict=True)
            gate = torch.cat([part.repeat_interleave(prod(shape[1:]), 1) for part, shape in parts], 1)
        return gate * self.shared_start(len(gate))

    def per_gate(self, values: Tensor) -> Tensor:
        """[tasks, inputs, size] -> the mean over the weights behind each gate [tasks, inputs, self.gates]"""
        if not self.backbone.large:
            return values
        parts = unflatten(values.flatten(0, 1), [(shape[0], prod(shape[1:])) for shape in self.shapes])
        return torch.cat([part.mean(2) for part in parts], 1).unflatten(0, values.shape[:2])


class AutoencoderConfig(GatedConfig):
    aggregator: Literal["gru", "mean"] = "gru"  # "mean" ignores the order of the rows
    reconstruction_weight: NonNegativeFloat = 0.01


def set_autoencoder(config: AutoencoderConfig, inputs: int) -> nn.Module:
    """Rows [tasks, rows, inputs] -> their code [tasks, task_width], and the error of rebuilding them."""
    return {"gru": GruAutoencoder, "mean": MeanAutoencoder}[config.aggregator](inputs, config.task_width)


class GruAutoencoder(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.reader, self.writer = nn.GRUCell(inputs, width), nn.GRUCell(inputs, width)
        self.output = nn.Linear(width, inputs)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        state, states, rebuilt = None, [], [torch.zeros_like(rows[:, 0])]
        for row in rows.unbind(1):
            states.append(state := self.reader(row, state))
        for _ in states:
            state = self.writer(rebuilt[-1], state)
            rebuilt.append(self.output(state))
        return torch.stack(states).mean(0), mse_loss(torch.stack(rebuilt[:0:-1], 1), rows)


class MeanAutoencoder(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.reader, self.output = nn.Linear(inputs, width), nn.Linear(width, inputs)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.reader(rows).tanh()
        return codes.mean(1), mse_loss(self.output(codes), rows)


def with_labels(features: Tensor) -> Tensor:
    """[tasks, ways, shots, width] -> [tasks, ways * shots, width + ways]"""
    tasks, ways, shots, _ = features.shape
    labels = torch.eye(ways, device=features.device)[:, None].expand(tasks, ways, shots, ways)
    return torch.cat([features, labels], 3).flatten(1, 2)
