"""`ctml-plus`: CTML's clusters, gate and shortcut around a linear inner learner, with its heads."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.history import History
from recsys_meta.inference.signals.base import Signal
from recsys_meta.inference.signals.links import CHANNELS, ITSELF, Links
from recsys_meta.inference.signals.live_links import LiveLinks
from recsys_meta.inference.signals.statistics import ItemStatistics
from recsys_meta.inference.signals.trends import SPANS
from recsys_meta.meta.clusters import SharpClusters, vagueness
from recsys_meta.meta.modulation import Modulation, ModulationConfig, Modulator
from recsys_meta.methods.base import Abilities
from recsys_meta.methods.ctml_plus import sequence
from recsys_meta.methods.ctml_plus.attention import FRESHNESS, TrendFreshness
from recsys_meta.methods.ctml_plus.batches import CrossFittedBatches, FoldBatch
from recsys_meta.methods.ctml_plus.columns import Columns
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.folds import cross_fit
from recsys_meta.methods.ctml_plus.inner_learner import NEUTRAL_GATE, InnerLearner
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.items import ItemEncoder
from recsys_meta.methods.ctml_plus.links import START_COMPANION_POWERS, START_SUCCESSOR_POWERS
from recsys_meta.methods.ctml_plus.ranking import (
    RankingHead,
    RankingWeights,
    candidate_logits,
    link_strengths,
    ranking_loss,
)
from recsys_meta.methods.ctml_plus.rating import RatingHead
from recsys_meta.methods.ctml_plus.sampling import FIRST_EVENTS
from recsys_meta.methods.ctml_plus.timeline import START_LOG_TRUST, TimelineHead
from recsys_meta.methods.ctml_plus.users import UserEncoder, UserSummary
from recsys_meta.methods.network import Network
from recsys_meta.methods.selection import FEWEST_USERS, ValidatedSetting
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.metrics.backtest import Backtest
from recsys_meta.schema import Period

MODULATION = ModulationConfig(task_width=32, feature_clusters=8, path_clusters=8, path_learner="linear")
TEMPERATURE = ValidatedSetting("temperature", (1.0, 0.7, 1.5, 2.2), "top_ndcg")
# Training trusts guesses too much, since lasting taste has learned from the very items that a fold hides.
GUESS_WEIGHT = ValidatedSetting("guess_weight", (0.5, 0.2, 1.0), "new_items")
# Feature clusters get this share of `cluster_weight`, so that they follow the paths and do not set at once.
FEATURE_CLUSTER_SHARE = 0.2
# Biases, gains and the modulators have far to go in a short run, so they learn this many times as fast.
FAST_RATE_FACTOR = 3
TIMELINE_EPOCHS = 5  # the timeline needs these, however early validation users' lasting taste is at its best
NDCG_WEIGHT = 0.5  # of `top_ndcg` in the validation figure, beside the error of the ratings
# A refit goes on from the weights so far, for this share of the epochs and at this share of the rate.
REFIT_EPOCH_SHARE = 1 / 6
REFIT_RATE_SHARE = 0.5
# A model without a timeline cannot learn what trends and repeats are worth, so it has these fixed weights.
FIXED_TREND_WEIGHT = 0.1
FIXED_REPEAT_WEIGHT = 50.0
# The sequence model is dropped, which makes serving quicker, if the timeline's trust in it ends below this.
LEAST_TRUST = 0.15
TRUST_MEMORY = 20  # batches, over which that is averaged
DISLIKED_BELOW = 0.5  # the `p_like` under which a list takes an item as disliked, unless likes are rarer


class AdaptedWeights(NamedTuple):
    weights: Tensor  # [users, inputs]: the inner learner's, after its steps
    vector: Tensor  # [users, user width + inputs]: their features and those weights, which the heads read
    modulation: Modulation  # how the inner learner was gated


class CtmlPlus(Network):
    Config: ClassVar[Any] = CtmlPlusConfig
    abilities = Abilities(ranks=True, rehearses=True)
    fewest_validation_users = FEWEST_USERS
    usual_trust: Tensor  # the timeline's mean weight for the sequence model, in the latest batches
    search_space: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": [2.5e-3, 5e-3, 1e-2],
        "epochs": [4, 6, 12],
        "weight_decay": [0.1, 0.5, 1.5],
        "field_decay": [1.0, 3.0, 12.0],
        "dropout": [0.1, 0.2, 0.35],
        "ranking_weight": [0.3, 1.0, 3.0],
        "audience_rank": [16, 32, 48, 63],
    }

    def __init__(self, config: CtmlPlusConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.events = Interactions.of(data)
        self.folds = cross_fit(data, self.events, config)
        self.dislike_below = min(DISLIKED_BELOW, float(data.liked.mean())) if data.scale else 0

        served = self.folds.whole
        self.items = ItemEncoder(config, served.statistics, data.item_vocabulary, bool(served.content))
        self.users = UserEncoder(config, self.events, self.items.embedding_width, data)

        # CTML's task embedding reads the pooled events alone. Given the user's features, its clusters form
        # around which profiles training hides and how it picks a support, which tell nothing in serving.
        self.task_embedding = nn.Linear(self.users.pooled_columns.width, MODULATION.task_width, bias=False)
        self.modulator = _modulator(config, self.items.learner_columns.width)
        self.learner = InnerLearner(config, self.items.learner_columns)

        user_width = config.user_width + self.items.learner_columns.width
        self.rating = RatingHead(self.events, self.items, user_width)
        self.ranking = RankingHead(self.items.key_columns, user_width, self.users.pooled_columns)
        self.companion_powers = nn.Parameter(torch.tensor(START_COMPANION_POWERS))
        self.successor_powers = nn.Parameter(torch.tensor(START_SUCCESSOR_POWERS))
        self.freshness = TrendFreshness(data)
        self.timeline: TimelineHead | None = None
        if self.folds.by_time:
            grades = len(self.events.grades)
            learns_repeats = config.repeats and self.events.has_repeats
            folds_of_earliest_cut = self.folds.by_time[-1]
            self.weighs_looks = self.events.has_looks_after(folds_of_earliest_cut[0].left_out.after)
            self.timeline = TimelineHead(
                config, data, self.items, user_width, grades, learns_repeats, self.weighs_looks
            )
        self.register_buffer("usual_trust", torch.tensor(math.exp(START_LOG_TRUST)))
        self._read_sequence_model()

    def _read_sequence_model(self) -> None:
        """Lays out the tables with the served fold's sequence model, or without, if it has none."""
        served = self.folds.whole.sequence
        self.sequence = deepcopy(served.reader).to(self.item_fields.device) if served else None
        counted = Columns(counted=self.items.known_columns.width)
        self.known_columns = sequence.TABLE + counted if served else counted
        self.known_width = self.known_columns.width
        self.vector_columns = self.items.vector_columns
        if self.timeline:
            self.vector_columns += self.timeline.items.vector_columns
        if served:
            self.vector_columns += Columns(sequence_embedding=sequence.WIDTH)

    # The three steps, which are exported.

    def encode_items(self, rows: Tensor, fields: Tensor, known: Tensor | None = None) -> Items[Tensor]:
        assert known is not None
        given = self.known_columns.split(known)
        items = self.items.doubted(self.items(given.counted, fields), self.config.guess_weight or 1)
        if not self.timeline:
            return Items(items.vectors, items.keys)
        additions, keys = self.timeline.items(items)
        vectors = torch.cat([items.vectors, additions], 1)
        if self.sequence:
            return Items(torch.cat([vectors, given.embedding], 1), torch.cat([given.key, keys], 1))
        return Items(vectors, keys)

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        items = self.vector_columns.split(vectors)
        summary = self.users(support, items, FIRST_EVENTS)
        freshness = self.freshness(support)
        user = self._adapt_users(summary, rehearsed)
        lasting = self.ranking(summary, user.vector)
        tempered = lasting._replace(query=lasting.query / TEMPERATURE.of(self.config))
        if self.timeline:
            timeline = self.timeline(support, items, summary, user.vector, lasting.query, freshness)
            weights = timeline.blended_with(tempered)
            if self.sequence:
                sequence_query = timeline.trust * self.sequence(support, items.sequence_embedding)
                weights = weights._replace(query=torch.cat([sequence_query, weights.query], 1))
        else:
            weights = _with_fixed_trends_and_repeats(tempered, support, summary, freshness)
        query, event_weights = _with_surge(weights, freshness)
        return Taste(self.rating.state(user.vector, user.weights), query, event_weights=event_weights)

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        return self.rating(state, self.vector_columns.split(vectors)).logits.softmax(-1)

    def _adapt_users(self, summary: UserSummary, rehearsed: bool) -> AdaptedWeights:
        """Without a rehearsal, the shortcut predicts the clusters of the learning path."""
        task = self.task_embedding(summary.pooled)
        modulation = self.modulator(task, self.learner.path(summary) if rehearsed else None)
        gate = modulation.gate if self.config.gate else torch.full_like(modulation.gate, NEUTRAL_GATE)
        weights = self.learner(summary, gate)
        return AdaptedWeights(weights, torch.cat([summary.features, weights], 1), modulation)

    # Training

    def forward(self, batch: FoldBatch) -> Tensor:
        if not batch.is_next:
            return self._lasting_loss(batch)
        logits, cluster_loss = self.next_logits(batch)
        return ranking_loss(batch, logits) + FEATURE_CLUSTER_SHARE * self.config.cluster_weight * cluster_loss

    def _lasting_loss(self, batch: FoldBatch) -> Tensor:
        items = self.items(batch.candidates.known, batch.candidates.fields)
        summary = self._summarise(batch, items.vectors)
        user = self._adapt_users(summary, rehearsed=True)
        weights = self.ranking(summary, user.vector)
        logits = candidate_logits(batch, weights, items.keys, self.companion_powers[:, None])
        loss = self.config.ranking_weight * ranking_loss(batch, logits) + self._cluster_loss(user.modulation)
        if self.events.has_ratings:
            state = self.rating.state(user.vector, user.weights)
            loss = loss + self.rating.loss(batch, state, items.vectors)
        return loss

    def next_logits(self, batch: FoldBatch) -> tuple[Tensor, Tensor]:
        """[users, candidates] for a batch of what users did next, and the loss of the timeline's clusters."""
        assert self.timeline
        freshness = self.freshness(batch.support)
        with torch.no_grad():  # only the timeline learns from such a batch
            items = self.items(batch.candidates.known, batch.candidates.fields)
            summary = self._summarise(batch, items.vectors)
            user = self._adapt_users(summary, rehearsed=False)
            lasting = self.ranking(summary, user.vector)
        additions, keys = self.timeline.items(items)
        shown = self.timeline.items.vector_columns.split(functional.embedding(batch.support.items, additions))
        timeline = self.timeline(batch.support, shown, summary, user.vector, lasting.query, freshness)
        weights = _with_surge(timeline.blended_with(lasting), freshness)
        logits = candidate_logits(batch, weights, keys, self._link_powers())
        if self.sequence:
            logits = logits.addmm(timeline.trust * batch.sequence_queries, batch.candidates.sequence_keys.T)
            if self.training:
                self.usual_trust.lerp_(timeline.trust.detach().mean(), 1 / TRUST_MEMORY)
        return logits, timeline.cluster_loss

    def _summarise(self, batch: FoldBatch, vectors: Tensor) -> UserSummary:
        """vectors [candidates, width]"""
        shown = self.items.vector_columns.split(functional.embedding(batch.support.items, vectors))
        return self.users(batch.support, shown, batch.style)

    def _cluster_loss(self, modulation: Modulation) -> Tensor:
        assert modulation.feature_assignment is not None and modulation.path_assignment is not None
        loss = FEATURE_CLUSTER_SHARE * vagueness(modulation.feature_assignment)
        loss = loss + vagueness(modulation.path_assignment)
        return self.config.cluster_weight * loss + self.modulator.shortcut_loss(modulation)

    def _link_powers(self) -> Tensor:
        """[measures, links]. The companions' are detached, since lasting taste alone trains those."""
        companions = self.companion_powers.detach()[:, None].expand(-1, self.config.links)
        successors = self.successor_powers[:, None].expand(-1, self.config.successors)
        return torch.cat([companions, successors], 1)

    # What the training loop asks of a network: see `Network` and `Loop`.

    def batches(self, data: TrainingData, device: torch.device) -> CrossFittedBatches:
        return CrossFittedBatches(data, self.events, self.folds, self.config, device)

    def parameter_groups(self) -> list[dict[str, Any]]:
        embeddings = [self.items.from_fields.table.weight, self.users.profile.weight]
        modulators = [part for part in self.modules() if isinstance(part, Modulator)]
        in_modulators = {weight for part in modulators for weight in part.parameters()}
        fast = [weight for weight in self.parameters() if weight.dim() == 1 or weight in in_modulators]
        grouped = {*embeddings, *fast}
        return [
            {"params": [weight for weight in self.parameters() if weight not in grouped]},
            {"params": embeddings, "weight_decay": self.config.field_decay},
            {"params": fast, "weight_decay": 0.0, "lr": FAST_RATE_FACTOR * self.config.learning_rate},
        ]

    @property
    def fewest_epochs(self) -> int:
        return TIMELINE_EPOCHS if self.timeline else 1

    def validation_figure(self, metrics: Mapping[str, Any]) -> float:
        """Lower is better."""
        return metrics.get("rmse", 0) / self.events.unit - NDCG_WEIGHT * (metrics["top_ndcg"] or 0)

    def choose_settings(self, dataset: Dataset, data: TrainingData, validation: Episodes) -> None:
        def steps_with(config: CtmlPlusConfig, _: TrainingData) -> TorchSteps:
            self.config = config
            return TorchSteps(self)

        if self.sequence and not self.config.sequence and self.usual_trust < LEAST_TRUST:
            self.folds = self.folds.without_sequence_models()
            self._read_sequence_model()
        if self.config.links:
            self.config = TEMPERATURE.settle(self.config, steps_with, data, validation)
        if self.folds.whole.content and (backtest := Backtest.of(dataset, Period.VALIDATION)):
            self.config = GUESS_WEIGHT.settle(self.config, steps_with, data, backtest)

    def continued(self, data: TrainingData) -> "CtmlPlus":
        uncopied = {id(tables): tables for tables in (self.events, self.folds)}  # large, and replaced below
        network = deepcopy(self, memo=uncopied)
        network.events = Interactions.of(data)
        network.folds = cross_fit(data, network.events, self.config, earlier=self.folds)
        network._read_sequence_model()
        schedule = {
            "epochs": math.ceil(self.config.epochs * REFIT_EPOCH_SHARE),
            "learning_rate": self.config.learning_rate * REFIT_RATE_SHARE,
        }
        network.config = self.config.model_copy(update=schedule)
        return network

    def inspect(self, support: History[Tensor], vectors: Tensor) -> dict[str, Tensor]:
        summary = self.users(support, self.vector_columns.split(vectors), FIRST_EVENTS)
        return self.modulator.inspect(self.task_embedding(summary.pooled), self.learner.path(summary))

    @torch.no_grad()
    def signals(self) -> list[Signal]:
        served = self.folds.whole
        links = served.links
        powers = self._link_powers()[:, : len(links.channels)]  # without a timeline there are no successors
        strengths = link_strengths(torch.from_numpy(links.log_measures).to(powers.device), powers)
        learned = [served.sequence.table[served.sequence.rows]] if served.sequence else []
        return [
            ItemStatistics(np.hstack([*learned, *served.statistics])),
            Links(links.rows, links.targets, strengths.numpy(force=True), links.channels),
            *([served.content] if served.content else []),
            served.trends,
            LiveLinks(served.trends.as_of),
        ]


def _modulator(config: CtmlPlusConfig, gate_width: int) -> Modulator:
    settings = MODULATION.model_copy(update={"shortcut_weight": config.shortcut_weight})
    modulator = Modulator(settings, gate_width, points=config.inner_steps + 1, clusters=SharpClusters)
    for name, weight in modulator.named_parameters():
        if name.startswith("path") and name.endswith("bias"):
            nn.init.zeros_(weight)  # or all paths' embeddings start out pointing the same way, and stay so
    return modulator


def _with_surge(weights: RankingWeights, freshness: Tensor) -> RankingWeights:
    """Adds the query's last weight. Surges are too rare to learn from, so it is 1 while trends are fresh."""
    return weights._replace(query=torch.cat([weights.query, freshness[:, FRESHNESS["medium"]]], 1))


def _with_fixed_trends_and_repeats(
    lasting: RankingWeights, support: History[Tensor], summary: UserSummary, freshness: Tensor
) -> RankingWeights:
    """Lets posted events and repeats count in a model that has no timeline."""
    trend_weights = FIXED_TREND_WEIGHT * freshness[:, FRESHNESS["long"]].expand(-1, SPANS)
    own_item = FIXED_REPEAT_WEIGHT * support.repeats[:, None, None] * summary.shares  # [users, events, 1]
    in_channel = functional.pad(own_item, (ITSELF, CHANNELS - ITSELF - 1))
    return RankingWeights(torch.cat([lasting.query, trend_weights], 1), lasting.event_weights + in_channel)
