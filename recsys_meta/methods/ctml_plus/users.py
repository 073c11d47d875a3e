"""From a user's ratings and profile to their features and adapted weights.

For one user, each operation costs more than its arithmetic, so these layers use few.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.meta.inner_loop import descend, rehearse
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.items import ItemEncoder
from recsys_meta.methods.ctml_plus.sampling import KIND_SHARES
from recsys_meta.methods.layers import embedding, quiet_linear

PRIOR_RATINGS = 5.0  # means over a support are damped by this many
POOL_GAIN = 3.0  # means are small beside the profile
TASTE_HEAD_START = 3.0  # the log of how much larger both the rate and the damping of a taste weight start
PATH_GAIN = 30.0  # brings a learning path to the size that its learner expects


class UserSummary(NamedTuple):
    """What the model makes of each user before it adapts."""

    length: Tensor  # [users, 1, 1]: the number of events
    interest: Tensor  # [users, support, 1]: each event's weight by its kind and amount; 0 for a negative one
    shares: Tensor  # [users, support, 1]: the same in a damped mean
    grades: Tensor  # [users, support, grades]: each rating, softly one-hot
    inputs: Tensor  # [users, support, inputs]: zeros for padding
    residuals: Tensor  # [users, support, 1]: standardised ratings less the items' offsets
    embedded: Tensor  # [users, support, embedding]
    pooled: Tensor  # [users, pooled width]; it starts with the mean embedding of the items
    features: Tensor  # [users, user width]


class UserEncoder(nn.Module):
    grade_slopes: Tensor
    grade_biases: Tensor

    def __init__(
        self, config: CtmlPlusConfig, events: Interactions, items: ItemEncoder, data: TrainingData
    ) -> None:
        super().__init__()
        self.centre, self.unit, self.widths = events.centre, events.unit, items.widths
        grades, width = torch.from_numpy(events.grades), config.user_width
        # A softmax of -sharpness * (score - grade)², less the term that all grades share.
        sharpness = 4 / (float(grades[-1] - grades[0]) / len(grades) or 1) ** 2
        self.register_buffer("grade_slopes", 2 * sharpness * grades, persistent=False)
        self.register_buffer("grade_biases", -sharpness * grades**2, persistent=False)
        self.has_ratings, self.usual_amount = events.has_ratings, usual_amount(data)
        self.kind_weights = nn.Parameter(torch.zeros(len(data.kinds) + 1)) if data.kinds else None
        self.amount_power = nn.Parameter(torch.tensor([0.2]))
        self.pooled_width = 2 * items.embedded + len(grades) + 1
        self.profile = embedding(data.user_vocabulary.size, width)
        self.kinds = embedding(len(KIND_SHARES), width)
        self.first = nn.Linear(self.pooled_width, width, bias=False)
        self.second = nn.Sequential(nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(width, width))

    def forward(self, support: History[Tensor], vectors: Tensor, kind: Tensor | int) -> UserSummary:
        """`kind` says how the support was picked from the user's history."""
        inputs, offsets, embedded, _ = vectors.split(self.widths, -1)
        mask, scores = support.mask[..., None], (support.ratings[..., None] - self.centre) / self.unit
        interest = mask if self.has_ratings else mask * support.ratings[..., None]
        if self.kind_weights is not None:
            interest = interest * self.kind_weights.exp()[:, None][support.kinds]
        if self.usual_amount is not None:
            interest = interest * (self.amount_power * log_amounts(support, self.usual_amount)).exp()
        length = mask.sum(1, keepdim=True)
        shares = interest / ((length if interest is mask else interest.sum(1, keepdim=True)) + PRIOR_RATINGS)
        grades = (scores * self.grade_slopes + self.grade_biases).softmax(-1)
        residuals = scores - offsets
        pooled = (shares.mT @ torch.cat([embedded, embedded * residuals, grades, residuals], -1)).flatten(1)
        features = torch.addmm(self.kinds.weight[kind], pooled, POOL_GAIN * self.first.weight.T)
        features = features + self.profile(support.profile).sum(1)
        features = features + self.second(features)
        return UserSummary(
            length, interest, shares, grades, inputs * mask, residuals, embedded, pooled, features
        )


def usual_amount(data: TrainingData) -> float | None:
    """The log of the median, if the data has amounts."""
    amounts = np.log1p(np.abs(data.log.amounts[:: len(data.log.users) // 100_000 + 1]))
    return float(np.nanmedian(amounts)) if np.isfinite(amounts).any() else None


def log_amounts(support: History[Tensor], usual: float) -> Tensor:
    """[users, support, 1], 0 for a usual or unknown amount."""
    amounts = support.amounts[..., None].abs().log1p() - usual
    return amounts.masked_fill(amounts.isnan(), 0).clamp(-4, 4)


@dataclass(frozen=True)
class LeastSquares:
    """Each user's support loss, as an `Objective` on weights [users, 1, size]. It leaves out its constant."""

    gram: Tensor  # [users, size, size]
    pull: Tensor  # [users, 1, size]

    def __call__(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        gradient = weights @ self.gram - self.pull
        return gradient, (weights * (gradient - self.pull)).sum((1, 2)) / 2


class InnerLearner(nn.Module):
    """Linear from an item's inputs to the user's residual rating, with a learned start and rates."""

    def __init__(self, config: CtmlPlusConfig, size: int) -> None:
        super().__init__()
        self.config = config
        self.start = quiet_linear(config.user_width, size, 0.06)
        # A bias shows in a few ratings. A taste takes hundreds, and then needs long steps.
        is_taste = torch.zeros(size)
        is_taste[1:-2] = 1
        self.log_rates = nn.Parameter(TASTE_HEAD_START * is_taste)
        self.log_dampings = nn.Parameter(2.7 + TASTE_HEAD_START * is_taste)

    def forward(self, summary: UserSummary, gate: Tensor) -> Tensor:
        """The adapted weights [users, size]. The gate [users, size] scales the start and the rates."""
        objective = self._objective(summary)
        start = (gate * self.start(summary.features))[:, None]
        rates = self._rates(summary, objective, gate[:, None])
        return descend(start, objective, rates, self.config.inner_steps, second_order=True).flatten(1)

    @torch.no_grad()
    def path(self, summary: UserSummary) -> list[Tensor]:
        """The rehearsed path behind a half-open gate, with gradients and losses as means over the support."""
        objective, damped = self._objective(summary), summary.length[:, 0] + PRIOR_RATINGS

        def mean_objective(weights: Tensor) -> tuple[Tensor, Tensor]:
            gradient, losses = objective(weights[:, None])
            return gradient[:, 0] / damped, losses / damped[:, 0]

        start, rates = self.start(summary.features) / 2, self._rates(summary, objective, 0.5)[:, 0] * damped
        path = rehearse(start, mean_objective, rates, self.config.inner_steps, self.config.path_inputs)
        return [(PATH_GAIN * point).tanh() for point in path]

    def _objective(self, summary: UserSummary) -> LeastSquares:
        return LeastSquares(summary.inputs.mT @ summary.inputs, summary.residuals.mT @ summary.inputs)

    def _rates(self, summary: UserSummary, objective: LeastSquares, gate: Tensor | float) -> Tensor:
        """[users, 1, size]. Held to where no step can diverge, however many and alike the items are."""
        rates = gate * self.log_rates.exp() / (summary.length + self.log_dampings.exp())
        return rates / (1 + (objective.gram * rates).square().sum((1, 2), keepdim=True) / 4).sqrt()
