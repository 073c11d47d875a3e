"""A trained method with its item tables and signals. Evaluation and serving both go through it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from recsys_meta import storage
from recsys_meta.data.arrays import BLANK, Items, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import Vocabulary
from recsys_meta.data.history import History
from recsys_meta.data.patched import LARGE, Patched, patch
from recsys_meta.data.stream import Stream
from recsys_meta.discovery import by_name
from recsys_meta.inference.history.reading import Reading
from recsys_meta.inference.model.boosts import add_boosts, boosted_rows
from recsys_meta.inference.model.bounds import NARROWEST_KEY, Bounds, KeyOutline
from recsys_meta.inference.model.ivf import IvfIndex
from recsys_meta.inference.model.lifts import Lifts
from recsys_meta.inference.model.looks import with_fixed_looks
from recsys_meta.inference.model.predictions import Predictions, RatingDistribution
from recsys_meta.inference.model.pulls import pulls_of
from recsys_meta.inference.model.runtime import Steps
from recsys_meta.inference.signals.base import ItemChange, Signal
from recsys_meta.inference.signals.links import Links
from recsys_meta.inference.signals.live_links import LiveLinks
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.inference.signals.words import Words
from recsys_meta.schema import Scale

PAIRS_AT_ONCE = 32_768  # user-item pairs, or items, given to a step in one call

POPULAR_SHARE = 0.25  # of the items

AnySignal = TypeVar("AnySignal", bound=Signal)


class Codebook(storage.Record):
    """How to read a scorer's inputs and outputs."""

    scale: Scale | None
    item_vocabulary: Vocabulary
    user_vocabulary: Vocabulary
    residuals: tuple[float, ...] = (0.0,)  # for methods that predict one number: see `RatingDistribution`
    added_items: int = 0  # the catalogue's last rows, which the steps know only by their fields
    mean_key: tuple[float, ...] = ()  # taken off every key: see `_centred`
    reads_events: bool = False  # whether the steps read times, kinds, amounts and repeats
    weighs_looks: bool = False  # whether they have learned how much an item that was looked at comes back
    dislike_below: float = 0.0  # the `p_like` under which an item counts as disliked; 0 for no penalty


@dataclass(frozen=True)
class Scorer:
    """Knows items by catalogue row, and never changes. Per-item tables end with the BLANK row."""

    steps: Steps
    codebook: Codebook
    items: Items
    counts: np.ndarray  # int64 [items + 1]: how many ratings of each item it learned from
    signals: tuple[Signal, ...] = ()
    index: IvfIndex | None = None  # for a large catalogue

    @classmethod
    def build(cls, steps: Steps, data: TrainingData) -> Self:
        """Encodes all items. It reads the steps' `signals()`, `weighs_looks` and `dislike_below`, if any."""
        signals: tuple[Signal, ...] = tuple(getattr(steps, "signals", list)())
        rows = np.r_[np.arange(data.item_count), BLANK]
        parts = [
            steps.encode_items(some, data.item_fields[some], *_item_inputs(signals, some))
            for some in np.split(rows, range(PAIRS_AT_ONCE, len(rows), PAIRS_AT_ONCE))
        ]
        vectors = np.concatenate([part.vectors for part in parts])
        keys = None if parts[0].keys is None else np.concatenate([part.keys for part in parts])
        codebook = Codebook(
            scale=data.scale,
            item_vocabulary=data.item_vocabulary,
            user_vocabulary=data.user_vocabulary,
            mean_key=() if keys is None or keys.shape[1] <= 1 else tuple(keys.mean(0, float)),
            reads_events=any(signal.follows_events for signal in signals),
            weighs_looks=getattr(steps, "weighs_looks", False),
            dislike_below=getattr(steps, "dislike_below", 0),
        )
        counts = np.bincount(data.items, minlength=len(rows))
        return cls(steps, codebook, _centred(Items(vectors, keys), codebook), counts, signals)

    def with_common_signals(self, data: TrainingData) -> Self:
        """With those that every model gets, which no step reads and so no epoch needs."""
        learned = (kind.learn(data) for kind in by_name(Signal).values())
        return replace(self, signals=(*self.signals, *filter(None, learned)))

    @property
    def item_count(self) -> int:
        return len(self.counts) - 1

    def signal(self, kind: type[AnySignal]) -> AnySignal | None:
        return next((signal for signal in self.signals if isinstance(signal, kind)), None)

    @property
    def live_signals(self) -> list[Signal]:
        """Those that posted events change."""
        return [signal for signal in self.signals if signal.follows_events]

    @cached_property
    def features(self) -> np.ndarray:
        """[items + 1 or more, any width]: the signals' columns, which follow the keys."""
        tables = [signal.features for signal in self.signals if signal.features is not None]
        if len(tables) == 1:
            return tables[0]
        size = len(self.counts)
        return np.hstack([np.empty((size, 0), np.float32), *(table[:size] for table in tables)])

    @cached_property
    def is_popular(self) -> np.ndarray:
        """bool [items]: among those with the most users, lately if it follows trends."""
        trends = self.signal(Trends)
        counts = (trends.recent_counts if trends else self.counts)[: self.item_count]
        return (counts > 0) & (counts >= np.quantile(counts if len(counts) else 0, 1 - POPULAR_SHARE))

    @cached_property
    def trends_as_of(self) -> float:
        trends = self.signal(Trends)
        return trends.as_of if trends else 0

    @cached_property
    def _link_tables(self) -> list[Links]:
        return [signal.link_table for signal in self.signals if signal.link_table]

    @cached_property
    def _lifts(self) -> Lifts | None:
        links, trends = self.signal(LiveLinks), self.signal(Trends)
        return Lifts.of(links, trends, self.signal(Words), self.counts) if links and trends else None

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.codebook.scale, self.codebook.reads_events)

    @cached_property
    def distribution(self) -> RatingDistribution:
        assert self.codebook.scale is not None, "purchases and clicks have no rating to predict"
        return RatingDistribution(self.codebook.scale, self.codebook.residuals)

    def adapt(self, support: History, rehearsed: bool = False) -> Taste:
        items = support.items
        for signal in self.signals:
            support = signal.prepare(support)
        # Steps that read signals have no table of their own, so they can tell added items apart too.
        if self.codebook.added_items and not self.codebook.reads_events:
            support = support._replace(items=self._trained_rows(items))
        taste = self.steps.adapt(support, self.items.vectors.take(items, 0), rehearsed)
        if taste.event_weights is None:
            return taste
        event_weights = with_fixed_looks(taste.event_weights, support, self.codebook.weighs_looks)
        pulls = pulls_of(support, self.codebook.scale) if self._lifts else None
        return taste._replace(linked=items, event_weights=event_weights, pulls=pulls)

    def predict(self, taste: Taste, items: np.ndarray) -> Predictions:
        """items [users, any number] of catalogue rows. Needs a scale."""
        return Predictions(*self.figures(taste, items))

    def figures(self, taste: Taste, items: np.ndarray) -> np.ndarray:
        """What `predict` gives, in one array."""
        parts = [self.distribution.figures(output) for output in self._outputs(taste, items)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 2)

    def chances(self, taste: Taste, items: np.ndarray) -> np.ndarray:
        """[users, items, levels]: the chance of each rating."""
        return np.hstack([self.distribution.chances(output) for output in self._outputs(taste, items)])

    def rate(self, taste: Taste, rows: np.ndarray | None = None) -> np.ndarray:
        """[users, rows]: the expected rating of these catalogue rows, by default all."""
        rows = np.arange(self.item_count) if rows is None else rows
        items = np.broadcast_to(rows, (len(taste.state), len(rows)))
        return np.hstack([self.distribution.rating(output) for output in self._outputs(taste, items)])

    def rank(self, taste: Taste, rows: np.ndarray | None = None) -> np.ndarray:
        """[users, rows]: a score for these ascending catalogue rows, by default all, rated or not."""
        keys = self.items.keys
        if taste.query is None or keys is None:
            return self.rate(taste, rows)
        key_width = keys.shape[1]
        key_weights = taste.query[:, :key_width]
        feature_weights = taste.query[:, key_width:]
        if rows is not None:
            scores = key_weights @ keys.take(rows, 0).T
        elif isinstance(keys, Patched):
            scores = np.ascontiguousarray(keys.map(lambda part: part @ key_weights.T)[:BLANK].T)
        else:
            scores = key_weights @ keys[:BLANK].T
        if feature_weights.size:
            scores += feature_weights @ self.features[slice(self.item_count) if rows is None else rows].T
        self._complete(scores, taste, rows)
        return scores

    def bounds(self, taste: Taste) -> Bounds:
        """Of what `rank` gives for all items, at a fraction of its cost."""
        if taste.query is None or self._outline is None:
            return Bounds(self.rank(taste))
        bounds = self._outline.bounds(taste.query, self._outline_table)
        self._complete(bounds.scores, taste, None)
        return bounds

    @cached_property
    def _outline(self) -> KeyOutline | None:
        """Narrow keys gain nothing from one, and a large catalogue has its index."""
        keys = self.items.keys
        if keys is None or keys.shape[1] < NARROWEST_KEY or self.item_count >= LARGE:
            return None
        return KeyOutline(keys[:BLANK])

    @cached_property
    def _outline_table(self) -> np.ndarray:
        assert self._outline
        return self._outline.table_with(self.features[: self.item_count])

    def _complete(self, scores: np.ndarray, taste: Taste, rows: np.ndarray | None) -> None:
        """Adds all that is not the query's part of a score."""
        self._add_from_events(scores, taste, rows)
        if self._lifts:
            self._lifts.add_for_all(scores, rows)

    def _add_from_events(self, scores: np.ndarray, taste: Taste, rows: np.ndarray | None) -> None:
        add_boosts(scores, taste, self._link_tables, rows)
        if self._lifts:
            self._lifts.add(scores, taste, rows)

    def boosted(self, taste: Taste) -> list[np.ndarray]:
        """The catalogue rows that these users' events boost. They may repeat, or be BLANK."""
        return boosted_rows(taste, self._link_tables) + (self._lifts.lifted(taste) if self._lifts else [])

    def boosts_by_event(self, taste: Taste, user: int, events: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[events, rows]: what each of these events of one user adds to the scores, by links and lifts."""
        boosts, ascending = np.zeros((len(events), len(rows)), np.float32), np.sort(rows)
        if taste.linked is not None and taste.event_weights is not None:
            linked, weights = taste.linked[user, events, None], taste.event_weights[user, events, None]
            pulls = None if taste.pulls is None else taste.pulls[user, events, None]
            each_alone = Taste(taste.state, linked=linked, event_weights=weights, pulls=pulls)
            self._add_from_events(boosts, each_alone, ascending)
        return boosts[:, ascending.searchsorted(rows)]

    def with_items(
        self, rows: np.ndarray, fields: np.ndarray, item_count: int, cells: Sequence[Any] = ()
    ) -> Self:
        """A copy of `item_count` items in which these rows have these fields [rows, slots] and cells."""
        added = item_count - self.item_count
        counts = np.pad(self.counts, (0, added)) if added else self.counts
        change = ItemChange(rows, cells or [{}] * len(rows), counts)
        signals = tuple(signal.with_items(change) for signal in self.signals)
        encoded = self.steps.encode_items(self._trained_rows(rows), fields, *_item_inputs(signals, rows))
        encoded = _centred(encoded, self.codebook)
        vectors = patch(self.items.vectors, rows, encoded.vectors, item_count + 1, item_count)
        keys = self.items.keys
        if keys is not None:
            keys = patch(keys, rows, encoded.keys, item_count + 1, item_count)
        codebook = self.codebook.model_copy(update={"added_items": self.codebook.added_items + added})
        index = self.index and self.index.with_unindexed(rows)
        return type(self)(self.steps, codebook, Items(vectors, keys), counts, signals, index)

    def with_events(self, events: Stream) -> Self:
        return self.with_signals([signal.with_events(events) for signal in self.live_signals])

    def with_signals(self, signals: Sequence[Signal]) -> Self:
        """These live signals in place of its own. They may be of the catalogue as it was."""
        if not signals:
            return self
        no_change = ItemChange(np.empty(0, int), [], self.counts)
        new = {signal.name: signal.with_items(no_change) for signal in signals}
        scorer = replace(self, signals=tuple(new.get(signal.name, signal) for signal in self.signals))
        if self.index:
            scorer = replace(scorer, index=self.index.following(self.items.keys, scorer.features))
        vars(scorer)["_outline"] = self._outline  # the keys are the same
        _ = scorer._outline_table if scorer._outline else scorer.features  # now, and not in the next request
        _ = scorer._lifts
        return scorer

    def _trained_rows(self, rows: np.ndarray) -> np.ndarray:
        """With BLANK for each item that was added after training."""
        return np.where(rows < self.item_count - self.codebook.added_items, rows, BLANK)

    def _outputs(self, taste: Taste, items: np.ndarray) -> Iterator[np.ndarray]:
        """What the step `score` gives for items [users, any number], a few columns at a time."""
        stride = max(1, PAIRS_AT_ONCE // len(items))
        for at in range(0, items.shape[1] or 1, stride):
            yield self.steps.score(taste.state, self.items.vectors.take(items[:, at : at + stride], 0))


def _item_inputs(signals: Iterable[Signal], rows: np.ndarray) -> list[np.ndarray]:
    """The further input of `encode_items`, if any signal has a part of it."""
    parts = [part for signal in signals if (part := signal.item_inputs(rows)) is not None]
    return [np.hstack(parts, dtype=np.float32)] if parts else []


def _centred(items: Items, codebook: Codebook) -> Items:
    """Makes each score a lead over the average item, which changes no list.

    Otherwise a rating that lifts all scores alike would pass for a reason to recommend any of them.
    """
    if items.keys is None or not codebook.mean_key:
        return items
    return items._replace(keys=items.keys - np.array(codebook.mean_key, np.float32))
