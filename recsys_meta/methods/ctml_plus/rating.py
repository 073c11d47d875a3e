"""The rating head, which gives the chance of each rating, and its loss."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.methods.ctml_plus.batches import FoldBatch
from recsys_meta.methods.ctml_plus.columns import Columns, Parts
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.ctml_plus.items import RATING_WIDTH, START_GAIN, ItemEncoder
from recsys_meta.methods.layers import quiet_linear

# Before training: the spreads of two random layers, and how much a higher score favours higher levels.
START_SCORE_SPREAD = 0.5
START_OUTPUT_SPREAD = 0.01
START_TILT = 1.2
LEVEL_SMOOTHING = 0.1  # added to each level's count, so that one that nobody gave has a finite logit
SCORE_WEIGHT = 0.5  # of the score's squared error in the loss, beside the cross-entropy
QUERY_DAMPING = 8  # a user with n query ratings weighs n / (n + this) in the loss
TINY = 1e-6


class Rated(NamedTuple):
    scores: Tensor  # [users, items, 1]: the inner learner's prediction, in standard units
    logits: Tensor  # [users, items, levels]


class RatingHead(nn.Module):
    """A level's logit is the user's habit of giving it, tilted by the score and corrected by a layer."""

    levels: Tensor  # [levels]: the scale, in standard units

    def __init__(self, events: Interactions, items: ItemEncoder, user_width: int) -> None:
        super().__init__()
        levels = len(events.levels)
        self.register_buffer("levels", torch.from_numpy(events.levels), persistent=False)
        self.vector_columns = items.vector_columns
        user_columns = Columns(rating_hidden=RATING_WIDTH, habits=levels)
        self.state_columns = Columns(weights=items.learner_columns.width) + user_columns

        self.from_user = quiet_linear(user_width, user_columns.width, START_GAIN)
        self.from_score = nn.Parameter(START_SCORE_SPREAD * torch.randn(RATING_WIDTH))
        self.tilt = nn.Parameter(START_TILT * self.levels)
        self.output = nn.Parameter(START_OUTPUT_SPREAD * torch.randn(RATING_WIDTH, levels))
        # Everyone's habits start as the shares of the levels among all ratings.
        counts = np.bincount(nearest(events.levels, events.scores), minlength=levels) + LEVEL_SMOOTHING
        self.from_user.bias.data[user_columns["habits"]] = torch.from_numpy(np.log(counts / counts.sum()))

    def state(self, user: Tensor, weights: Tensor) -> Tensor:
        """[users, `state_columns`]: all that rating reads of a user. `weights` are the inner learner's."""
        return torch.cat([weights, self.from_user(user)], 1)

    def forward(self, state: Tensor, items: Parts) -> Rated:
        """`items` are the parts of item vectors, each [users, items, ...]."""
        user = self.state_columns.split(state[:, None])
        scores = items.learner_inputs @ user.weights.mT + items.offset
        hidden = (items.rating_hidden + user.rating_hidden + scores * self.from_score).relu()
        return Rated(scores, hidden @ self.output + scores * self.tilt + user.habits)

    def loss(self, batch: FoldBatch, state: Tensor, vectors: Tensor) -> Tensor:
        """vectors [candidates, `vector_columns`]"""
        candidates = self.vector_columns.split(vectors)
        asked = Parts(  # without the embedding, which is the widest part and which rating does not read
            learner_inputs=functional.embedding(batch.query_items, candidates.learner_inputs),
            offset=functional.embedding(batch.query_items, candidates.offset),
            rating_hidden=functional.embedding(batch.query_items, candidates.rating_hidden),
        )
        rated = self(state, asked)
        cross_entropy = functional.cross_entropy(rated.logits.mT, batch.query_levels, reduction="none")
        squared_error = (rated.scores[..., 0] - self.levels[batch.query_levels]).square()
        weights = batch.query_mask / (batch.query_mask.sum(1, keepdim=True) + QUERY_DAMPING)
        return weighted_mean(cross_entropy + SCORE_WEIGHT * squared_error, weights)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (weights * values).sum() / weights.sum().clamp_min(TINY)
