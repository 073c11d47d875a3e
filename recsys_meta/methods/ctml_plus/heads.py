"""The two heads, with their losses: the chance of each rating, and a score for the whole catalogue."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.inference import content
from recsys_meta.inference.trends import SPANS
from recsys_meta.methods.ctml_plus.batches import FoldBatch
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.ctml_plus.items import HEAD_WIDTH, ItemEncoder
from recsys_meta.methods.ctml_plus.links import FIRST_POWERS
from recsys_meta.methods.ctml_plus.memory import CHANNELS, CONTEXT, LINK_CHANNELS, MEMORIES
from recsys_meta.methods.ctml_plus.users import UserEncoder, UserSummary
from recsys_meta.methods.layers import quiet_linear

SCORE_WEIGHT = 0.5  # of the adapted score's squared error, beside the cross-entropy
LATER_RATINGS = 0.3  # the weight of the ratings after a cut in time, whose tables are thinner than in service
FOCUS = 0.5  # a like counts by its chance to this power, which bends the loss towards the top of the list
NEW_WEIGHT = 0.3  # of the loss on the order of new items
FIRST_GAINS = 2.0, 2.5, 1.5, 3.5, 0.0  # the log weight of each kind of link, before training
MOST_GAIN = 12.0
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
        inputs, offsets, _, of_item, _ = vectors.split(self.item_widths, -1)
        asked = (functional.embedding(batch.rated_items, part) for part in (inputs, offsets, of_item))
        scores, logits = self(state, *asked)
        errors = functional.cross_entropy(logits.mT, batch.rated_levels, reduction="none")
        errors = errors + SCORE_WEIGHT * (scores[..., 0] - self.levels[batch.rated_levels]).square()
        loss = _weighted_mean(errors, batch.rated_mask / (batch.rated_mask.sum(1, keepdim=True) + 8))
        return LATER_RATINGS * loss if batch.new_items.shape[1] else loss


class RankingHead(nn.Module):
    """An item's logit is `query @ [key, trends] + log(1 + its boosts)`. An event boosts its links.

    The user's features and CTML's gate choose the mix: a gain for each memory and each kind of link.
    """

    channels: Tensor
    word_kinds: Tensor

    def __init__(
        self, config: CtmlPlusConfig, items: ItemEncoder, user_width: int, users: UserEncoder
    ) -> None:
        super().__init__()
        self.width = items.embedded + 1 + SPANS
        self.of_user = quiet_linear(user_width + CONTEXT, self.width + 1 + CHANNELS)
        self.of_user.bias.data[items.embedded] = 0.6  # of the log popularity
        self.of_user.bias.data[items.embedded + 1 : self.width] = 0.1
        self.of_user.bias.data[-LINK_CHANNELS:] = torch.tensor(FIRST_GAINS)
        self.of_gate = quiet_linear(items.inputs, 1 + CHANNELS)
        self.of_pooled = nn.Parameter(
            0.005 * torch.randn(users.pooled_width + MEMORIES * items.embedded, self.width)
        )
        self.affinity = nn.Parameter(torch.tensor([2.0, *[0.7] * MEMORIES]).repeat_interleave(items.embedded))
        self.repeat_gain = nn.Parameter(torch.tensor([2.5]))
        self.repeats, self.habit = users.memory.repeats, nn.Parameter(torch.zeros(1))
        self.link_powers = nn.Parameter(torch.tensor(FIRST_POWERS).flatten())
        channels = torch.eye(2).repeat_interleave(torch.tensor([config.links, config.successors]), 1)
        self.register_buffer("channels", channels, persistent=False)
        self.register_buffer(
            "word_kinds",
            torch.eye(2).repeat_interleave(torch.tensor([content.ANY, content.NEW]), 1),
            persistent=False,
        )

    def forward(
        self, summary: UserSummary, user: Tensor, gate: Tensor, lean: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """The query, which `lean` shrinks, and each event's weights [users, events, LINK_CHANNELS]."""
        context, embedded = summary.recall.context, summary.memories.shape[-1]
        query, gains = self.of_user(torch.cat([user, context], 1)).split([self.width, 1 + CHANNELS], 1)
        repeating = context[:, 1:2] * functional.pad(2 * self.repeat_gain, (CHANNELS, 0))
        gains = (gains + self.of_gate(4 * gate - 2) + repeating).clamp_max(MOST_GAIN).exp()
        sharpness, gains = gains.split([1, CHANNELS], 1)
        recalled = (summary.memories * gains[:, :MEMORIES, None]).flatten(1)
        # It starts as the mean embedding of the items, and of those that each memory holds.
        lasting, *recent = map(torch.diag, self.affinity.split(embedded))
        spare = lasting.new_zeros(summary.pooled.shape[1] - embedded, embedded)
        direct = functional.pad(torch.cat([lasting, spare, *recent]), (0, self.width - embedded))
        query = (
            torch.addmm(query, torch.cat([summary.pooled, recalled], 1), self.of_pooled + direct) * sharpness
        )
        if lean != 1:
            query = query * (1 / lean + (1 - 1 / lean) * context[:, :1])
        weights = summary.recall.weights[..., MEMORIES:] * gains[:, None, MEMORIES:]
        if self.repeats:  # a repeat follows from the user's own habit more than from their taste
            fit = (summary.embedded @ query[:, :embedded, None]).clamp(-MOST_GAIN, MOST_GAIN)
            weights = weights * (fit * functional.pad(self.habit - 0.5, (LINK_CHANNELS - 1, 0))).exp()
        # A surge is too rare to learn from. It counts in full for as long as the trends are fresh.
        query = torch.cat([query, context[:, -2:-1]], 1)
        return query, weights

    def strengths(self, measures: Tensor) -> Tensor:
        """[..., measures, links] -> [..., links]"""
        powers = self.link_powers.view(2, -1).T @ self.channels[:, : measures.shape[-1]]
        return (powers * measures).sum(-2).exp()

    def logits(self, batch: FoldBatch, query: Tensor, weights: Tensor, keys: Tensor) -> Tensor:
        """[users, candidates]"""
        trends, latest = batch.candidates.trends, weights[:, -batch.linked.shape[1] :]
        lasting, current = query.split([keys.shape[1], trends.shape[1]], 1)
        moment = batch.moment[:, None] == torch.arange(len(trends), device=query.device)
        logits = torch.addmm(
            lasting @ keys.T, (moment[..., None] * current[:, None]).flatten(1), trends.flatten(0, 1)
        )
        by_words = (
            latest[..., 2:4] @ self.word_kinds[:, : batch.word_strengths.shape[-1]] * batch.word_strengths
        )
        by_users = (
            latest[..., :2] @ self.channels[:, : batch.measures.shape[-1]] * self.strengths(batch.measures)
        )
        boosts = torch.cat([by_users, by_words], -1)
        totals = logits.new_ones(len(logits), len(keys) + 1).scatter_add(
            1, batch.linked.flatten(1), boosts.flatten(1)
        )
        return logits + totals.scatter_add(1, batch.support.items, weights[..., -1])[:, :-1].log()

    def loss(self, batch: FoldBatch, logits: Tensor) -> Tensor:
        """How surprising the query's items are among the candidates, and its new items among the new ones."""
        candidates = batch.candidates
        logits = torch.where(batch.may_list, logits - candidates.log_chances, NEVER)
        loss = _surprise(logits + NEVER * candidates.is_hidden, batch.query_items, batch.query_weights, FOCUS)
        if not batch.new_items.shape[1]:
            return loss
        return loss + NEW_WEIGHT * _surprise(
            logits + NEVER * ~candidates.is_new, batch.new_items, batch.new_weights, 0
        )


def _surprise(logits: Tensor, items: Tensor, weights: Tensor, focus: float) -> Tensor:
    log_chances = logits.log_softmax(1).gather(1, items)
    weights = weights / (weights.sum(1, keepdim=True) + 2).sqrt()
    return _weighted_mean(-log_chances, weights * (focus * log_chances.detach()).exp())


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (weights * values).sum() / weights.sum().clamp_min(TINY)
