"""Training episodes. A batch's users come from one fold, and it reads statistics of the other folds only."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from recsys_meta.data.arrays import BLANK, Support
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING
from recsys_meta.errors import UserError
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.evidence import FOLDS, Evidence, fold_of, nearest
from recsys_meta.methods.ctml_plus.links import Links, find_links
from recsys_meta.methods.ctml_plus.statistics import Statistics, count_statistics
from recsys_meta.training.devices import own_share

FIRST, RUN, SPREAD = range(3)  # the support is a user's first ratings, a later run, or spread over them all
KIND_SHARES = 0.35, 0.35, 0.3
SHORT, LONG = 12, 64  # the two widths of a batch's support
LONG_EVERY = 7  # batches
FULL_HISTORY = 30  # users with fewer ratings are drawn less often
ENOUGH_USERS = 20_000  # with full histories. Beyond that, fewer folds are needed.
EPOCH_SIZES = 2_048, 40_000
HIDDEN_ITEMS, HIDDEN_FIELDS, HIDDEN_PROFILES = 0.02, 0.1, 0.2  # so that the model can do without each
WHOLE_CATALOGUE = 4_096  # a larger one is sampled
SAMPLE_STEP = 1_024  # samples grow by this much, which keeps the shapes of batches few


class Fold(NamedTuple):
    users: np.ndarray
    cumulative_chances: np.ndarray  # [users]: of drawing each
    statistics: Statistics
    links: Links[np.ndarray]


class Candidates(NamedTuple):
    """The items that a batch knows. Each is [candidates, ...]."""

    statistics: tuple[Tensor, ...]
    fields: Tensor
    log_chances: Tensor  # of being a candidate, which corrects the sampled softmax


class Batch(NamedTuple):
    """Items are named by their place among the candidates. All else is [users, ...]."""

    candidates: Candidates
    support: Support[Tensor]
    kind: Tensor
    lateness: Tensor
    linked: Tensor  # [users, support, links]; one past the last place for an item that is no candidate
    measures: Tensor  # [users, support, measures, links]
    query_items: Tensor  # [users, query], as are the rest
    query_levels: Tensor
    query_mask: Tensor
    query_likes: Tensor


class CrossFittedBatches:
    def __init__(
        self, data: TrainingData, frame: Statistics, config: CtmlPlusConfig, device: torch.device
    ) -> None:
        self.data, self.evidence, self.config, self.device = data, Evidence.of(data), config, device
        evidence, lengths = self.evidence, self.evidence.user_counts
        fullness = (lengths > 1) * lengths.clip(max=FULL_HISTORY) / FULL_HISTORY
        if not fullness.any():
            raise UserError("no user has two training ratings, so there is nothing to learn a taste from")
        lateness = np.bincount(evidence.users, evidence.lateness, len(lengths)) / lengths.clip(min=1)
        chances = fullness * np.exp(lateness)
        users = np.flatnonzero(chances)
        numbers = np.unique(fold_of(users))[: math.ceil(FOLDS * ENOUGH_USERS / fullness.sum())]

        def prepare(number: int) -> Fold:
            own, others = users[fold_of(users) == number], evidence.without(number)
            totals = chances[own].cumsum()
            statistics = count_statistics(others, config, frame)
            return Fold(own, totals / totals[-1], statistics, find_links(others, config.links))

        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            self.folds = list(threads.map(prepare, numbers))
        drawn = chances / chances.sum() * np.minimum(1, (config.query_size + SHORT) / lengths.clip(min=1))
        self.exposure = config.batch_size * np.bincount(data.items, drawn[data.users], data.item_count)
        episodes = config.epoch_size or int(np.clip(200 * fullness.sum() ** 0.5, *EPOCH_SIZES))
        self.steps = max(1, episodes // config.batch_size)
        self._places = np.full(data.item_count + 1, BLANK)

    def epoch(self, number: int) -> Iterator[Batch]:
        random = np.random.default_rng([self.config.seed, number])
        for step in range(number * self.steps, (number + 1) * self.steps):
            width = LONG if step % LONG_EVERY == LONG_EVERY - 1 else SHORT
            drawn = self.draw(self.folds[step % len(self.folds)], width, random)
            candidates, *rest = tree_map(lambda array: torch.from_numpy(array).to(self.device), drawn)
            yield Batch(candidates, *tree_map(own_share, rest))

    def draw(self, fold: Fold, width: int, random: np.random.Generator) -> Batch:
        """A batch, still in NumPy arrays."""
        data, evidence, size = self.data, self.evidence, self.config.batch_size
        users = fold.users[fold.cumulative_chances.searchsorted(random.random(size))]
        kind = random.choice(len(KIND_SHARES), size, p=KIND_SHARES)
        lengths, starts = evidence.user_counts[users, None], evidence.starts[users, None]
        (shown, mask), (asked, query_mask) = split(
            lengths, kind[:, None], width, self.config.query_size, random
        )
        shown, asked = starts + shown, starts + asked
        rated, queried = (
            np.where(mask, data.items[shown], BLANK),
            np.where(query_mask, data.items[asked], BLANK),
        )

        rows, log_chances = self._sample(np.c_[rated, queried], random)
        known = np.where(random.random(len(rows)) < HIDDEN_ITEMS, BLANK, rows)
        fields = data.item_fields[np.where(random.random(len(rows)) < HIDDEN_FIELDS, BLANK, rows)]
        link_rows = fold.links.rows[rated]
        self._places[rows] = np.arange(len(rows))
        items, query_items, linked = (
            self._places[part] for part in (rated, queried, fold.links.targets[link_rows])
        )
        self._places[rows] = BLANK

        profile = np.where(random.random((size, 1)) < HIDDEN_PROFILES, MISSING, data.profiles[users])
        return Batch(
            candidates=Candidates(tuple(table[known] for table in fold.statistics), fields, log_chances),
            support=Support(items.clip(min=0), data.ratings[shown], mask.astype(np.float32), profile, users),
            kind=kind,
            lateness=evidence.lateness[shown[:, 0]],
            linked=np.where(linked == BLANK, len(rows), linked),
            measures=fold.links.measures[link_rows],
            query_items=query_items.clip(min=0),
            query_levels=nearest(evidence.levels, evidence.scores[asked]),
            query_mask=query_mask.astype(np.float32),
            query_likes=(query_mask & evidence.liked[asked]).astype(np.float32),
        )

    def _sample(self, needed: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The batch's own items and some others, with the log of each one's chance of being there."""
        count = self.data.item_count
        own = np.unique(needed[needed != BLANK])
        size = (len(own) // SAMPLE_STEP + 2) * SAMPLE_STEP
        if count <= max(size, WHOLE_CATALOGUE):
            return np.arange(count), np.zeros(count, np.float32)
        others = random.choice(count, size, replace=False)
        rows = np.r_[own, others[~np.isin(others, own)]][:size]
        missed = np.exp(-self.exposure[rows]) * (1 - (size - len(own)) / (count - len(own)))
        return rows, np.log1p(-missed).astype(np.float32)


def split(
    lengths: np.ndarray, kind: np.ndarray, width: int, query_size: int, random: np.random.Generator
) -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Places in histories of `lengths` [users, 1], with their masks: of the support, then of the query.

    The query is spread evenly over what follows the support's start, and never holds a support rating.
    """
    few, extent, shift, jitter = random.random((4, *lengths.shape))
    least = np.where(few < 0.3, 0, width * 2 // 3) if width == SHORT else SHORT
    count = np.minimum(least + (extent * (width + 1 - least)).astype(int), lengths * 2 // 3)
    stride = np.where(kind == SPREAD, lengths // count.clip(min=1), 1)
    room = np.where(kind == SPREAD, stride * (count > 0), 0.8 * (lengths - count) * (kind == RUN))
    start = (shift * room).astype(int)
    shown = start + stride * np.arange(width)

    begin = np.where(kind == SPREAD, 0, start + count)
    asked = begin + ((np.arange(query_size) + jitter) * np.maximum(1, (lengths - begin) / query_size)).astype(
        int
    )
    turn, remainder = np.divmod(asked - start, stride)
    is_shown = (remainder == 0) & (turn >= 0) & (turn < count)
    support = np.minimum(shown, lengths - 1), np.arange(width) < count
    return support, (np.minimum(asked, lengths - 1), (asked < lengths) & ~is_shown)
