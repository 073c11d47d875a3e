"""The layers of `ctml-plus`. Serving pays for every operation on a user, so what can be is done per item."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import Items
from recsys_meta.data.features import Vocabulary
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.evidence import Evidence, nearest
from recsys_meta.methods.ctml_plus.statistics import Statistics
from recsys_meta.methods.layers import FieldEmbedding

FIELD_WIDTH = 16
FREE_INPUTS = 6  # of the inner learner, beside the taste factors
ITEM_HIDDEN, HEAD_HIDDEN = 96, 32


def quiet_linear(inputs: int, outputs: int, gain: float = 0.1) -> nn.Linear:
    """A layer that starts small, so that training starts from what the statistics say."""
    layer = nn.Linear(inputs, outputs)
    layer.weight.data *= gain
    nn.init.zeros_(layer.bias)
    return layer


class ItemEncoder(nn.Module):
    """An item's vector is its inputs to the inner learner, its embedding and its part of the rating head.

    The inputs end with a constant and the item's offset. Its key is its embedding and its log popularity.
    """

    def __init__(self, config: CtmlPlusConfig, statistics: Statistics, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.widths = [config.taste_rank + FREE_INPUTS + 2, config.key_width - 1, HEAD_HIDDEN]
        self.fields = FieldEmbedding(vocabulary, FIELD_WIDTH)
        facts = sum(table.shape[1] for table in statistics[1:]) + FIELD_WIDTH * self.fields.fields
        self.hidden = nn.Linear(facts, ITEM_HIDDEN)
        self.output = quiet_linear(facts + ITEM_HIDDEN, sum(self.widths), 0.3)

    def forward(self, statistics: tuple[Tensor, ...], fields: Tensor) -> Items[Tensor]:
        priors, summary, taste, audience = (table.float() for table in statistics)
        facts = torch.cat([summary, 4 * taste, audience, self.fields(fields).flatten(1)], 1)
        learned = self.output(torch.cat([facts, self.hidden(facts).relu()], 1))
        inputs, corrections, embedding, head = learned.split([self.widths[0] - 2, 2, *self.widths[1:]], 1)
        offset, popularity = (priors + 0.3 * corrections).split(1, 1)
        inputs = inputs + functional.pad(2 * taste, (0, FREE_INPUTS))
        embedding = embedding + functional.pad(audience, (0, self.widths[1] - audience.shape[1]))
        vectors = torch.cat([inputs, torch.ones_like(offset), offset, embedding, head], 1)
        return Items(vectors, torch.cat([embedding, popularity], 1))


class InnerLearner(nn.Module):
    """Least squares from an item's inputs to the user's residual ratings, with a learned rate per weight."""

    def __init__(self, user_width: int, size: int) -> None:
        super().__init__()
        self.start = quiet_linear(user_width, size, 0.03)
        self.log_rates = nn.Parameter(torch.full((size,), -0.7))
        self.log_dampings = nn.Parameter(torch.full((size,), 2.7))

    def rates(self, gram: Tensor, count: Tensor, gate: Tensor | float) -> Tensor:
        """[users, 1, size]. Scaled so that no step overshoots, however many and alike the items are."""
        rates = gate * self.log_rates.exp() / (count + self.log_dampings.exp())
        return 2 * rates / (4 + (gram * rates).square().sum((1, 2), keepdim=True)).sqrt()


def least_squares(gram: Tensor, pull: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """An `Objective` on weights [users, 1, size]. The loss leaves out its constant."""
    gradient = weights @ gram - pull
    return gradient, (weights * (gradient - pull)).sum((1, 2)) / 2


class RatingHead(nn.Module):
    """Logits over the scale's levels: their usual shares, tilted by the adapted score and then corrected."""

    def __init__(self, evidence: Evidence, user_width: int) -> None:
        super().__init__()
        levels = len(evidence.levels)
        self.widths = [HEAD_HIDDEN, levels]
        self.of_user = quiet_linear(user_width, sum(self.widths), 0.3)
        self.of_score = nn.Parameter(0.5 * torch.randn(HEAD_HIDDEN))
        self.tilt = nn.Parameter(1.2 * torch.tensor(evidence.levels))
        self.output = quiet_linear(HEAD_HIDDEN, levels)
        counts = np.bincount(nearest(evidence.levels, evidence.scores), minlength=levels) + 0.1
        self.output.bias.data = torch.tensor(np.log(counts / counts.sum()), dtype=torch.float32)

    def forward(self, scores: Tensor, of_item: Tensor, of_user: Tensor, habits: Tensor) -> Tensor:
        hidden = (of_item + of_user + scores * self.of_score).relu()
        return self.output(hidden) + scores * self.tilt + habits
