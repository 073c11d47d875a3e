"""The ranking head for what a user will do next.

It starts from what the head for lasting taste gives, but its loss never reaches that head: one head that
was trained on both kinds of episode was less accurate on lasting taste.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.inference.signals import links
from recsys_meta.inference.signals.trends import SPANS
from recsys_meta.meta.clusters import SharpClusters, vagueness
from recsys_meta.meta.modulation import ModulationConfig, Modulator
from recsys_meta.methods.ctml_plus import attention
from recsys_meta.methods.ctml_plus.attention import (
    CHANNELS,
    CONTEXT,
    FRESHNESS,
    MEMORIES,
    Attended,
    EventAttention,
)
from recsys_meta.methods.ctml_plus.columns import Columns, Parts
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.inner_learner import NEUTRAL_GATE
from recsys_meta.methods.ctml_plus.items import HIDDEN_WIDTH, START_GAIN, EncodedItems, ItemEncoder, dropout
from recsys_meta.methods.ctml_plus.ranking import START_NOISE, RankingWeights
from recsys_meta.methods.ctml_plus.repeats import RepeatHead
from recsys_meta.methods.ctml_plus.users import UserSummary
from recsys_meta.methods.layers import quiet_linear

MODULATION = ModulationConfig(sources="features", task_width=32, feature_clusters=8)
# One factor for the whole query, one for the sequence model's, and one for each channel of attention.
GAINS = Columns(query=1, sequence=1) + CHANNELS
LARGEST_LOG_GAIN = 12.0  # keeps exp() from overflowing
# Where the data has too few repeats to learn from, allowing them raises an event's boost to its own item so.
FIXED_LOG_REPEAT_GAIN = 5.0

# Before training:
START_QUERY = {
    "log_popularity": -0.4,  # less than in lasting taste, since the trends take over some of its part
    "next_popularity": 1,
    "trends": 0.1,
}
START_LOG_GAINS = {
    links.COMPANION: 2.0,
    links.SUCCESSOR: 2.5,
    links.ALIKE: 1.5,
    links.NEW_ALIKE: 3.5,
    links.ITSELF: 0.0,
}
START_LOG_TRUST = -1.2  # in the sequence model
# The log gain of an event's own item where looks come back. A small shop's few steps would not get that far.
START_LOOK_GAIN = 3.0
START_MEMORY_AFFINITY = 0.6  # how much of each memory goes into the query
START_LASTING_AFFINITY = {"embedding": 0.5, "log_popularity": 1}  # and how much of the lasting query


class TimelineOutput(NamedTuple):
    weights: RankingWeights  # the query has no weight for a surge yet, since that one is not learned
    share: Tensor  # [users, 1]: from 0, where lasting taste decides, to 1, where these weights do
    trust: Tensor  # [users, 1]: the weight of the sequence model's query
    cluster_loss: Tensor

    def blended_with(self, lasting: RankingWeights) -> RankingWeights:
        own = self.weights
        lasting_query = functional.pad(lasting.query, (0, own.query.shape[1] - lasting.query.shape[1]))
        return RankingWeights(
            lasting_query + self.share * (own.query - lasting_query),
            lasting.event_weights + self.share[..., None] * (own.event_weights - lasting.event_weights),
        )


class TimelineItems(nn.Module):
    """What the timeline adds to an item's vector. The first two parts are also added to its key."""

    def __init__(self, config: CtmlPlusConfig, items: ItemEncoder) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.key_columns = Columns(next_embedding=config.context_rank, next_popularity=1)
        others = Columns(attention_hidden=attention.HIDDEN_WIDTH, log_popularity=1)
        self.vector_columns = self.key_columns + others
        self.output_columns = Columns(key=self.key_columns.width, attention_hidden=attention.HIDDEN_WIDTH)
        inputs = items.feature_width + items.embedding_width + config.context_rank
        self.hidden = nn.Sequential(nn.Linear(inputs, HIDDEN_WIDTH), nn.ReLU())
        self.output = quiet_linear(HIDDEN_WIDTH + items.feature_width, self.output_columns.width, START_GAIN)

    def forward(self, items: EncodedItems) -> tuple[Tensor, Tensor]:
        """The additions to the vectors [items, `vector_columns`], and the whole keys."""
        context = dropout(items.context_factors, self.dropout / 2 * self.training)
        hidden = self.hidden(torch.cat([items.features, items.embedding, context], 1))
        learned = self.output_columns.split(self.output(torch.cat([hidden, items.features], 1)))
        key = learned.key + functional.pad(context, (0, 1))  # `next_embedding` starts as the context factors
        # A new item gets none of this key, or the few new items that were hits would be learned by heart.
        key = key * (1 - items.novelty)
        log_popularity = items.keys[:, -1:]  # so that a vector holds every part of the key
        additions = torch.cat([key, learned.attention_hidden, log_popularity], 1)
        return additions, torch.cat([items.keys, key], 1)


class TimelineHead(nn.Module):
    """The user's *situation* chooses a mix of their memories, their lasting taste, the trends and the links.

    A situation is how long, recent and repetitive the history is, whatever its items. As in CTML, the
    clusters that it falls into set a gate, which here scales the gains of that mix.
    """

    destinations: Tensor  # [memories' and lasting query's columns, `query_columns`], one-hot
    own_channel: Tensor  # [link channels], one-hot

    def __init__(
        self,
        config: CtmlPlusConfig,
        data: TrainingData,
        items: ItemEncoder,
        user_width: int,
        grades: int,
        learns_repeats: bool,
        weighs_looks: bool,
    ) -> None:
        super().__init__()
        self.has_gate = config.gate
        self.items = TimelineItems(config, items)
        self.attention = EventAttention(data, grades, learns_repeats)
        self.query_columns = items.key_columns + self.items.key_columns + Columns(trends=SPANS)
        self.output_columns = Columns(query=self.query_columns.width, log_gains=GAINS.width)
        situation_width = CONTEXT.width + MEMORIES * self.attention.feature_columns.width
        memories_width = MEMORIES * (items.embedding_width + config.context_rank)

        self.task_embedding = nn.Linear(situation_width, MODULATION.task_width, bias=False)
        self.modulator = Modulator(MODULATION, GAINS.width, points=0, clusters=SharpClusters)
        self.hidden = nn.Sequential(
            nn.Linear(situation_width + user_width + memories_width, config.user_width),
            nn.ReLU(),
            nn.Dropout(config.dropout),
        )
        self.output = quiet_linear(config.user_width + situation_width, self.output_columns.width)
        start = self.output_columns.split(self.output.bias.data)
        for name, value in START_QUERY.items():
            start.query[self.query_columns[name]] = value
        for channel, value in START_LOG_GAINS.items():
            start.log_gains[GAINS["links"]][channel] = value
        start.log_gains[GAINS["sequence"]] = START_LOG_TRUST
        look_gain = START_LOOK_GAIN if weighs_looks else 0
        start.log_gains[GAINS["links"]][links.ITSELF] += look_gain

        # The memories and the lasting query reach the query through a full matrix, which starts near zero,
        # and through `affinity`, which takes each of their columns to the query's column of the same name.
        mixed_width = memories_width + items.key_columns.width
        self.from_mixed = nn.Parameter(START_NOISE * torch.randn(mixed_width, self.query_columns.width))
        lasting_affinity = torch.empty(items.key_columns.width)
        for name, value in START_LASTING_AFFINITY.items():
            lasting_affinity[items.key_columns[name]] = value
        memory_affinity = torch.full((memories_width,), START_MEMORY_AFFINITY)
        self.affinity = nn.Parameter(torch.cat([memory_affinity, lasting_affinity]))
        names = ["embedding", "next_embedding"] * MEMORIES + list(items.key_columns.widths)
        identity = torch.eye(self.query_columns.width)
        destinations = torch.cat([identity[self.query_columns[name]] for name in names])
        self.register_buffer("destinations", destinations, persistent=False)
        self.repeats = RepeatHead(attention.HIDDEN_WIDTH) if learns_repeats else None
        self.register_buffer("own_channel", torch.eye(links.CHANNELS)[links.ITSELF], persistent=False)
        self.fixed_repeat_gain = math.exp(FIXED_LOG_REPEAT_GAIN - look_gain)

    def forward(
        self,
        support: History[Tensor],
        items: Parts,
        summary: UserSummary,
        user: Tensor,
        lasting_query: Tensor,
        freshness: Tensor,
    ) -> TimelineOutput:
        """`items` has the parts that `TimelineItems` adds to the support's items: [users, events, ...]."""
        attended = self.attention(support, summary, items.attention_hidden, freshness)
        pooling = attended.weights[..., CHANNELS["memories"]].mT  # [users, MEMORIES, events]
        memories = pooling @ torch.cat([summary.embeddings, items.next_embedding], -1)
        situation = torch.cat([attended.context, (pooling @ attended.event_features).flatten(1)], 1)
        hidden = self.hidden(torch.cat([situation, user, memories.flatten(1)], 1))
        output = self.output_columns.split(self.output(torch.cat([hidden, situation], 1)))
        gains, cluster_loss = self._gains(output.log_gains, situation)

        mixed = torch.cat([(memories * gains.memories[..., None]).flatten(1), lasting_query], 1)
        matrix = self.from_mixed + self.affinity[:, None] * self.destinations
        query = torch.addmm(output.query, mixed, matrix) * gains.query
        event_weights = attended.weights[..., CHANNELS["links"]] * gains.links[:, None]
        event_weights = self._with_repeats(event_weights, support, attended, items, summary, query)

        # With times or repeats this head decides alone. Else it gives way to lasting taste as trends age.
        reasons = [attended.is_timed, support.repeats[:, None], freshness[:, FRESHNESS["long"]]]
        share = torch.cat(reasons, 1).amax(1, keepdim=True)
        trust = gains.sequence * attended.is_timed
        return TimelineOutput(RankingWeights(query, event_weights), share, trust, cluster_loss)

    def _with_repeats(
        self,
        event_weights: Tensor,
        support: History[Tensor],
        attended: Attended,
        items: Parts,
        summary: UserSummary,
        query: Tensor,
    ) -> Tensor:
        """Where repeats are allowed, an event has another weight in the channel of its own item."""
        if self.repeats and attended.habits:
            parts = summary.embeddings, items.log_popularity, items.next_embedding, items.next_popularity
            scores = torch.cat(parts, -1) @ query[:, :-SPANS, None]
            boosts = self.repeats(attended.habits, attended.hidden, scores)
        else:
            boosts = self.fixed_repeat_gain * event_weights
        is_replaced = support.repeats[:, None, None] * self.own_channel > 0
        return torch.where(is_replaced, boosts, event_weights)

    def _gains(self, log_gains: Tensor, situation: Tensor) -> tuple[Parts, Tensor]:
        """The parts of [users, GAINS], and the loss of the clusters that gated them."""
        gains = log_gains.clamp_max(LARGEST_LOG_GAIN).exp()
        cluster_loss = gains.new_zeros(())
        if self.has_gate:
            modulation = self.modulator(self.task_embedding(situation), None)
            gains = gains * (1 / NEUTRAL_GATE) * modulation.gate
            if self.training:
                cluster_loss = vagueness(modulation.feature_assignment)
        return GAINS.split(gains), cluster_loss
