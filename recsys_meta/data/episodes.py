"""A dataset as arrays: the histories that a method learns from, and the episodes that it is scored on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.event_log import EventLog, is_liked
from recsys_meta.data.features import MISSING, Vocabulary
from recsys_meta.data.history import NEW_USER, History
from recsys_meta.ingest.events.pairs import Events, standing
from recsys_meta.schema import EventKind, Field, Period, Scale


@dataclass(frozen=True)
class TrainingData:
    """All that a method may learn from: every event in `log`, and one rating of each pair beside it.

    Both are ordered by user, then time. `pairs.standing` says which event speaks for a pair.
    """

    users: np.ndarray  # int32 [ratings]
    items: np.ndarray  # int32 [ratings]
    ratings: np.ndarray  # float32 [ratings]
    offsets: np.ndarray  # int64 [users + 1]: user u has the ratings offsets[u] to offsets[u + 1]
    item_fields: np.ndarray  # int64 [items + 1, slots]; the last row is BLANK
    profiles: np.ndarray  # int64 [users, slots]
    item_vocabulary: Vocabulary
    user_vocabulary: Vocabulary
    scale: Scale | None
    support: int
    min_ratings: int
    log: EventLog
    kinds: tuple[EventKind, ...]
    catalogue: pa.Table  # item_id, title, and a column for each of `fields`
    fields: tuple[Field, ...]

    @classmethod
    def of(cls, dataset: Dataset, through: Period = Period.TRAIN) -> Self:
        """The ratings of the periods up to and including `through`."""
        manifest = dataset.manifest
        log = EventLog.of(dataset, through)
        events = Events(log.items, log.ratings, log.kinds, log.amounts)
        stands = standing(log.users, events, manifest.kinds, manifest.scale is not None)
        rows = slice(None) if stands.all() else stands  # which shares the log's memory
        users, items, ratings = log.users[rows], log.items[rows], log.ratings[rows]
        per_user = np.bincount(users, minlength=len(dataset.users))
        per_item = np.bincount(items, minlength=len(dataset.items))
        item_vocabulary = Vocabulary.fit(manifest.item_fields, dataset.items.filter(per_item > 0))
        user_vocabulary = Vocabulary.fit(manifest.user_fields, dataset.users.filter(per_user > 0))
        blank = np.full((1, item_vocabulary.slots), MISSING)
        return cls(
            users=users,
            items=items,
            ratings=ratings,
            offsets=np.r_[0, per_user.cumsum()],
            item_fields=np.vstack([item_vocabulary.encode_table(dataset.items), blank]),
            profiles=user_vocabulary.encode_table(dataset.users),
            item_vocabulary=item_vocabulary,
            user_vocabulary=user_vocabulary,
            scale=manifest.scale,
            support=manifest.support,
            min_ratings=manifest.min_ratings,
            log=log,
            kinds=manifest.kinds,
            catalogue=dataset.items,
            fields=manifest.item_fields,
        )

    @property
    def item_count(self) -> int:
        return len(self.item_fields) - 1

    @property
    def user_count(self) -> int:
        return len(self.profiles)

    @property
    def liked(self) -> np.ndarray:
        """bool [ratings]"""
        return is_liked(self.ratings, self.scale)


@dataclass(frozen=True)
class Episodes:
    """Held-out users: the first items of each are the support, the rest the query. None is in both."""

    support: History[np.ndarray]
    query_items: np.ndarray  # int64 [query ratings]
    query_ratings: np.ndarray  # float32 [query ratings]
    offsets: np.ndarray  # int64 [episodes + 1]: episode e has the queries offsets[e] to offsets[e + 1]
    warm: np.ndarray  # bool [episodes]

    @classmethod
    def of(cls, dataset: Dataset, period: Period, vocabulary: Vocabulary, known_users: bool = False) -> Self:
        """A period's episodes. With `known_users`, a method may recognise the warm ones."""
        table = dataset.episodes.filter(dataset.episodes["period"].to_numpy() == period)
        users, start, stop, warm = (table[name].to_numpy() for name in ("user", "start", "stop", "warm"))
        size = dataset.manifest.support
        rows, _ = _runs(start, stop)
        owners = np.repeat(np.arange(len(users)), stop - start)
        events = Events.of(dataset.ratings).take(rows)
        stands = standing(owners, events, dataset.manifest.kinds, dataset.manifest.scale is not None)
        items, ratings = events.items[stands], events.ratings[stands]
        ends = np.searchsorted(owners[stands], np.arange(len(users) + 1))
        support_rows = ends[:-1, None] + np.arange(size)
        query_rows, offsets = _runs(ends[:-1] + size, ends[1:])
        support = History.of(
            items=items[support_rows].astype(np.int64),
            ratings=ratings[support_rows],
            profile=vocabulary.encode_table(dataset.users.take(users)),
            user=np.where(warm & known_users, users + 1, NEW_USER).astype(np.int64),
        )
        return cls(support, items[query_rows].astype(np.int64), ratings[query_rows], offsets, warm)

    def __len__(self) -> int:
        return len(self.warm)

    def select(self, episodes: np.ndarray) -> "Episodes":
        """The episodes at these positions, in this order."""
        rows, offsets = _runs(self.offsets[:-1][episodes], self.offsets[1:][episodes])
        support = self.support.select(episodes)
        return Episodes(
            support, self.query_items[rows], self.query_ratings[rows], offsets, self.warm[episodes]
        )

    def at_most(self, count: int) -> "Episodes":
        """Evenly spread."""
        return self.select(np.linspace(0, len(self) - 1, count).astype(int)) if len(self) > count else self

    def padded_queries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Items, ratings and a boolean mask, each [episodes, longest query]."""
        lengths = np.diff(self.offsets)
        mask = np.arange(lengths.max(initial=1)) < lengths[:, None]
        items, ratings = np.full(mask.shape, BLANK, np.int64), np.zeros(mask.shape, np.float32)
        items[mask], ratings[mask] = self.query_items, self.query_ratings
        return items, ratings, mask


def _runs(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows from each start to its stop, end to end, and the offsets [runs + 1] that part them."""
    lengths = stops - starts
    offsets = np.r_[0, lengths.cumsum()]
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths), offsets
