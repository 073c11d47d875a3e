"""The ranking head for lasting taste, and how any query is scored and trained on a batch's candidates.

An item's logit is `query @ [key, trends] + log(1 + its boosts)`. An event boosts the items that it links to.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.inference.signals import links
from recsys_meta.methods.ctml_plus.batches import FoldBatch
from recsys_meta.methods.ctml_plus.items import ItemEncoder
from recsys_meta.methods.ctml_plus.rating import weighted_mean
from recsys_meta.methods.ctml_plus.users import UserSummary
from recsys_meta.methods.layers import quiet_linear

FIRST_GAINS = {links.COMPANION: 2.5, links.ALIKE: 1.0, links.NEW_ALIKE: 3.0}  # logarithms, before training
# A like counts by its chance to this power, which bends the loss towards the top of the list.
LASTING_FOCUS, NEXT_FOCUS = 0.3, 0.5
NEW_WEIGHT = 0.5  # of the loss on the order of new items
NEVER = -1e4


class Wish(NamedTuple):
    """What a batch of users is to be shown."""

    query: Tensor  # [users, key width and any trend features]
    weights: Tensor  # [users, events, link channels]


class RankingHead(nn.Module):
    used: Tensor

    def __init__(self, items: ItemEncoder, user_width: int, pooled_width: int, grades: int) -> None:
        super().__init__()
        self.of_user = quiet_linear(user_width, items.embedded + 1)
        self.of_user.bias.data[-1] = 1  # of the log popularity
        self.of_pooled = nn.Parameter(0.005 * torch.randn(pooled_width, items.embedded + 1))
        self.affinity = nn.Parameter(torch.full((items.embedded,), 4.0))
        self.link_grades = nn.Parameter(torch.tensor([*FIRST_GAINS.values()]).repeat(grades))
        self.register_buffer("used", torch.eye(links.CHANNELS)[[*FIRST_GAINS]], persistent=False)

    def forward(self, summary: UserSummary, user: Tensor) -> Wish:
        """The query starts as the mean embedding of the rated items."""
        rows, columns = self.of_pooled.shape
        direct = functional.pad(self.affinity.diag(), (0, 1, 0, rows - columns + 1))
        weights = torch.cat([self.of_user.weight.T, self.of_pooled + direct])
        query = torch.addmm(self.of_user.bias, torch.cat([user, summary.pooled], 1), weights)
        gains = self.link_grades.view(-1, len(self.used)).exp() @ self.used
        return Wish(query, summary.grades @ gains * summary.shares)


def strengths(measures: Tensor, powers: Tensor) -> Tensor:
    """measures [..., measures, links] and powers [measures, links] -> [..., links]"""
    return (powers * measures.to(powers.dtype)).sum(-2).exp()


def candidate_logits(batch: FoldBatch, wish: Wish, keys: Tensor, powers: Tensor) -> Tensor:
    """[users, candidates]"""
    trends, width = batch.candidates.trends, keys.shape[1]
    logits = wish.query[:, :width] @ keys.T
    if wish.query.shape[1] > width:
        moment = batch.moment[:, None] == torch.arange(len(trends), device=keys.device)
        logits = torch.addmm(
            logits, (moment[..., None] * wish.query[:, None, width:]).flatten(1), trends.flatten(0, 1)
        )
    totals = logits.new_ones(len(logits), len(keys) + 1)
    for sources, targets, values, channels in batch.links:
        own = functional.embedding(sources, values if values.dim() == 2 else strengths(values, powers))
        boosts = wish.weights[:, -sources.shape[1] :] @ channels * own
        totals.scatter_add_(1, functional.embedding(sources, targets).flatten(1), boosts.flatten(1))
    totals.scatter_add_(1, batch.support.items, wish.weights[..., links.ITSELF])
    return logits + totals[:, :-1].log()


def ranking_loss(batch: FoldBatch, logits: Tensor) -> Tensor:
    """How surprising the query's items are among the candidates, and its new items among the new ones."""
    candidates = batch.candidates
    logits = torch.where(batch.may_list, logits - candidates.log_chances, NEVER)
    if not batch.follows_cut:
        return _surprise(logits, batch.query_items, batch.query_weights, LASTING_FOCUS)
    # In lasting taste every like counts alike, as in a list. Here, those of a long query count less.
    of_known, of_new = (
        weights / (weights.sum(1, keepdim=True) + 2).sqrt()
        for weights in (batch.query_weights, batch.new_weights)
    )
    known = _surprise(logits + NEVER * candidates.is_hidden, batch.query_items, of_known, NEXT_FOCUS)
    new = _surprise(logits + NEVER * ~candidates.is_new, batch.new_items, of_new, 0)
    return known + NEW_WEIGHT * new


def _surprise(logits: Tensor, items: Tensor, weights: Tensor, focus: float) -> Tensor:
    log_chances = logits.log_softmax(1).gather(1, items)
    return weighted_mean(-log_chances, weights * (focus * log_chances.detach()).exp())
