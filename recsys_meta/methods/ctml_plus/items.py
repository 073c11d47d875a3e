"""From an item's statistics and fields to its vector and key. This runs once per item, not per request."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.features import MISSING, Vocabulary
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.statistics import Statistics
from recsys_meta.methods.layers import embedding, quiet_linear

FREE_INPUTS = 6  # of the inner learner, beside the taste factors
HIDDEN, HEAD_WIDTH = 64, 32
GUESS_GAIN = 2.0  # ridge regression shrinks its guesses
TASTE_GAIN = 4  # brings the taste factors to the size of the other inputs


class Encoded(NamedTuple):
    vectors: Tensor
    keys: Tensor
    facts: Tensor  # these last four are for the timeline
    embedded: Tensor
    context: Tensor
    novelty: Tensor  # 1 for an item without likes, and less with each


class ItemEncoder(nn.Module):
    """A vector has four parts, of these `widths`: the inner learner's inputs, the item's offset, its
    embedding and its share of the rating head. A key is the embedding and a log popularity.
    """

    def __init__(
        self, config: CtmlPlusConfig, statistics: Statistics, vocabulary: Vocabulary, guesses: bool
    ) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.inputs, self.embedded = config.taste_rank + FREE_INPUTS + 2, config.key_width - 1
        self.widths = [self.inputs, 1, self.embedded, HEAD_WIDTH]
        self.ranks = [2, config.taste_rank, config.audience_rank]
        self.columns = [table.shape[1] for table in statistics] + [sum(self.ranks)] * guesses
        self.facts = statistics.summary.shape[1] + config.taste_rank + 2
        self.of_facts = nn.Sequential(
            nn.Linear(self.facts, HIDDEN), nn.ReLU(), quiet_linear(HIDDEN, self.embedded, 0.3)
        )
        self.of_audience = nn.Parameter(torch.eye(config.audience_rank, self.embedded))
        self.of_fields = FieldSum(vocabulary, self.embedded + 1)
        self.output = quiet_linear(self.facts + self.embedded, self.inputs + HEAD_WIDTH, 0.3)

    def forward(self, known: Tensor, fields: Tensor) -> Encoded:
        """known [items, columns]: their statistics, and then any guesses at them."""
        priors, summary, taste, audience, context, *guesses = known.split(self.columns, 1)
        guessed, rate = 0 * priors, self.dropout * self.training
        novelty = (-priors[:, 1:]).exp()
        if guesses:
            guessed, *factors = (guesses[0] * novelty).split(self.ranks, 1)
            taste, audience = taste + factors[0], audience + GUESS_GAIN * factors[1]
            priors = priors + guessed
        facts = torch.cat([drop(summary, rate / 2), drop(TASTE_GAIN * taste, rate), GUESS_GAIN * guessed], 1)
        described, field_bias = self.of_fields(fields).split([self.embedded, 1], 1)
        embedded = self.of_facts(facts) + drop(audience, rate / 2) @ self.of_audience + described
        learned = self.output(torch.cat([facts, embedded], 1))
        inputs, corrections, head = learned.split([self.inputs - 2, 2, HEAD_WIDTH], 1)
        offset, popularity = (priors + 0.3 * corrections).split(1, 1)
        offset = offset + field_bias
        # With the last two inputs, a user learns their own bias and how far they follow the crowd.
        inputs = [inputs + functional.pad(2 * taste, (0, FREE_INPUTS)), torch.ones_like(offset), offset]
        vectors, keys = torch.cat([*inputs, offset, embedded, head], 1), torch.cat([embedded, popularity], 1)
        return Encoded(vectors, keys, facts, embedded, context, novelty)


def drop(values: Tensor, rate: float) -> Tensor:
    """Without noise, the network would know each item by its statistics and memorise its ratings."""
    return values * ((torch.rand_like(values) >= rate) / (1 - rate)) if rate else values


class FieldSum(nn.Module):
    """Codes [items, slots] -> [items, width]. A field's values share their weight."""

    same_field: Tensor

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__()
        self.table = embedding(vocabulary.size, width)
        self.table.weight.data *= 0.4
        owners = torch.tensor(vocabulary.owners)
        self.register_buffer("same_field", (owners[:, None] == owners).float(), persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        present = (codes != MISSING).float()
        weights = present / (present @ self.same_field).clamp_min(1).sqrt()
        if not self.training:  # the fused sum below is several times as fast, but exports as a loop
            return (weights[:, None] @ self.table(codes))[:, 0]
        return functional.embedding_bag(
            codes, self.table.weight, mode="sum", per_sample_weights=weights, padding_idx=MISSING
        )
