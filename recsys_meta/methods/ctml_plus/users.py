"""From a user's support and profile to their features.

For one user, starting an operation costs more than its arithmetic, so these layers use few operations.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.methods.ctml_plus.columns import Columns, Parts
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions, even_sample
from recsys_meta.methods.ctml_plus.sampling import STYLE_SHARES
from recsys_meta.methods.layers import embedding

SUPPORT_DAMPING = 5.0  # added to the divisor of a mean over a support, so that a few events say little
POOL_GAIN = 3.0  # those means are small beside the profile's embeddings
GRADE_SHARPNESS = 4  # of the soft one-hot code of a rating: the higher, the less goes to the next grades
START_AMOUNT_POWER = 0.2  # before training, an event weighs its relative amount to this power
LOG_AMOUNT_LIMIT = 4  # so that one huge order cannot outweigh all other events


class UserSummary(NamedTuple):
    """What the model makes of each user before it adapts."""

    length: Tensor  # [users, 1, 1]: the number of events
    interest: Tensor  # [users, events, 1]: each event's weight by its kind and amount; 0 for a negative one
    shares: Tensor  # [users, events, 1]: each event's weight in a damped mean over the support
    grades: Tensor  # [users, events, grades]: each rating, softly one-hot
    learner_inputs: Tensor  # [users, events, inputs]: those of the events' items; zeros for padding
    residuals: Tensor  # [users, events, 1]: standardised ratings less the items' offsets
    embeddings: Tensor  # [users, events, embedding width]: those of the events' items
    pooled: Tensor  # [users, `UserEncoder.pooled_columns`]: damped means over the support
    features: Tensor  # [users, user width]: from `pooled` and the profile


class UserEncoder(nn.Module):
    grade_slopes: Tensor
    grade_biases: Tensor

    def __init__(
        self, config: CtmlPlusConfig, events: Interactions, embedding_width: int, data: TrainingData
    ) -> None:
        super().__init__()
        self.centre = events.centre
        self.unit = events.unit
        self.has_ratings = events.has_ratings
        self.usual_log_amount = usual_log_amount(data)

        # A rating's soft one-hot code is the softmax of -sharpness * (score - grade)². All grades share the
        # term in score², so it drops out, and the rest is linear in the score.
        grades = torch.from_numpy(events.grades)
        spacing = float(grades[-1] - grades[0]) / len(grades) or 1
        sharpness = GRADE_SHARPNESS / spacing**2
        self.register_buffer("grade_slopes", 2 * sharpness * grades, persistent=False)
        self.register_buffer("grade_biases", -sharpness * grades**2, persistent=False)

        self.log_kind_weights = nn.Parameter(torch.zeros(len(data.kinds) + 1)) if data.kinds else None
        self.amount_power = nn.Parameter(torch.tensor([START_AMOUNT_POWER]))
        self.pooled_columns = Columns(
            embedding=embedding_width, signed_embedding=embedding_width, grades=len(grades), residual=1
        )
        width = config.user_width
        self.profile = embedding(data.user_vocabulary.size, width)
        self.styles = embedding(len(STYLE_SHARES), width)
        self.from_pooled = nn.Linear(self.pooled_columns.width, width, bias=False)
        self.residual_layer = nn.Sequential(nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(width, width))

    def forward(self, support: History[Tensor], items: Parts, style: Tensor | int) -> UserSummary:
        """`items` are the parts of the support's item vectors, each [users, events, ...].

        `style` says how the support was picked from the user's history: see `sampling`.
        """
        mask = support.mask[..., None]
        scores = (support.ratings[..., None] - self.centre) / self.unit
        interest = self._interest(support, mask)
        length = mask.sum(1, keepdim=True)
        total = length if interest is mask else interest.sum(1, keepdim=True)  # saves an operation
        shares = interest / (total + SUPPORT_DAMPING)
        grades = (scores * self.grade_slopes + self.grade_biases).softmax(-1)
        residuals = scores - items.offset
        per_event = self.pooled_columns.join(
            embedding=items.embedding,
            signed_embedding=items.embedding * residuals,
            grades=grades,
            residual=residuals,
        )
        pooled = (shares.mT @ per_event).flatten(1)

        features = torch.addmm(self.styles.weight[style], pooled, POOL_GAIN * self.from_pooled.weight.T)
        features = features + self.profile(support.profile).sum(1)
        features = features + self.residual_layer(features)
        return UserSummary(
            length=length,
            interest=interest,
            shares=shares,
            grades=grades,
            learner_inputs=items.learner_inputs * mask,
            residuals=residuals,
            embeddings=items.embedding,
            pooled=pooled,
            features=features,
        )

    def _interest(self, support: History[Tensor], mask: Tensor) -> Tensor:
        """[users, events, 1]. Without a scale, an event's rating is 1, or 0 if it is negative."""
        interest = mask if self.has_ratings else mask * support.ratings[..., None]
        if self.log_kind_weights is not None:
            interest = interest * self.log_kind_weights.exp()[:, None][support.kinds]
        if self.usual_log_amount is not None:
            interest = interest * (self.amount_power * log_amounts(support, self.usual_log_amount)).exp()
        return interest


def usual_log_amount(data: TrainingData) -> float | None:
    """The median of log(1 + amount), or None if the data has no amounts."""
    amounts = np.log1p(np.abs(even_sample(data.log.amounts)))
    return float(np.nanmedian(amounts)) if np.isfinite(amounts).any() else None


def log_amounts(support: History[Tensor], usual: float) -> Tensor:
    """[users, events, 1]: how far each log amount is above the usual one. An unknown amount gives 0."""
    amounts = support.amounts[..., None].abs().log1p() - usual
    return amounts.masked_fill(amounts.isnan(), 0).clamp(-LOG_AMOUNT_LIMIT, LOG_AMOUNT_LIMIT)
