"""Training batches. A batch's episodes come from one fold, and it holds what that fold knows of its items.

Those items are the batch's *candidates*: the whole catalogue, or a sample of a large one.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from optree import tree_map

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History
from recsys_meta.devices import own_share, process_count
from recsys_meta.inference.signals.links import Links, by_channel
from recsys_meta.inference.signals.trends import FEATURES, trend_features
from recsys_meta.methods.ctml_plus.attention import within_reach
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.episodes import NO_EVENT, LastingEpisodes, TrainingEpisodes
from recsys_meta.methods.ctml_plus.folds import Fold, Folds, episode_worth
from recsys_meta.methods.ctml_plus.interactions import Interactions, nearest
from recsys_meta.methods.ctml_plus.links import MeasuredLinks
from recsys_meta.methods.ctml_plus.next_episodes import NextEpisodes
from recsys_meta.methods.ctml_plus.running_counts import RunningCounts
from recsys_meta.methods.ctml_plus.sampling import (
    LONG_SUPPORT,
    SAMPLE_STEP,
    SHORT_SUPPORT,
    CatalogueSampler,
    up_to_multiple,
)
from recsys_meta.methods.ctml_plus.supports import read_supports

LONG_EVERY = 7  # one in so many batches of lasting taste has long supports, and half the users to save time
# An epoch's episodes of lasting taste: this many times the root of the number of users, within these limits.
EPISODES_PER_ROOT = 200
EPOCH_LIMITS = 2_048, 40_000
# Even with few users, the timeline gets an episode for every so many events, until it has enough.
EVENTS_PER_NEXT_EPISODE = 6
ENOUGH_NEXT_EPISODES = 6_000
# These shares are blanked out at random, so that the model learns to do without each.
BLANK_STATISTICS = 0.02  # of the candidates, in lasting taste; a fold by time hides items of its own
BLANK_FIELDS = 0.1  # of the candidates
BLANK_PROFILES = 0.2  # of the users
LINKING_STEP = 2_048  # the events whose links a batch follows are padded to a multiple, to keep shapes few


class Candidates(NamedTuple):
    """Each is [candidates, ...], except `trends`."""

    known: Any  # in `ItemEncoder.known_columns`: its statistics, and the guesses at them
    fields: Any
    log_chances: Any  # of being a candidate
    is_new: Any  # it has no event in the fold
    is_hidden: Any  # it is new only because the fold hides it
    sequence_keys: Any  # of no width where the fold has no sequence model
    trends: Any  # [snapshots, features, candidates]; a batch of lasting taste has no snapshots


class BatchLinks(NamedTuple):
    """One table's links from the supports' items. They are held once for each distinct item, or *source*."""

    events: Any  # [linking events]: their places in the flattened support, of this process's users alone
    sources: Any  # [linking events]: each one's row in the next two
    targets: Any  # [sources, links]: candidates, or one past the last for any other item
    values: Any  # [sources, links] of strengths, or [sources, measures, links] from which those are learned
    channels: Any  # [link channels, links], one-hot


class FoldBatch(NamedTuple):
    """Arrays when drawn, then tensors. An item is given by its place among the candidates; padding by 0."""

    candidates: Candidates
    links: list[BatchLinks]  # by co-occurrence, and then any by words
    support: History[Any]
    sequence_queries: Any  # [users, the width of `sequence_keys`]
    style: Any  # [users]: how the support was picked
    snapshot: Any  # [users]: which of the candidates' trends the user reads
    may_list: Any  # bool [users, candidates]
    query_items: Any  # [users, query], as are the next three
    query_levels: Any  # the places of their ratings on the scale
    query_mask: Any  # 1 where the rating loss counts
    query_weights: Any  # in the ranking loss
    new_items: Any  # [users, any number]: new items that the user took later
    new_weights: Any

    @property
    def is_next(self) -> bool:
        """Whether it is of what users did next, and not of their lasting taste."""
        return self.new_items.shape[1] > 0


class CrossFittedBatches:
    def __init__(
        self,
        data: TrainingData,
        events: Interactions,
        folds: Folds,
        config: CtmlPlusConfig,
        device: torch.device,
    ) -> None:
        self.data = data
        self.events = events
        self.folds = folds
        self.config = config
        self.device = device
        self.lasting = LastingEpisodes(data.log, events)
        learns_repeats = config.repeats and events.has_repeats
        targets = data.log.targets() if folds.by_time else np.empty(0, int)
        self.next_by_cut = [NextEpisodes(data.log, targets, cut, learns_repeats) for cut in folds.by_time]
        self.catalogue = CatalogueSampler(events.pairs.item_counts[:BLANK])
        lasting, following = self._plan_epoch()
        episodes = lasting + config.budget * following
        self.next_share = 1 - lasting / episodes
        self.steps = max(1, round(episodes) // config.batch_size)
        self._places = np.full(data.item_count + 1, BLANK)  # scratch space for `_places_among`
        self._known_by_fold: dict[int, np.ndarray] = {}  # kept where the candidates are always the same

    def _plan_epoch(self) -> tuple[float, float]:
        """Its episodes of lasting taste, and at a budget of 1 those of what users did next."""
        share = self.config.timeline if self.next_by_cut else 0
        if self.config.epoch_size:
            return self.config.epoch_size * (1 - share), self.config.epoch_size * share
        lasting = np.clip(EPISODES_PER_ROOT * episode_worth(self.events).sum() ** 0.5, *EPOCH_LIMITS)
        if not self.next_by_cut:
            return lasting, 0
        fewest_next = min(len(self.events.users) // EVENTS_PER_NEXT_EPISODE, ENOUGH_NEXT_EPISODES)
        return lasting, max(lasting * share / (1 - share), fewest_next)

    def epoch(self, number: int) -> Iterator[FoldBatch]:
        random = np.random.default_rng([self.config.seed, number])
        for step in range(number * self.steps, (number + 1) * self.steps):
            arrays: Any = self.draw(step, random)
            tensors: Any = tree_map(lambda array: torch.from_numpy(array).to(self.device), arrays)
            yield _own_users(tensors)

    def draw(self, step: int, random: np.random.Generator) -> FoldBatch:
        """The two kinds of batch are interleaved evenly, in the ratio of `next_share`."""
        next_so_far = int(step * self.next_share)
        if int((step + 1) * self.next_share) > next_so_far:
            return self._draw_next(next_so_far, random)
        return self._draw_lasting(step - next_so_far, random)

    def _draw_lasting(self, turn: int, random: np.random.Generator) -> FoldBatch:
        fold = self.folds.by_users[turn % len(self.folds.by_users)]
        if (turn + 1) % LONG_EVERY:
            episodes = self.lasting.draw(fold, self.config.batch_size, SHORT_SUPPORT, random)
        else:
            half = process_count() * math.ceil(self.config.batch_size / 2 / process_count())
            episodes = self.lasting.draw(fold, half, LONG_SUPPORT, random)
        return self._batch(fold, episodes, None, random)

    def _draw_next(self, turn: int, random: np.random.Generator) -> FoldBatch:
        """The two widths take turns, then the cuts, and then the folds of each cut."""
        turn, is_long = divmod(turn, 2)
        turn, cut_number = divmod(turn, len(self.next_by_cut))
        cut = self.next_by_cut[cut_number]
        fold_number = turn % len(cut.folds)
        episodes = cut.draw(fold_number, self.config.batch_size, not is_long, random)
        return self._batch(cut.folds[fold_number], episodes, cut.counts, random)

    def _batch(
        self,
        fold: Fold,
        episodes: TrainingEpisodes,
        counts: RunningCounts | None,
        random: np.random.Generator,
    ) -> FoldBatch:
        """`counts` are given for episodes of what users did next."""
        supports = read_supports(self.data, episodes)
        support = supports.history
        shown = support.items
        asked = self._items_of(episodes.query)
        new = self._items_of(episodes.new_item_query)
        rows, log_chances = self.catalogue.sample(np.c_[shown, asked, new], random)
        candidates = self._candidates(fold, rows, log_chances, episodes, counts, random)

        sequence_queries = np.empty((len(shown), 0), np.float32)
        if fold.sequence:
            sequence_queries = fold.sequence.queries(support, is_known=fold.counts[shown] > 0)

        # A hidden item stands for a new one, so it has no links by co-occurrence, nor do any lead to it.
        sources = np.where((fold.counts[shown] > 0) & within_reach(support), shown, BLANK)
        links = [self._links(fold.links, sources, np.where(candidates.is_hidden, BLANK, rows))]
        if fold.content:
            links.append(self._links(fold.content.links, shown, rows))

        # From here on, an item is its place among the candidates. BLANK stays, and indexes an extra column.
        shown, asked, new, excluded = self._places_among(rows, shown, asked, new, supports.excluded_items)
        may_list = np.ones((len(shown), len(rows) + 1), bool)
        may_list[:, BLANK] = False
        may_list[supports.excluded_episodes, excluded] = False
        if not counts:  # a batch of lasting taste, which never lists an item of the support, even a look
            np.put_along_axis(may_list, shown, False, 1)
        query_mask = np.take_along_axis(may_list, asked, 1)
        query_weights = episodes.query_weights * query_mask * ~candidates.is_hidden[asked]
        has_no_profile = random.random((len(shown), 1)) < BLANK_PROFILES
        profiles = np.where(has_no_profile, MISSING, support.profile)
        return FoldBatch(
            candidates=candidates,
            links=links,
            support=support._replace(items=shown.clip(min=0), profile=profiles),
            sequence_queries=sequence_queries,
            style=episodes.style,
            snapshot=episodes.snapshot,
            may_list=may_list[:, :BLANK],
            query_items=asked.clip(min=0),
            query_levels=nearest(self.events.levels, self.events.scores[episodes.query]),
            query_mask=query_mask.astype(np.float32),
            query_weights=query_weights.astype(np.float32),
            new_items=new.clip(min=0),
            new_weights=np.take_along_axis(may_list, new, 1).astype(np.float32),
        )

    def _items_of(self, events: np.ndarray) -> np.ndarray:
        return np.where(events == NO_EVENT, BLANK, self.data.log.items[events])

    def _candidates(
        self,
        fold: Fold,
        rows: np.ndarray,
        log_chances: np.ndarray,
        episodes: TrainingEpisodes,
        counts: RunningCounts | None,
        random: np.random.Generator,
    ) -> Candidates:
        is_hidden = np.isin(rows, fold.left_out.items)
        has_no_statistics = is_hidden | (random.random(len(rows)) < (0 if counts else BLANK_STATISTICS))
        has_no_fields = random.random(len(rows)) < BLANK_FIELDS
        trends = np.empty((0, FEATURES, len(rows)), np.float32)
        no_keys = np.empty((len(rows), 0), np.float32)
        counted = np.where(is_hidden, BLANK, rows)
        if counts:
            snapshots = counts.at(episodes.snapshot_sizes, counted)
            features = trend_features(snapshots, fold.trends.settled[counted], fold.trends.spans)
            trends = np.ascontiguousarray(features.mT)
        return Candidates(
            known=self._known(fold, rows, has_no_statistics),
            fields=self.data.item_fields[np.where(has_no_fields, BLANK, rows)],
            log_chances=log_chances,
            is_new=fold.counts[rows] == 0,
            is_hidden=is_hidden,
            sequence_keys=fold.sequence.keys(counted) if fold.sequence else no_keys,
            trends=trends,
        )

    def _known(self, fold: Fold, rows: np.ndarray, has_no_statistics: np.ndarray) -> np.ndarray:
        """[rows, columns]: the statistics, or those of an item without events, and then the guesses."""
        known = self._known_by_fold.get(id(fold))
        if known is None:
            guesses = [fold.content.guess(rows)] if fold.content else []
            known = np.hstack([*(table[rows] for table in fold.statistics), *guesses], dtype=np.float32)
            if self.catalogue.is_whole:
                self._known_by_fold[id(fold)] = known
        known = known.copy()
        blank_statistics = np.hstack([table[BLANK] for table in fold.statistics])
        known[has_no_statistics, : len(blank_statistics)] = blank_statistics
        return known

    def _links(self, table: MeasuredLinks | Links, items: np.ndarray, rows: np.ndarray) -> BatchLinks:
        """The links from these items [users, events] to these catalogue rows [candidates]."""
        source_rows = table.rows[own_share(items)].ravel()
        events = np.flatnonzero(source_rows != BLANK)
        padding = min(up_to_multiple(len(events), LINKING_STEP), len(source_rows) - len(events))
        source_rows = np.r_[source_rows[events], np.full(padding, BLANK)]  # that row of a table has no links
        events = np.r_[events, np.zeros(padding, int)]

        distinct, sources = np.unique(source_rows, return_inverse=True)
        distinct = np.r_[distinct, np.full(up_to_multiple(len(distinct), SAMPLE_STEP), BLANK)]
        [targets] = self._places_among(rows, table.targets[distinct])
        targets[targets == BLANK] = len(rows)
        values = table.strengths if isinstance(table, Links) else table.log_measures
        channels, _ = by_channel(table.channels)
        return BatchLinks(events, sources, targets, values[distinct], channels)

    def _places_among(self, rows: np.ndarray, *items: np.ndarray) -> list[np.ndarray]:
        """Where each item stands in `rows`, or BLANK. Reusing one table keeps this cheap."""
        self._places[rows] = np.where(rows == BLANK, BLANK, np.arange(len(rows)))
        places = [self._places.take(some) for some in items]
        self._places[rows] = BLANK
        return places


def _own_users(batch: FoldBatch) -> FoldBatch:
    """Several processes all draw the same batch. Each keeps all its candidates, and a share of its users."""
    by_user: Any = batch._asdict()
    candidates = by_user.pop("candidates")
    links = by_user.pop("links")  # they were followed for its own users only
    by_user = tree_map(own_share, by_user)
    return FoldBatch(candidates, links, **by_user)
