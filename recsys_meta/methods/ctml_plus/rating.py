"""The rating head, with its loss: the chance of each rating."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.methods.ctml_plus.batches import FoldBatch
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.ctml_plus.items import HEAD_WIDTH, ItemEncoder
from recsys_meta.methods.layers import quiet_linear

SCORE_WEIGHT = 0.5  # of the adapted score's squared error, beside the cross-entropy
TINY = 1e-6


class RatingHead(nn.Module):
    """Logits over the scale's levels: their usual shares, tilted by the adapted score and then corrected."""

    levels: Tensor

    def __init__(self, events: Interactions, items: ItemEncoder, user_width: int) -> None:
        super().__init__()
        levels = len(events.levels)
        self.register_buffer("levels", torch.from_numpy(events.levels), persistent=False)
        self.item_widths, self.state_widths = items.widths, [items.inputs, HEAD_WIDTH, levels]
        self.of_user = quiet_linear(user_width, HEAD_WIDTH + levels, 0.3)
        self.of_score = nn.Parameter(0.5 * torch.randn(HEAD_WIDTH))
        self.tilt = nn.Parameter(1.2 * self.levels)
        self.output = nn.Parameter(0.01 * torch.randn(HEAD_WIDTH, levels))
        counts = np.bincount(nearest(events.levels, events.scores), minlength=levels) + 0.1
        self.of_user.bias.data[HEAD_WIDTH:] = torch.from_numpy(np.log(counts / counts.sum()))

    def state(self, user: Tensor, weights: Tensor) -> Tensor:
        return torch.cat([weights, self.of_user(user)], 1)

    def forward(
        self, state: Tensor, inputs: Tensor, offsets: Tensor, of_item: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Standardised scores [users, items, 1] and logits [users, items, levels], from parts of vectors."""
        weights, of_user, habits = state[:, None].split(self.state_widths, -1)
        scores = inputs @ weights.mT + offsets
        hidden = (of_item + of_user + scores * self.of_score).relu()
        return scores, hidden @ self.output + scores * self.tilt + habits

    def loss(self, batch: FoldBatch, state: Tensor, vectors: Tensor) -> Tensor:
        """vectors [candidates, width]. Users with few query ratings count less."""
        inputs, offsets, _, of_item = vectors.split(self.item_widths, -1)
        asked = (functional.embedding(batch.query_items, part) for part in (inputs, offsets, of_item))
        scores, logits = self(state, *asked)
        errors = functional.cross_entropy(logits.mT, batch.query_levels, reduction="none")
        errors = errors + SCORE_WEIGHT * (scores[..., 0] - self.levels[batch.query_levels]).square()
        return weighted_mean(errors, batch.query_mask / (batch.query_mask.sum(1, keepdim=True) + 8))


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (weights * values).sum() / weights.sum().clamp_min(TINY)
