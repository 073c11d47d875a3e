"""`ctml-plus`: CTML's clusters, gate and shortcut around a linear inner learner, with two heads."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.history import History
from recsys_meta.inference.signals.links import CHANNELS, Links
from recsys_meta.inference.signals.trends import SPANS
from recsys_meta.meta.clusters import SharpClusters, vagueness
from recsys_meta.meta.modulation import Modulation, Modulator
from recsys_meta.methods.base import Abilities
from recsys_meta.methods.ctml_plus.batches import CrossFittedBatches, FoldBatch
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.folds import cross_fit
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.items import Encoded, ItemEncoder
from recsys_meta.methods.ctml_plus.links import FIRST_POWERS
from recsys_meta.methods.ctml_plus.memory import CUE_WIDTH, Freshness
from recsys_meta.methods.ctml_plus.ranking import RankingHead, Wish, candidate_logits, ranking_loss, strengths
from recsys_meta.methods.ctml_plus.rating import RatingHead
from recsys_meta.methods.ctml_plus.sampling import FIRST
from recsys_meta.methods.ctml_plus.timeline import TimelineHead
from recsys_meta.methods.ctml_plus.users import InnerLearner, UserEncoder, UserSummary
from recsys_meta.methods.network import Network
from recsys_meta.methods.selection import FEWEST_USERS, ValidatedSetting
from recsys_meta.methods.torch_steps import TorchSteps

LEAN = ValidatedSetting("lean", (1.0, 0.7, 1.5, 2.2), "top_ndcg")
FEATURE_SHARPENING = 0.2  # of `cluster_weight`: these clusters are to follow the paths, not set at once
TIMELINE_EPOCHS = 5  # it needs these, however early the lasting taste of validation users is at its best
REFIT = 1 / 6  # of the epochs are trained again, on all the data and from the weights so far
UNTAUGHT_TREND, UNTAUGHT_REPEAT = 0.1, 50.0  # what fresh counts and own items weigh, where no times taught it
HURRY = 3  # times the learning rate, for vectors and the modulator: they have far to go in a short run


class CtmlPlus(Network):
    Config: ClassVar[Any] = CtmlPlusConfig
    abilities = Abilities(ranks=True, rehearses=True)
    fewest_validation_users = FEWEST_USERS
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
        self.events, self.has_ratings = Interactions.of(data), data.scale is not None
        self.folds = cross_fit(data, self.events, config)
        whole = self.folds.whole
        self.doubt_below = min(0.5, float(data.liked.mean())) if data.scale else 0
        self.items = ItemEncoder(config, whole.statistics, data.item_vocabulary, bool(whole.content))
        self.known_width = sum(self.items.columns)
        self.users = UserEncoder(config, self.events, self.items, data)
        # From the events alone, or clusters form around what training hides and how it draws a support.
        self.task = nn.Linear(self.users.pooled_width, config.task_width, bias=False)
        self.modulator = Modulator(config, self.items.inputs, config.inner_steps + 1, SharpClusters)
        for name, weight in self.modulator.named_parameters():
            if name.startswith("path") and name.endswith("bias"):
                nn.init.zeros_(weight)  # or every path starts out pointing the same way, and stays so
        self.learner = InnerLearner(config, self.items.inputs)
        width = config.user_width + self.items.inputs
        self.rating = RatingHead(self.events, self.items, width)
        grades, repeats = len(self.events.grades), config.repeats and self.events.repeat_often
        self.ranking = RankingHead(self.items, width, self.users.pooled_width, grades)
        self.companion_powers, self.successor_powers = (
            nn.Parameter(torch.tensor(each)) for each in FIRST_POWERS
        )
        self.freshness = Freshness(data)
        self.timeline = (
            TimelineHead(config, data, self.items, width, grades, repeats) if self.folds.of_time else None
        )

    @property
    def fewest_epochs(self) -> int:
        return TIMELINE_EPOCHS if self.timeline else 1

    def encode_items(self, rows: Tensor, fields: Tensor, known: Tensor | None = None) -> Items[Tensor]:
        items = self.items(known, fields)
        return self._with_timeline(items) if self.timeline else Items(items.vectors, items.keys)

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        vectors, added = self._parts(vectors)
        summary, fresh = self.users(support, vectors, FIRST), self.freshness(support)
        user, weights, _ = self._learn(summary, rehearsed)
        trained = self.ranking(summary, user)
        lasting = trained._replace(query=trained.query / LEAN.of(self.config))
        if self.timeline:
            wish = _with_surge(
                self.timeline(support, summary, user, trained, added, fresh).of(lasting), fresh
            )
        else:
            wish = _untaught(lasting, support, summary, fresh)
        return Taste(self.rating.state(user, weights), wish.query, event_weights=wish.weights)

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        inputs, offsets, _, of_item, *_ = vectors.split(self._widths, -1)
        return self.rating(state, inputs, offsets, of_item)[1].softmax(-1)

    def forward(self, batch: FoldBatch) -> Tensor:
        return self._next_loss(batch) if batch.follows_cut else self._lasting_loss(batch)

    def _lasting_loss(self, batch: FoldBatch) -> Tensor:
        vectors, keys, *_ = self.items(batch.candidates.known, batch.candidates.fields)
        summary = self.users(batch.support, functional.embedding(batch.support.items, vectors), batch.kind)
        user, weights, modulation = self._learn(summary, rehearsed=True)
        logits = candidate_logits(batch, self.ranking(summary, user), keys, self.companion_powers[:, None])
        loss = self.config.ranking_weight * ranking_loss(batch, logits) + self._cluster_loss(modulation)
        return (
            loss + self.rating.loss(batch, self.rating.state(user, weights), vectors)
            if self.has_ratings
            else loss
        )

    def _next_loss(self, batch: FoldBatch) -> Tensor:
        logits, vague = self.next_logits(batch)
        return ranking_loss(batch, logits) + FEATURE_SHARPENING * self.config.cluster_weight * vague

    def next_logits(self, batch: FoldBatch) -> tuple[Tensor, Tensor]:
        """Of a batch that follows a cut, with the loss of the timeline's clusters."""
        assert self.timeline
        support, fresh = batch.support, self.freshness(batch.support)
        with torch.no_grad():
            items = self.items(batch.candidates.known, batch.candidates.fields)
            summary = self.users(support, functional.embedding(support.items, items.vectors), FIRST)
            user = self._learn(summary, rehearsed=False)[0]
            lasting = self.ranking(summary, user)
        added = self.timeline.items(*items[2:])
        revision = self.timeline(
            support, summary, user, lasting, functional.embedding(support.items, added), fresh
        )
        keys = torch.cat([items.keys, added[:, : self.timeline.items.width]], 1)
        wish = _with_surge(revision.of(lasting), fresh)
        return candidate_logits(batch, wish, keys, self._powers()), revision.loss

    def inspect(self, support: History[Tensor], vectors: Tensor) -> dict[str, Tensor]:
        summary = self.users(support, self._parts(vectors)[0], FIRST)
        return self.modulator.inspect(self.task(summary.pooled), self._path(summary, rehearsed=True))

    @torch.no_grad()
    def tables(self) -> dict[str, Any]:
        whole, powers = self.folds.whole, self._powers()
        rows, targets, measures, channels = whole.links
        learned = strengths(torch.from_numpy(measures).to(powers.device), powers[:, : len(channels)])
        return {
            "trends": whole.trends,
            "statistics": np.hstack(whole.statistics),
            "links": Links(rows, targets, learned.numpy(force=True), channels),
            "content": whole.content,
            "doubt_below": self.doubt_below,
        }

    def continued(self, data: TrainingData) -> "CtmlPlus":
        twin = deepcopy(self, {id(shared): shared for shared in (self.events, self.folds)})
        twin.events = Interactions.of(data)
        twin.folds = cross_fit(data, twin.events, self.config, self.folds)
        brief = {
            "epochs": math.ceil(self.config.epochs * REFIT),
            "learning_rate": self.config.learning_rate / 2,
        }
        twin.config = self.config.model_copy(update=brief)
        return twin

    def batches(self, data: TrainingData, device: torch.device) -> CrossFittedBatches:
        return CrossFittedBatches(data, self.events, self.folds, self.config, device)

    def parameter_groups(self) -> list[dict[str, Any]]:
        tables = [self.items.of_fields.table.weight, self.users.profile.weight]
        modulators = [part for part in self.modules() if isinstance(part, Modulator)]
        modulation = {weight for part in modulators for weight in part.parameters()}
        hurried = [weight for weight in self.parameters() if weight.dim() == 1 or weight in modulation]
        special = {*tables, *hurried}
        return [
            {"params": [weight for weight in self.parameters() if weight not in special]},
            {"params": tables, "weight_decay": self.config.field_decay},
            {"params": hurried, "weight_decay": 0.0, "lr": HURRY * self.config.learning_rate},
        ]

    def validation_figure(self, metrics: Mapping[str, Any]) -> float:
        return metrics.get("rmse", 0) / self.events.unit - (metrics["top_ndcg"] or 0) / 2

    def choose_settings(self, data: TrainingData, validation: Episodes) -> None:
        def steps_with(config: CtmlPlusConfig, _: TrainingData) -> TorchSteps:
            self.config = config
            return TorchSteps(self)

        if self.config.links:
            self.config = LEAN.settle(self.config, steps_with, data, validation)

    def _learn(self, summary: UserSummary, rehearsed: bool) -> tuple[Tensor, Tensor, Modulation]:
        """The user's features with their adapted weights, those weights, and how they were gated."""
        modulation = self.modulator(self.task(summary.pooled), self._path(summary, rehearsed))
        if not self.config.gate:
            modulation = modulation._replace(gate=torch.full_like(modulation.gate, 0.5))
        weights = self.learner(summary, modulation.gate)
        return torch.cat([summary.features, weights], 1), weights, modulation

    @property
    def _widths(self) -> list[int]:
        return self.items.widths + ([self.timeline.items.width + CUE_WIDTH] if self.timeline else [])

    def _parts(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """What `items` made, and what the timeline added."""
        width = sum(self.items.widths)
        return vectors[..., :width], vectors[..., width:]

    def _with_timeline(self, items: Encoded) -> Items[Tensor]:
        assert self.timeline
        added = self.timeline.items(*items[2:])
        keys = torch.cat([items.keys, added[:, : self.timeline.items.width]], 1)
        return Items(torch.cat([items.vectors, added], 1), keys)

    def _powers(self) -> Tensor:
        """[measures, links]. The timeline teaches only those of successors."""
        kinds = (
            (self.companion_powers.detach(), self.config.links),
            (self.successor_powers, self.config.successors),
        )
        return torch.cat([powers[:, None].expand(-1, count) for powers, count in kinds], 1)

    def _cluster_loss(self, modulation: Modulation) -> Tensor | float:
        weighted = (FEATURE_SHARPENING, modulation.feature_assignment), (1, modulation.path_assignment)
        vague = sum(
            weight * vagueness(assignment) for weight, assignment in weighted if assignment is not None
        )
        return self.config.cluster_weight * vague + self.modulator.shortcut_loss(modulation)

    def _path(self, summary: UserSummary, rehearsed: bool) -> list[Tensor] | None:
        return self.learner.path(summary) if self.config.needs_path(rehearsed) else None


def _with_surge(wish: Wish, fresh: Tensor) -> Wish:
    """A surge is too rare to learn from. It counts in full for as long as the trends are fresh."""
    return wish._replace(query=torch.cat([wish.query, fresh[:, 1:2]], 1))


def _untaught(wish: Wish, support: History[Tensor], summary: UserSummary, fresh: Tensor) -> Wish:
    """For a model that has no timeline, fixed weights let posted events and repeats count all the same."""
    query = torch.cat([wish.query, UNTAUGHT_TREND * fresh[:, -1:].expand(-1, SPANS)], 1)
    own = UNTAUGHT_REPEAT * support.repeats[:, None, None] * summary.shares
    return _with_surge(Wish(query, wish.weights + functional.pad(own, (CHANNELS - 1, 0))), fresh)
