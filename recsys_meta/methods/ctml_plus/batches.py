"""Training episodes. A batch's users come from one fold, and it holds that fold's statistics."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_map

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History
from recsys_meta.devices import own_share
from recsys_meta.methods.ctml_plus.folds import Fold, fullness
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.ctml_plus.sampling import KIND_SHARES, LONG, SHORT, CatalogueSampler, split_histories

LONG_EVERY = 7  # batches
EPISODES_PER_ROOT = 200
EPOCH_SIZES = 2_048, 40_000
HIDDEN_ITEMS, HIDDEN_FIELDS, HIDDEN_PROFILES = 0.02, 0.1, 0.2  # so that the model can do without each


class Candidates(NamedTuple):
    """The items that a batch knows. Each is [candidates, ...]."""

    statistics: tuple[Any, ...]
    fields: Any
    log_chances: Any  # of being a candidate


class FoldBatch(NamedTuple):
    """Arrays when drawn, then tensors. Items are named by their place among the candidates."""

    candidates: Candidates
    support: History[Any]
    kind: Any  # [users]
    linked: Any  # [users, support, links]; one past the last place for an item that is no candidate
    measures: Any  # [users, support, measures, links]
    query_items: Any  # [users, query], as are the rest
    query_levels: Any
    query_mask: Any
    query_likes: Any


class CrossFittedBatches:
    def __init__(
        self, data: TrainingData, events: Interactions, folds: list[Fold], config: Any, device: torch.device
    ) -> None:
        self.data, self.events, self.folds = data, events, folds
        self.config, self.device = config, device
        worth, lengths = fullness(events), events.user_counts
        lateness = np.bincount(events.users, events.lateness, len(lengths)) / lengths.clip(min=1)
        chances = worth * np.exp(lateness)  # recent users are more like those to come
        self.totals = [chances[fold.users].cumsum() for fold in folds]
        self.catalogue = CatalogueSampler(events.item_counts[:BLANK])
        episodes = config.epoch_size or int(np.clip(EPISODES_PER_ROOT * worth.sum() ** 0.5, *EPOCH_SIZES))
        self.steps = max(1, episodes // config.batch_size)
        self._places = np.full(data.item_count + 1, BLANK)

    def epoch(self, number: int) -> Iterator[FoldBatch]:
        random = np.random.default_rng([self.config.seed, number])
        for step in range(number * self.steps, (number + 1) * self.steps):
            drawn = self.draw(step % len(self.folds), SHORT if (step + 1) % LONG_EVERY else LONG, random)
            candidates, *rest = tree_map(lambda array: torch.from_numpy(array).to(self.device), drawn)
            yield FoldBatch(candidates, *tree_map(own_share, rest))

    def draw(self, number: int, width: int, random: np.random.Generator) -> FoldBatch:
        """Episodes of the fold with this number, with a support of up to `width` ratings."""
        data, events, size = self.data, self.events, self.config.batch_size
        fold, totals = self.folds[number], self.totals[number]
        users = fold.users[totals.searchsorted(totals[-1] * random.random(size))]
        kind = random.choice(len(KIND_SHARES), size, p=KIND_SHARES)
        lengths, starts = events.user_counts[users, None], events.starts[users, None]
        support, query = split_histories(lengths, kind[:, None], width, self.config.query_size, random)
        shown, asked = starts + support.places, starts + query.places
        rated = np.where(support.mask, data.items[shown], BLANK)
        queried = np.where(query.mask, data.items[asked], BLANK)
        link_rows = fold.links.rows[rated]
        rows, log_chances = self.catalogue.sample(np.c_[rated, queried], random)
        rated, queried, linked = self._places_among(rows, rated, queried, fold.links.targets[link_rows])

        known = np.where(random.random(len(rows)) < HIDDEN_ITEMS, BLANK, rows)
        fields = data.item_fields[np.where(random.random(len(rows)) < HIDDEN_FIELDS, BLANK, rows)]
        profile = np.where(random.random((size, 1)) < HIDDEN_PROFILES, MISSING, data.profiles[users])
        return FoldBatch(
            candidates=Candidates(tuple(table[known] for table in fold.statistics), fields, log_chances),
            support=History.of(rated, data.ratings[shown], profile, users)._replace(items=rated.clip(min=0)),
            kind=kind,
            linked=np.where(linked == BLANK, len(rows), linked),
            measures=fold.links.measures[link_rows],
            query_items=queried.clip(min=0),
            query_levels=nearest(events.levels, events.scores[asked]),
            query_mask=query.mask.astype(np.float32),
            query_likes=(query.mask & events.liked[asked]).astype(np.float32),
        )

    def _places_among(self, rows: np.ndarray, *items: np.ndarray) -> list[np.ndarray]:
        """Where each item stands in `rows`, or BLANK. Reusing one table keeps this cheap."""
        self._places[rows] = np.where(rows == BLANK, BLANK, np.arange(len(rows)))
        places = [self._places[some] for some in items]
        self._places[rows] = BLANK
        return places
