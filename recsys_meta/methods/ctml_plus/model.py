"""`ctml-plus`: CTML's clusters, gate and shortcut around a linear inner learner, with two heads."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import Items, Support, Taste
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.meta.clusters import SharpClusters, vagueness
from recsys_meta.meta.inner_loop import descend, rehearse
from recsys_meta.meta.modulation import Modulation, Modulator
from recsys_meta.methods.base import Abilities
from recsys_meta.methods.choosing import best_setting
from recsys_meta.methods.ctml_plus.batches import FIRST, KIND_SHARES, Batch, CrossFittedBatches
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.evidence import Evidence
from recsys_meta.methods.ctml_plus.links import FIRST_POWERS, find_links
from recsys_meta.methods.ctml_plus.parts import (
    InnerLearner,
    ItemEncoder,
    RatingHead,
    least_squares,
    quiet_linear,
)
from recsys_meta.methods.ctml_plus.statistics import Statistics, count_statistics
from recsys_meta.methods.layers import embedding
from recsys_meta.methods.network import Network
from recsys_meta.training.torch_steps import TorchSteps

PRIOR_RATINGS = 5.0  # means over a support are damped by this many
LEANS = 1.5, 1.0, 2.2, 3.3
SCORE_WEIGHT = 0.5
NEVER = -1e4


class Reading(NamedTuple):
    """What the model makes of each user's support before it adapts."""

    shares: Tensor  # [users, support, 1]: each rating's weight in a mean
    grades: Tensor  # [users, support, grades]: each rating, softly one-hot
    count: Tensor  # [users, 1, 1]
    pooled: Tensor  # [users, pooled width]
    features: Tensor  # [users, user width]
    gram: Tensor  # [users, size, size]
    pull: Tensor  # [users, 1, size]
    start: Tensor  # [users, 1, size]


class CtmlPlus(Network):
    Config: ClassVar[Any] = CtmlPlusConfig
    abilities = Abilities(ranks=True, rehearses=True)
    search_space: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": [2e-3, 4e-3, 8e-3],
        "epochs": [4, 6, 12],
        "weight_decay": [0.03, 0.1, 0.5],
        "dropout": [0.1, 0.3, 0.5],
        "ranking_weight": [0.3, 1.0, 3.0],
        "audience_rank": [16, 32, 48, 63],
    }

    def __init__(self, config: CtmlPlusConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        evidence = Evidence.of(data)
        self.has_ratings, self.unit, self.centre = data.scale is not None, evidence.unit, evidence.centre
        self.statistics = count_statistics(evidence, config)
        links = find_links(evidence, config.links)
        spacing = float((evidence.grades[-1] - evidence.grades[0]) / len(evidence.grades)) or 1.0
        tables = self.statistics._asdict() | {
            f"link_{name}": table for name, table in links._asdict().items()
        }
        tables |= {
            "levels": evidence.levels,
            "grade_slopes": 8 * evidence.grades / spacing**2,
            "grade_biases": -4 * (evidence.grades / spacing) ** 2,
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)

        self.items = ItemEncoder(config, self.statistics, data.item_vocabulary)
        size, key, head = self.items.widths
        width, grades = config.user_width, len(evidence.grades)
        pooled = 2 * key + grades + head + 1
        self.profile = embedding(data.user_vocabulary.size, width)
        self.kinds = embedding(len(KIND_SHARES), width)
        self.of_time = quiet_linear(3, width)
        self.of_residual = nn.Parameter(0.2 * torch.randn(head))
        self.first, self.second = nn.Linear(pooled, width), nn.Linear(width, width)
        self.task = nn.Linear(width, config.task_width)
        self.modulator = Modulator(config, size, config.inner_steps + 1, SharpClusters)
        self.learner = InnerLearner(width, size)
        self.rating = RatingHead(evidence, width + size)
        self.query = quiet_linear(pooled + width + size, key + 1)
        self.query.weight.data[:key, :key] += 4 * torch.eye(key)
        self.query.bias.data[key] = 1
        self.link_powers = nn.Parameter(torch.tensor([FIRST_POWERS]))
        self.link_grades = nn.Parameter(torch.full((grades, 1), 2.5))

    def encode_items(self, rows: Tensor, fields: Tensor) -> Items[Tensor]:
        return self.items(tuple(self.get_buffer(name)[rows] for name in Statistics._fields), fields)

    def adapt(self, support: Support[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        reading = self._read(support, vectors, self._now())
        state, query, _ = self._learn(reading, rehearsed)
        if not self.config.links:
            return Taste(state, query)
        rows = self.link_rows[support.items]
        boosts = self._boosts(reading, self.link_measures[rows])
        return Taste(
            state,
            query / (self.config.lean or LEANS[0]),
            self.link_targets[rows].flatten(1).long(),
            boosts.flatten(1),
        )

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        inputs, _, of_item = vectors.split(self.items.widths, -1)
        return self._rate(state, inputs, of_item)[1].softmax(-1)

    def forward(self, batch: Batch) -> Tensor:
        vectors, keys = self.items(batch.candidates.statistics, batch.candidates.fields)
        support = batch.support
        reading = self._read(
            support, functional.embedding(support.items, vectors), self._context(batch.kind, batch.lateness)
        )
        state, query, modulation = self._learn(reading, True)
        loss = self.config.ranking_weight * self._ranking_loss(batch, reading, query @ keys.T)
        if not self.has_ratings:
            return loss
        inputs, _, of_item = vectors.split(self.items.widths, -1)
        scores, logits = self._rate(
            state, *(functional.embedding(batch.query_items, part) for part in (inputs, of_item))
        )
        errors = (
            functional.cross_entropy(logits.mT, batch.query_levels, reduction="none")
            + SCORE_WEIGHT * (scores[..., 0] - self.levels[batch.query_levels]).square()
        )
        weights = batch.query_mask / (batch.query_mask.sum(1, keepdim=True) + 8)
        loss = loss + (weights * errors).sum() / weights.sum().clamp_min(1e-6)
        for assignment in (modulation.feature_assignment, modulation.path_assignment):
            if assignment is not None:
                loss = loss + self.config.cluster_weight * vagueness(assignment)
        return loss + self.modulator.shortcut_loss(modulation)

    def _ranking_loss(self, batch: Batch, reading: Reading, logits: Tensor) -> Tensor:
        boosts = self._boosts(reading, batch.measures).flatten(1)
        totals = logits.new_zeros(len(logits), logits.shape[1] + 1).scatter_add(
            1, batch.linked.flatten(1), boosts
        )
        logits = logits + totals[:, :-1].log1p() - batch.candidates.log_chances
        logits = logits.scatter_add(1, batch.support.items, NEVER * batch.support.mask)
        surprise = -logits.log_softmax(1).gather(1, batch.query_items)
        weights = batch.query_likes / (batch.query_likes.sum(1, keepdim=True) + 2).sqrt()
        return (weights * surprise).sum() / weights.sum().clamp_min(1e-6)

    def batches(self, data: TrainingData, device: torch.device) -> CrossFittedBatches:
        return CrossFittedBatches(data, self.statistics, self.config, device)

    def parameter_groups(self) -> list[dict[str, Any]]:
        fields = {self.items.fields.table.weight, self.profile.weight}
        others = [weight for weight in self.parameters() if weight not in fields]
        return [
            {
                "params": [self.items.fields.table.weight, self.profile.weight],
                "weight_decay": self.config.field_decay,
            },
            {"params": [weight for weight in others if weight.dim() > 1 and min(weight.shape) > 1]},
            {
                "params": [weight for weight in others if weight.dim() < 2 or min(weight.shape) < 2],
                "weight_decay": 0.0,
                "lr": 3 * self.config.learning_rate,
            },
        ]

    def validation_figure(self, metrics: Mapping[str, float]) -> float:
        return metrics.get("rmse", 0) / self.unit - metrics.get("top_ndcg", 0) / 2

    def choose_settings(self, data: TrainingData, validation: Episodes) -> None:
        def leaning(config: CtmlPlusConfig) -> TorchSteps:
            self.config = config
            return TorchSteps(self)

        if self.config.links and not self.config.lean:
            options = [self.config.model_copy(update={"lean": lean}) for lean in LEANS]
            self.config = best_setting(options, leaning, data, validation, "top_ndcg")

    def inspect(self, support: Support[Tensor], vectors: Tensor) -> dict[str, Tensor]:
        reading = self._read(support, vectors, self._now())
        return self.modulator.inspect(self.task(reading.features), self._path(reading, True))

    def _context(self, kind: Tensor, lateness: Tensor) -> Tensor:
        age = lateness[:, None] - 1
        return self.kinds(kind) + self.of_time(torch.cat([age, (4 * age).expm1(), (12 * age).expm1()], 1))

    def _now(self) -> Tensor:
        return self.kinds.weight[FIRST] + self.of_time.bias

    def _read(self, support: Support[Tensor], vectors: Tensor, context: Tensor) -> Reading:
        mask = support.mask[..., None]
        count = mask.sum(1, keepdim=True)
        shares = mask / (count + PRIOR_RATINGS)
        scores = ((support.ratings - self.centre) / self.unit)[..., None]
        grades = (scores * self.grade_slopes + self.grade_biases).softmax(-1)
        inputs, embedded, of_item = vectors.split(self.items.widths, -1)
        residuals = scores - inputs[..., -1:]
        rated = [
            embedded,
            embedded * residuals,
            grades,
            (of_item + residuals * self.of_residual).relu(),
            residuals,
        ]
        pooled = (torch.cat(rated, -1) * shares).sum(1)
        features = self.first(3 * pooled) + self.profile(support.profile).sum(1) + context
        features = features + self.second(
            functional.dropout(features.relu(), self.config.dropout, self.training)
        )
        inputs = inputs * mask
        return Reading(
            shares,
            grades,
            count,
            pooled,
            features,
            inputs.mT @ inputs,
            residuals.mT @ inputs,
            self.learner.start(features)[:, None],
        )

    def _learn(self, reading: Reading, rehearsed: bool) -> tuple[Tensor, Tensor, Modulation]:
        modulation = self.modulator(self.task(reading.features), self._path(reading, rehearsed))
        gate = 2 * modulation.gate[:, None] if self.config.gate else 1.0
        rates = self.learner.rates(reading.gram, reading.count, gate)
        objective = partial(least_squares, reading.gram, reading.pull)
        weights = descend(gate * reading.start, objective, rates, self.config.inner_steps, second_order=True)[
            :, 0
        ]
        user = torch.cat([reading.features, weights], 1)
        return (
            torch.cat([weights, self.rating.of_user(user)], 1),
            self.query(torch.cat([reading.pooled, user], 1)),
            modulation,
        )

    def _path(self, reading: Reading, rehearsed: bool) -> list[Tensor] | None:
        config = self.config
        if not config.needs_path(rehearsed):
            return None
        rates = self.learner.rates(reading.gram, reading.count, 1.0)[:, 0]
        damped = reading.count[:, 0] + PRIOR_RATINGS

        def objective(weights: Tensor) -> tuple[Tensor, Tensor]:
            gradient, losses = least_squares(reading.gram, reading.pull, weights[:, None])
            return gradient[:, 0] / damped, losses / damped[:, 0]

        path = rehearse(
            reading.start[:, 0], objective, rates * damped, config.inner_steps, config.path_inputs
        )
        return [8 * point for point in path]

    def _rate(self, state: Tensor, inputs: Tensor, of_item: Tensor) -> tuple[Tensor, Tensor]:
        weights, *of_user = state[:, None].split([inputs.shape[-1], *self.rating.widths], -1)
        scores = inputs @ weights.mT + inputs[..., -1:]
        return scores, self.rating(scores, of_item, *of_user)

    def _boosts(self, reading: Reading, measures: Tensor) -> Tensor:
        return (
            (self.link_powers @ measures.float())[:, :, 0] + reading.grades @ self.link_grades
        ).exp() * reading.shares
