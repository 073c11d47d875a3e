"""The two heads, with their losses: the chance of each rating, and a score for the whole catalogue."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.methods.ctml_plus.batches import FoldBatch
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.ctml_plus.items import HEAD_WIDTH, ItemEncoder
from recsys_meta.methods.ctml_plus.links import FIRST_POWERS
from recsys_meta.methods.ctml_plus.users import UserSummary
from recsys_meta.methods.layers import quiet_linear

SCORE_WEIGHT = 0.5  # of the adapted score's squared error, beside the cross-entropy
FOCUS = 0.3  # a like counts by its chance to this power, which bends the loss towards the top of the list
NEVER = -1e4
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
        return _weighted_mean(errors, batch.query_mask / (batch.query_mask.sum(1, keepdim=True) + 8))


class RankingHead(nn.Module):
    """An item's logit is `query @ key + log(1 + its boosts)`. Each rated item boosts those it links to."""

    def __init__(self, items: ItemEncoder, user_width: int, pooled_width: int, grades: int) -> None:
        super().__init__()
        self.of_user = quiet_linear(user_width, items.embedded + 1)
        self.of_user.bias.data[-1] = 1  # of the log popularity
        self.of_pooled = nn.Parameter(0.005 * torch.randn(pooled_width, items.embedded + 1))
        self.affinity = nn.Parameter(torch.full((items.embedded,), 4.0))
        self.link_powers = nn.Parameter(torch.tensor(FIRST_POWERS))
        self.link_grades = nn.Parameter(torch.full((grades,), 2.5))

    def query(self, user: Tensor, pooled: Tensor, lean: float = 1.0) -> Tensor:
        """It starts as the mean embedding of the rated items. Shrinking it leans on the links."""
        rows, columns = self.of_pooled.shape
        direct = functional.pad(self.affinity.diag(), (0, 1, 0, rows - columns + 1))
        weights = torch.cat([self.of_user.weight.T, self.of_pooled + direct]) / lean
        return torch.addmm(self.of_user.bias / lean, torch.cat([user, pooled], 1), weights)

    def strengths(self, measures: Tensor) -> Tensor:
        """[..., measures, links] -> [..., links]"""
        return (self.link_powers[:, None] * measures).sum(-2).exp()

    def boosts(self, summary: UserSummary, strengths: Tensor) -> Tensor:
        """strengths [users, support, links] -> [users, support * links]"""
        return (strengths * (summary.grades @ self.link_grades.exp()[:, None] * summary.shares)).flatten(1)

    def loss(self, batch: FoldBatch, summary: UserSummary, logits: Tensor) -> Tensor:
        """How surprising the liked query items are among the candidates. logits [users, candidates]"""
        boosts = self.boosts(summary, self.strengths(batch.measures))
        totals = logits.new_zeros(len(logits), logits.shape[1] + 1).scatter_add(
            1, batch.linked.flatten(1), boosts
        )
        logits = logits + totals[:, :-1].log1p() - batch.candidates.log_chances
        logits = logits.scatter_add(1, batch.support.items, NEVER * batch.support.mask)
        log_chances = logits.log_softmax(1).gather(1, batch.query_items)
        weights = batch.query_likes / (batch.query_likes.sum(1, keepdim=True) + 2).sqrt()
        return _weighted_mean(-log_chances, weights * (FOCUS * log_chances.detach()).exp())


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (weights * values).sum() / weights.sum().clamp_min(TINY)
