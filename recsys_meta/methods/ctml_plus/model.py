"""`ctml-plus`: CTML's clusters, gate and shortcut around a linear inner learner, with two heads."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.history import History
from recsys_meta.meta.clusters import SharpClusters, vagueness
from recsys_meta.meta.modulation import Modulation, Modulator
from recsys_meta.methods.base import Abilities
from recsys_meta.methods.ctml_plus.batches import CrossFittedBatches, FoldBatch
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.folds import cross_fit
from recsys_meta.methods.ctml_plus.heads import RankingHead, RatingHead
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.items import ItemEncoder
from recsys_meta.methods.ctml_plus.links import Links
from recsys_meta.methods.ctml_plus.sampling import FIRST
from recsys_meta.methods.ctml_plus.statistics import Statistics
from recsys_meta.methods.ctml_plus.users import InnerLearner, UserEncoder, UserSummary
from recsys_meta.methods.network import Network
from recsys_meta.methods.selection import FEWEST_USERS, ValidatedSetting
from recsys_meta.methods.torch_steps import TorchSteps

LEAN = ValidatedSetting("lean", (1.0, 0.7, 1.5, 2.2), "top_ndcg")
FEATURE_SHARPENING = 0.2  # of `cluster_weight`: these clusters are to follow the paths, not set at once
HURRY = 3  # times the learning rate, for vectors and the modulator: they have far to go in a short run


class CtmlPlus(Network):
    Config: ClassVar[Any] = CtmlPlusConfig
    abilities = Abilities(ranks=True, rehearses=True)
    fewest_validation_users = FEWEST_USERS
    search_space: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": [2e-3, 4e-3, 8e-3],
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
        whole, self.folds = cross_fit(self.events, config)
        for name, table in (whole.statistics._asdict() | whole.links._asdict()).items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)

        self.items = ItemEncoder(config, whole.statistics, data.item_vocabulary)
        self.users = UserEncoder(config, self.events, self.items, data.user_vocabulary)
        # From the ratings alone, or clusters form around what training hides and how it draws a support.
        self.task = nn.Linear(self.users.pooled_width, config.task_width, bias=False)
        self.modulator = Modulator(config, self.items.inputs, config.inner_steps + 1, SharpClusters)
        for name, weight in self.modulator.named_parameters():
            if name.startswith("path") and name.endswith("bias"):
                nn.init.zeros_(weight)  # or every path starts out pointing the same way, and stays so
        self.learner = InnerLearner(config, self.items.inputs)
        width = config.user_width + self.items.inputs
        self.rating = RatingHead(self.events, self.items, width)
        self.ranking = RankingHead(self.items, width, self.users.pooled_width, len(self.events.grades))

    def encode_items(self, rows: Tensor, fields: Tensor) -> Items[Tensor]:
        return self.items(tuple(self.get_buffer(name)[rows] for name in Statistics._fields), fields)

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        summary = self.users(support, vectors, FIRST)
        state, user, _ = self._learn(summary, rehearsed)
        query = self.ranking.query(user, summary.pooled, LEAN.of(self.config))
        if not self.config.links:
            return Taste(state, query)
        links = Links(*map(self.get_buffer, Links._fields))
        rows = links.rows[support.items]
        strengths = self.ranking.strengths(links.measures)  # of all links, so that export works them out
        linked = links.targets.long()[rows].flatten(1)
        return Taste(state, query, linked, self.ranking.boosts(summary, strengths[rows]))

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        inputs, offsets, _, of_item = vectors.split(self.items.widths, -1)
        return self.rating(state, inputs, offsets, of_item)[1].softmax(-1)

    def forward(self, batch: FoldBatch) -> Tensor:
        vectors, keys = self.items(batch.candidates.statistics, batch.candidates.fields)
        summary = self.users(batch.support, functional.embedding(batch.support.items, vectors), batch.kind)
        state, user, modulation = self._learn(summary, rehearsed=self.has_ratings)
        logits = self.ranking.query(user, summary.pooled) @ keys.T
        loss = self.config.ranking_weight * self.ranking.loss(batch, summary, logits)
        if not self.has_ratings:
            return loss
        return loss + self.rating.loss(batch, state, vectors) + self._cluster_loss(modulation)

    def inspect(self, support: History[Tensor], vectors: Tensor) -> dict[str, Tensor]:
        if not self.has_ratings:
            return {}
        summary = self.users(support, vectors, FIRST)
        return self.modulator.inspect(self.task(summary.pooled), self._path(summary, rehearsed=True))

    def batches(self, data: TrainingData, device: torch.device) -> CrossFittedBatches:
        return CrossFittedBatches(data, self.events, self.folds, self.config, device)

    def parameter_groups(self) -> list[dict[str, Any]]:
        tables = [self.items.of_fields.table.weight, self.users.profile.weight]
        modulation = set(self.modulator.parameters())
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
        """The rating head's state, the user's features and adapted weights, and how those were gated."""
        modulation = self.modulator(self.task(summary.pooled), self._path(summary, rehearsed))
        gate = modulation.gate if self.config.gate else torch.full_like(modulation.gate, 0.5)
        weights = self.learner(summary, gate)
        user = torch.cat([summary.features, weights], 1)
        return self.rating.state(user, weights), user, modulation

    def _cluster_loss(self, modulation: Modulation) -> Tensor | float:
        weighted = (FEATURE_SHARPENING, modulation.feature_assignment), (1, modulation.path_assignment)
        vague = sum(
            weight * vagueness(assignment) for weight, assignment in weighted if assignment is not None
        )
        return self.config.cluster_weight * vague + self.modulator.shortcut_loss(modulation)

    def _path(self, summary: UserSummary, rehearsed: bool) -> list[Tensor] | None:
        return self.learner.path(summary) if self.config.needs_path(rehearsed) else None
