"""Layers that several recommenders share."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING, Vocabulary
from recsys_meta.meta.inner_loop import unflatten

MOST_IDS = 50_000  # items with an id embedding; the rarer ones have their fields only
HIDDEN_IDS = 0.05  # the share of ids that training hides, which teaches the row that unrated items get
SPREAD = 0.05  # the standard deviation of fresh embeddings


class FieldEmbedding(nn.Module):
    """Codes [rows, slots] -> [rows, fields, width]: the mean over each field's values, or zeros."""

    slots_of_fields: Tensor

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__()
        self.table = embedding(vocabulary.size, width)
        self.table.padding_idx = MISSING  # spares the backward pass the many empty slots
        owners = vocabulary.owners
        self.fields = owners[-1] + 1
        self.register_buffer("slots_of_fields", torch.eye(self.fields)[:, owners], persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        present = self.slots_of_fields * (codes != MISSING)[:, None]
        return (present / present.sum(-1, keepdim=True).clamp_min(1)) @ self.table(codes)


class ItemEmbedding(nn.Module):
    """An item's id and fields, side by side: [items, self.width]."""

    id_rows: Tensor

    def __init__(self, data: TrainingData, width: int) -> None:
        super().__init__()
        counts = np.bincount(data.items, minlength=data.item_count + 1)
        rated = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_IDS)]
        id_rows = torch.zeros(len(counts), dtype=torch.long)
        id_rows[rated] = 1 + torch.arange(len(rated))
        self.register_buffer("id_rows", id_rows, persistent=False)
        self.ids = embedding(1 + len(rated), width)
        self.fields = FieldEmbedding(data.item_vocabulary, width)
        self.width = width * (1 + self.fields.fields)

    def forward(self, rows: Tensor, fields: Tensor) -> Tensor:
        ids = self.id_rows[rows]
        if self.training:
            ids = ids * (torch.rand(ids.shape, device=ids.device) >= HIDDEN_IDS)
        return torch.cat([self.ids(ids), self.fields(fields).flatten(1)], 1)


class UserEmbedding(nn.Module):
    """A user's id and profile, side by side: [users, self.width]. All new users share one id."""

    def __init__(self, data: TrainingData, width: int, known_users: bool) -> None:
        super().__init__()
        self.ids = embedding(1 + data.user_count * known_users, width)
        self.fields = FieldEmbedding(data.user_vocabulary, width)
        self.width = width * (1 + self.fields.fields)

    def forward(self, user: Tensor, profile: Tensor) -> Tensor:
        return torch.cat([self.ids(user), self.fields(profile).flatten(1)], 1)


class FastLayers(nn.Module):
    """Dense layers with `activation` between them, run with each user's own weights. All begin at `start`.

    Behind a gate that starts at one half, a `gain` of 2 gives the usual start.
    """

    def __init__(
        self,
        widths: Sequence[int],
        output_bias: float = 0.0,
        gain: float = 1.0,
        activation: Callable[[Tensor], Tensor] = torch.relu,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.shapes = [
            shape for fan_in, fan_out in pairwise(widths) for shape in ((fan_in, fan_out), (1, fan_out))
        ]
        parts = [torch.zeros(shape) for shape in self.shapes]
        for matrix in parts[::2]:
            nn.init.xavier_uniform_(matrix)
        parts[-1] += output_bias
        self.start = nn.Parameter(gain * torch.cat([part.flatten() for part in parts]))
        self.size = len(self.start)

    def forward(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """weights [users, size]; inputs [users, items, widths[0]] -> [users, items, widths[-1]]"""
        parts = unflatten(weights, self.shapes)
        for layer, (matrix, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            inputs = torch.baddbmm(bias, self.activation(inputs) if layer else inputs, matrix)
        return inputs


def embedding(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(SPREAD * torch.randn(rows, width), freeze=False)


def quiet_linear(inputs: int, outputs: int, gain: float = 0.1) -> nn.Linear:
    """A layer that starts small, so that at first it barely disturbs what it is added to."""
    layer = nn.Linear(inputs, outputs)
    layer.weight.data *= gain
    nn.init.zeros_(layer.bias)
    return layer


def beside(user: Tensor, items: Tensor) -> Tensor:
    """user [users, a] joined to each of items [users, items, b] -> [users, items, a + b]"""
    return torch.cat([user[:, None].expand(-1, items.shape[1], -1), items], -1)


def support_mean(values: Tensor, mask: Tensor) -> Tensor:
    """values [users, support, width] -> [users, width], zeros for a user with no ratings."""
    shares = mask / mask.sum(1, keepdim=True).clamp_min(1)
    return (shares[..., None] * values).sum(1)
