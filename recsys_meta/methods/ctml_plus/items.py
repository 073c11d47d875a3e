"""From an item's statistics and fields to its vector and key. This runs once per item, not per request."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.features import MISSING, Vocabulary
from recsys_meta.methods.ctml_plus.columns import Columns
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.statistics import PRIORS, Statistics
from recsys_meta.methods.layers import embedding, quiet_linear

HIDDEN_WIDTH = 64
RATING_WIDTH = 32  # of the rating head's hidden layer
FREE_INPUTS = 6  # the inner learner's inputs that are learned from scratch, beside the taste factors
START_GAIN = 0.3  # scales the first weights of a layer whose output is added to something already useful
FIELD_START_GAIN = 0.4  # likewise, of the fields' embeddings
CORRECTION_GAIN = 0.3  # scales the network's corrections to an item's counted offset and popularity
GUESS_GAIN = 2.0  # makes up for ridge regression, which shrinks its guesses
TASTE_FEATURE_GAIN = 4  # brings the taste factors to the size of an item's other features
TASTE_INPUT_GAIN = 2  # scales them where they are the inner learner's inputs


class EncodedItems(NamedTuple):
    """Each is [items, ...]. The timeline reads the last four."""

    vectors: Tensor  # in `ItemEncoder.vector_columns`
    keys: Tensor  # in `ItemEncoder.key_columns`
    features: Tensor  # the summary, the taste factors and the guessed priors
    embedding: Tensor
    context_factors: Tensor
    novelty: Tensor  # 1 / (1 + the item's likes)


class ItemEncoder(nn.Module):
    """Adapting and rating read an item's vector. Ranking reads its key."""

    blank_known: Tensor  # [1, `known_columns`] and
    blank_fields: Tensor  # [1, slots]: of an item of which nothing is known

    def __init__(
        self, config: CtmlPlusConfig, statistics: Statistics, vocabulary: Vocabulary, has_guesses: bool
    ) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.has_guesses = has_guesses
        self.embedding_width = config.key_width - 1

        # What comes in: the item's row of each table of statistics, and any guesses at them from its words.
        self.prior_columns = Columns(**dict.fromkeys(PRIORS, 1))
        self.guess_columns = Columns(
            priors=len(PRIORS), taste=config.taste_rank, audience=config.audience_rank
        )
        self.known_columns = Columns(**{name: table.shape[1] for name, table in statistics._asdict().items()})
        if has_guesses:
            self.known_columns += Columns(guesses=self.guess_columns.width)
        blank = torch.cat([torch.from_numpy(table[BLANK]).float() for table in statistics])
        blank = functional.pad(blank, (0, self.known_columns.width - len(blank)))
        self.register_buffer("blank_known", blank[None], persistent=False)
        self.register_buffer("blank_fields", torch.full((1, vocabulary.slots), MISSING), persistent=False)
        self.feature_width = statistics.summary.shape[1] + config.taste_rank + len(PRIORS)

        # What goes out. A user's weight for `constant` is their own bias, and that for `offset` says how far
        # they follow the crowd.
        taste_width = config.taste_rank + FREE_INPUTS
        self.learner_columns = Columns(taste=taste_width, constant=1, offset=1)
        self.vector_columns = Columns(
            learner_inputs=self.learner_columns.width,
            offset=1,  # how far above the average the item is rated, in standard units
            embedding=self.embedding_width,
            rating_hidden=RATING_WIDTH,  # the item's term in the rating head's hidden layer
        )
        self.key_columns = Columns(embedding=self.embedding_width, log_popularity=1)

        self.field_columns = Columns(embedding=self.embedding_width, offset=1)
        self.output_columns = Columns(taste=taste_width, corrections=len(PRIORS), rating_hidden=RATING_WIDTH)
        self.from_features = nn.Sequential(
            nn.Linear(self.feature_width, HIDDEN_WIDTH),
            nn.ReLU(),
            quiet_linear(HIDDEN_WIDTH, self.embedding_width, START_GAIN),
        )
        self.from_audience = nn.Parameter(torch.eye(config.audience_rank, self.embedding_width))
        self.from_fields = FieldSum(vocabulary, self.field_columns.width)
        self.output = quiet_linear(
            self.feature_width + self.embedding_width, self.output_columns.width, START_GAIN
        )

    def forward(self, known: Tensor, fields: Tensor) -> EncodedItems:
        """known [items, `known_columns`]; fields [items, slots] of codes."""
        counted = self.known_columns.split(known)
        priors, taste, audience = counted.priors, counted.taste, counted.audience
        novelty = (-priors[:, self.prior_columns["log_likes"]]).exp()
        guessed_priors = 0 * priors
        if self.has_guesses:
            # The fewer likes an item has, the more its words stand in for its statistics.
            guessed = self.guess_columns.split(counted.guesses * novelty)
            guessed_priors = guessed.priors
            taste = taste + guessed.taste
            audience = audience + GUESS_GAIN * guessed.audience
            priors = priors + guessed.priors

        rate = self.dropout * self.training
        noisy_summary = dropout(counted.summary, rate / 2)
        noisy_taste = dropout(TASTE_FEATURE_GAIN * taste, rate)
        features = torch.cat([noisy_summary, noisy_taste, GUESS_GAIN * guessed_priors], 1)
        from_fields = self.field_columns.split(self.from_fields(fields))
        embedded = (
            self.from_features(features)
            + dropout(audience, rate / 2) @ self.from_audience
            + from_fields.embedding
        )

        learned = self.output_columns.split(self.output(torch.cat([features, embedded], 1)))
        corrected = self.prior_columns.split(priors + CORRECTION_GAIN * learned.corrections)
        offset = corrected.offset + from_fields.offset
        learner_inputs = self.learner_columns.join(
            taste=learned.taste + functional.pad(TASTE_INPUT_GAIN * taste, (0, FREE_INPUTS)),
            constant=torch.ones_like(offset),
            offset=offset,
        )
        vectors = self.vector_columns.join(
            learner_inputs=learner_inputs,
            offset=offset,
            embedding=embedded,
            rating_hidden=learned.rating_hidden,
        )
        keys = self.key_columns.join(embedding=embedded, log_popularity=corrected.log_likes)
        return EncodedItems(vectors, keys, features, embedded, counted.context, novelty)

    def doubted(self, items: EncodedItems, weight: float) -> EncodedItems:
        """A new item keeps this share of how its key differs from that of a blank item."""
        if weight == 1:
            return items
        unknown = self(self.blank_known, self.blank_fields).keys
        return items._replace(
            keys=items.keys.where(items.novelty < 1, unknown + weight * (items.keys - unknown))
        )


def dropout(values: Tensor, rate: float) -> Tensor:
    """Without this noise, the network would know each item by its statistics and memorise its ratings."""
    if not rate:
        return values
    kept = torch.rand_like(values) >= rate
    return values * (kept / (1 - rate))


class FieldSum(nn.Module):
    """Codes [items, slots] -> [items, width]: the sum of their embeddings.

    Each of a field's n values weighs 1 / √n, so a film with five genres does not outweigh one with one.
    """

    same_field: Tensor  # [slots, slots]: 1 where two slots belong to one field

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__()
        self.table = embedding(vocabulary.size, width)
        self.table.weight.data *= FIELD_START_GAIN
        owners = torch.tensor(vocabulary.owners)
        self.register_buffer("same_field", (owners[:, None] == owners).float(), persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        present = (codes != MISSING).float()
        weights = present / (present @ self.same_field).clamp_min(1).sqrt()
        if not self.training:  # `embedding_bag` is several times as fast, but exports as a loop
            return (weights[:, None] @ self.table(codes))[:, 0]
        return functional.embedding_bag(
            codes, self.table.weight, mode="sum", per_sample_weights=weights, padding_idx=MISSING
        )
