"""The ranking head for lasting taste, and how either head is scored and trained on a batch's candidates.

An item's logit is `query @ [its key, its trends] + log(1 + its boosts)`. Each event of the support boosts
the items that its own item links to, by the event's weight in the link's channel times the link's strength.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.inference.signals import links
from recsys_meta.methods.ctml_plus.batches import FoldBatch
from recsys_meta.methods.ctml_plus.columns import Columns
from recsys_meta.methods.ctml_plus.rating import weighted_mean
from recsys_meta.methods.ctml_plus.users import UserSummary
from recsys_meta.methods.layers import quiet_linear

# Before training, the query is this many times the mean embedding of the user's items, with a little noise.
START_AFFINITY = 4.0
START_NOISE = 0.005
# The channels of links that lasting taste follows, with the log of each one's weight before training.
START_LOG_GAINS = {links.COMPANION: 2.5, links.ALIKE: 1.0, links.NEW_ALIKE: 3.0}
# In the loss, a like weighs its predicted chance to this power, which favours the top of the list.
LASTING_FOCUS = 0.3
NEXT_FOCUS = 0.5
NEXT_DAMPING = 2  # a query of what came next, of total weight w, weighs w / √(w + this) in the loss
NEW_ITEM_WEIGHT = 0.5  # of the loss on the order of new items, beside that on all items
EXCLUDED = -1e4  # a logit that takes an item out of the softmax


class RankingWeights(NamedTuple):
    """All that ranking reads of each user."""

    query: Tensor  # [users, key width and then any trend features]
    event_weights: Tensor  # [users, events, link channels]


class RankingHead(nn.Module):
    followed_channels: Tensor  # [followed channels, link channels], one-hot

    def __init__(self, key_columns: Columns, user_width: int, pooled_columns: Columns) -> None:
        super().__init__()
        self.from_user = quiet_linear(user_width, key_columns.width)
        self.from_user.bias.data[key_columns["log_popularity"]] = 1  # so a list starts out by popularity
        self.from_pooled = nn.Parameter(START_NOISE * torch.randn(pooled_columns.width, key_columns.width))
        self.affinity = nn.Parameter(torch.full((key_columns.widths["embedding"],), START_AFFINITY))
        # [grades * followed channels]: how much a rating of each grade boosts the items that it links to
        grades = pooled_columns.widths["grades"]
        self.log_link_gains = nn.Parameter(torch.tensor([*START_LOG_GAINS.values()]).repeat(grades))
        followed = torch.eye(links.CHANNELS)[[*START_LOG_GAINS]]
        self.register_buffer("followed_channels", followed, persistent=False)

    def forward(self, summary: UserSummary, user: Tensor) -> RankingWeights:
        """user [users, user width]"""
        # The embedding comes first in both `pooled` and a key, so `affinity` is the top left diagonal of the
        # matrix between them. Export folds the three weights into one matrix.
        rows, columns = self.from_pooled.shape
        size = len(self.affinity)
        diagonal = functional.pad(self.affinity.diag(), (0, columns - size, 0, rows - size))
        matrix = torch.cat([self.from_user.weight.T, self.from_pooled + diagonal])
        query = torch.addmm(self.from_user.bias, torch.cat([user, summary.pooled], 1), matrix)

        gains = self.log_link_gains.view(-1, len(START_LOG_GAINS)).exp() @ self.followed_channels
        return RankingWeights(query, summary.grades @ gains * summary.shares)


def link_strengths(log_measures: Tensor, powers: Tensor) -> Tensor:
    """A link's strength is the product of its measures, each to a learned power.

    log_measures [..., measures, links] and powers [measures, links or 1] -> [..., links]
    """
    return (powers * log_measures.to(powers.dtype)).sum(-2).exp()


def candidate_logits(batch: FoldBatch, weights: RankingWeights, keys: Tensor, powers: Tensor) -> Tensor:
    """[users, candidates]: in PyTorch, what `Scorer.rank` works out in NumPy. keys [candidates, width]."""
    key_width = keys.shape[1]
    logits = weights.query[:, :key_width] @ keys.T
    if batch.is_next:
        # Each user reads one snapshot of the trends. With zeros for the others, one product serves them all.
        trends = batch.candidates.trends
        is_own = batch.snapshot[:, None] == torch.arange(len(trends), device=keys.device)
        trend_query = is_own[..., None] * weights.query[:, None, key_width:]  # [users, snapshots, features]
        logits = torch.addmm(logits, trend_query.flatten(1), trends.flatten(0, 1))
    return logits + _log_boosts(batch, weights.event_weights, powers)


def _log_boosts(batch: FoldBatch, event_weights: Tensor, powers: Tensor) -> Tensor:
    """[users, candidates]: log(1 + the sum of each candidate's boosts)."""
    users, candidates = batch.may_list.shape
    width = event_weights.shape[1]
    stride = candidates + 1  # links to items that are no candidates end in an extra column
    totals = event_weights.new_ones(users * stride)
    for table in batch.links:
        is_learned = table.values.dim() == 3
        strengths = link_strengths(table.values, powers) if is_learned else table.values
        owners = table.events[:, None] // width
        # Each of these is [linking events, links].
        weights = event_weights.flatten(0, 1).index_select(0, table.events) @ table.channels
        boosts = weights * functional.embedding(table.sources, strengths)
        places = stride * owners + functional.embedding(table.sources, table.targets)
        totals.scatter_add_(0, places.flatten(), boosts.flatten())
    totals = totals.view(users, stride).scatter_add(1, batch.support.items, event_weights[..., links.ITSELF])
    return totals[:, :candidates].log()


def ranking_loss(batch: FoldBatch, logits: Tensor) -> Tensor:
    """The cross-entropy of the query's items among the candidates, and of new items among the new ones."""
    candidates = batch.candidates
    # A sampled candidate stands for 1 / its chance of items, which makes the softmax's divisor unbiased.
    logits = torch.where(batch.may_list, logits - candidates.log_chances, EXCLUDED)
    if not batch.is_next:
        return _cross_entropy(logits, batch.query_items, batch.query_weights, LASTING_FOCUS)

    among_visible = logits + EXCLUDED * candidates.is_hidden
    loss = _cross_entropy(among_visible, batch.query_items, _damped(batch.query_weights), NEXT_FOCUS)
    among_new = logits + EXCLUDED * ~candidates.is_new
    new_item_loss = _cross_entropy(among_new, batch.new_items, _damped(batch.new_weights), focus=0)
    return loss + NEW_ITEM_WEIGHT * new_item_loss


def _damped(weights: Tensor) -> Tensor:
    """[users, query]: each event of a long query counts less than one of a short query."""
    return weights / (weights.sum(1, keepdim=True) + NEXT_DAMPING).sqrt()


def _cross_entropy(logits: Tensor, items: Tensor, weights: Tensor, focus: float) -> Tensor:
    """logits [users, candidates]; items and weights [users, query]"""
    log_chances = logits.log_softmax(1).gather(1, items)
    return weighted_mean(-log_chances, weights * (focus * log_chances.detach()).exp())
