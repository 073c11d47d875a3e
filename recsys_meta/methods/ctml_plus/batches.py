"""Training batches. A batch's episodes come from one fold, and it holds that fold's tables."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_map

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History
from recsys_meta.devices import own_share, process_count
from recsys_meta.inference.signals.links import Links, by_channel
from recsys_meta.inference.signals.trends import FEATURES, trend_features
from recsys_meta.methods.ctml_plus.episodes import NONE, Episodes, LastingEpisodes, NextEpisodes
from recsys_meta.methods.ctml_plus.folds import Fold, Folds, fullness
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.ctml_plus.links import MeasuredLinks
from recsys_meta.methods.ctml_plus.memory import LINKING_EVENTS
from recsys_meta.methods.ctml_plus.sampling import LONG, SAMPLE_STEP, SHORT, CatalogueSampler

RECENT = 128  # the wider of the two supports of what users did next
LONG_EVERY = 7  # batches of lasting taste; such a batch has half the users
EPISODES_PER_ROOT = 200
EPOCH_SIZES = 2_048, 40_000
EVENTS_PER_EPISODE, NEXT_EPISODES = 6, 6_000  # few users with many events still give the timeline this many
HIDDEN_ITEMS, HIDDEN_FIELDS, HIDDEN_PROFILES = 0.02, 0.1, 0.2  # so that the model can do without each


class Candidates(NamedTuple):
    """The items that a batch knows. Each is [candidates, ...], except the last."""

    known: Any  # its statistics, and the guesses at them
    fields: Any
    log_chances: Any  # of being a candidate
    is_new: Any  # it has no event in the fold
    is_hidden: Any  # only because the fold left its events out
    trends: Any  # [moments, features, candidates]; there are no moments of lasting taste


class Followed(NamedTuple):
    """One table's links from a batch's events. They are held once for each source, an item among those."""

    sources: Any  # [users, latest events]
    targets: Any  # [sources, links]; one past the last candidate stands for an item that is none
    values: Any  # [sources, links] of strengths, or [sources, measures, links] from which those are learned
    channels: Any  # [link channels, links]: which channel each link is in


class FoldBatch(NamedTuple):
    """Arrays when drawn, then tensors. Items are named by their place among the candidates."""

    candidates: Candidates
    links: list[Followed]  # by co-occurrence, and then any by words
    support: History[Any]
    kind: Any  # [users]
    moment: Any  # [users]
    may_list: Any  # [users, candidates]
    query_items: Any  # [users, query], as are the next three
    query_levels: Any
    query_mask: Any
    query_weights: Any
    new_items: Any  # [users, any number], as is the last
    new_weights: Any

    @property
    def follows_cut(self) -> bool:
        """Whether it is of what users did next."""
        return self.new_items.shape[1] > 0


class CrossFittedBatches:
    def __init__(
        self, data: TrainingData, events: Interactions, folds: Folds, config: Any, device: torch.device
    ) -> None:
        self.data, self.events, self.folds = data, events, folds
        self.config, self.device = config, device
        self.lasting = LastingEpisodes(data.log, events, config.query_size)
        repeats = config.repeats and events.repeat_often
        self.next = [NextEpisodes(data.log, events, fold, repeats) for fold in folds.of_time]
        self.catalogue = CatalogueSampler(events.pairs.item_counts[:BLANK])
        self.share = config.timeline * bool(self.next)  # of the steps, that are of what users did next
        size = config.epoch_size
        if size is None:
            lasting = np.clip(EPISODES_PER_ROOT * fullness(events).sum() ** 0.5, *EPOCH_SIZES)
            least = min(len(events.users) // EVENTS_PER_EPISODE, NEXT_EPISODES) * bool(self.next)
            size = max(lasting / (1 - self.share), lasting + least)
            self.share = 1 - lasting / size
        self.steps = max(1, int(size) // config.batch_size)
        self._places = np.full(data.item_count + 1, BLANK)
        self._whole: dict[int, np.ndarray] = {}  # by fold: what it knows of a catalogue that is not sampled

    def epoch(self, number: int) -> Iterator[FoldBatch]:
        random = np.random.default_rng([self.config.seed, number])
        for step in range(number * self.steps, (number + 1) * self.steps):
            drawn = self.draw(step, random)
            candidates, links, *rest = tree_map(lambda array: torch.from_numpy(array).to(self.device), drawn)
            links = [each._replace(sources=own_share(each.sources)) for each in links]
            yield FoldBatch(candidates, links, *tree_map(own_share, rest))

    def draw(self, step: int, random: np.random.Generator) -> FoldBatch:
        """The two kinds of episode take turns, and so do the folds and widths of each."""
        share, size = self.share, self.config.batch_size
        if (turn := int(step * share)) < int((step + 1) * share):
            turn, is_long = divmod(turn, 2)
            part, number = divmod(turn, len(self.next))
            source, part = self.next[number], part % len(self.next[number].folds)
            episodes = source.draw(part, size, RECENT if is_long else SHORT, random)
            return self._batch(source.folds[part], episodes, source, random)
        turn = step - turn
        fold = self.folds.of_users[turn % len(self.folds.of_users)]
        half = process_count() * math.ceil(size / 2 / process_count())
        size, width = (size, SHORT) if (turn + 1) % LONG_EVERY else (half, LONG)
        episodes = self.lasting.draw(fold, size, width, random)
        return self._batch(fold, episodes, None, random)

    def _batch(
        self, fold: Fold, episodes: Episodes, source: NextEpisodes | None, random: np.random.Generator
    ) -> FoldBatch:
        data, log, shown = self.data, self.data.log, episodes.support
        own, queried, new, seen = (
            np.where(events == NONE, BLANK, log.items[events])
            for events in (shown, episodes.query, episodes.new, episodes.seen)
        )
        rows, log_chances = self.catalogue.sample(np.c_[own, queried, new], random)
        is_hidden = np.isin(rows, fold.left_out.items)
        unknown = is_hidden | (random.random(len(rows)) < HIDDEN_ITEMS * (not source))
        counted = np.where(fold.counts[own] > 0, own, BLANK)[:, -LINKING_EVENTS if source else 0 :]
        links = [self._followed(fold.links, counted, np.where(is_hidden, BLANK, rows))]
        if fold.content:
            links.append(self._followed(fold.content.links, own, rows))
        own, queried, new, seen = self._places_among(rows, own, queried, new, seen)
        may_list = np.ones((len(shown), len(rows) + 1), bool)
        may_list[np.arange(len(shown))[:, None], seen] = may_list[:, BLANK] = False
        weights = episodes.weights * np.take_along_axis(may_list, queried, 1) * ~is_hidden[queried]

        trends = np.empty((0, FEATURES, len(rows)), np.float32)
        if source:
            counts = source.counts.at(episodes.clocks, np.where(unknown, BLANK, rows))
            trends = np.ascontiguousarray(trend_features(counts, fold.trends.spans).mT)
        candidates = Candidates(
            known=self._known(fold, rows, unknown),
            fields=data.item_fields[np.where(random.random(len(rows)) < HIDDEN_FIELDS, BLANK, rows)],
            log_chances=log_chances,
            is_new=fold.counts[rows] == 0,
            is_hidden=is_hidden,
            trends=trends,
        )
        hidden = random.random((len(shown), 1)) < HIDDEN_PROFILES
        support = History.of(
            own,
            log.ratings[shown],
            np.where(hidden, MISSING, data.profiles[episodes.users]),
            episodes.users.astype(int),
            times=np.where(shown == NONE, np.nan, log.times[shown] - episodes.origin[:, None]),
            kinds=log.kinds[shown],
            amounts=log.amounts[shown],
            now=episodes.now,
            repeats=episodes.repeats.astype(np.float32),
        )
        return FoldBatch(
            candidates=candidates,
            links=links,
            support=support._replace(items=own.clip(min=0)),
            kind=episodes.kind,
            moment=episodes.moment,
            may_list=may_list[:, :BLANK],
            query_items=queried.clip(min=0),
            query_levels=nearest(self.events.levels, self.events.scores[episodes.query]),
            query_mask=np.take_along_axis(may_list, queried, 1).astype(np.float32),
            query_weights=weights.astype(np.float32),
            new_items=new.clip(min=0),
            new_weights=np.take_along_axis(may_list, new, 1).astype(np.float32),
        )

    def _known(self, fold: Fold, rows: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        if (known := self._whole.get(id(fold))) is None:
            guesses = [fold.content.guess(rows)] if fold.content else []
            known = np.hstack([*(table[rows] for table in fold.statistics), *guesses], dtype=np.float32)
            if self.catalogue.is_whole:
                self._whole[id(fold)] = known
        known, blank = known.copy(), np.hstack([table[BLANK] for table in fold.statistics])
        known[unknown, : len(blank)] = blank
        return known

    def _followed(self, links: MeasuredLinks | Links, items: np.ndarray, rows: np.ndarray) -> Followed:
        distinct, sources = np.unique(links.rows[items], return_inverse=True)
        distinct = np.pad(distinct, (0, -len(distinct) % SAMPLE_STEP), constant_values=BLANK)
        [targets] = self._places_among(rows, links.targets[distinct])
        targets[targets == BLANK] = len(rows)
        values = links.strengths if isinstance(links, Links) else links.measures
        return Followed(sources, targets, values[distinct], by_channel(links.channels)[0])

    def _places_among(self, rows: np.ndarray, *items: np.ndarray) -> list[np.ndarray]:
        """Where each item stands in `rows`, or BLANK. Reusing one table keeps this cheap."""
        self._places[rows] = np.where(rows == BLANK, BLANK, np.arange(len(rows)))
        places = [self._places.take(some) for some in items]
        self._places[rows] = BLANK
        return places
