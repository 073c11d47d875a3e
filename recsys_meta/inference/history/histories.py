"""From a caller's events to the history that a model adapts to, and the items that its list must not hold."""

import time
from collections.abc import Mapping, Sequence
from itertools import chain
from math import isnan
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK, Rows
from recsys_meta.data.episodes import is_liked
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History, last_of_each
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.events import EventReader, read_time
from recsys_meta.inference.model.scorer import Codebook
from recsys_meta.schema import PLAIN, Manifest, by_field

MOST_EVENTS = 20_000  # of one user
LATEST_EVENTS = 200  # of a timed history, that a model which reads events adapts to
# The columns of one user's events, as in a `History`.
ITEM, VALUE, TIME, KIND, SIZE = range(5)
NO_EVENT = np.array([[BLANK, 0, np.nan, PLAIN, np.nan]])


class User(NamedTuple):
    events: np.ndarray  # float64 [events, 5]: what the model adapts to
    hidden: Rows  # what their list must not hold
    repeats: bool
    unknown_items: list[str]
    unknown_events: list[str]  # kinds
    profile: Any = None  # int64 [slots]
    now: float = np.inf

    @property
    def history(self) -> History:
        return stack([self])

    @property
    def notes(self) -> tuple[list[str], bool, list[str]]:
        """What an answer says of its request."""
        return self.unknown_items, len(self.events) > 0, self.unknown_events


def stack(users: Sequence[User]) -> History:
    tables, _, repeats, _, _, profiles, moments = zip(*users, strict=True)
    widths, events = list(map(len, tables)), np.concatenate(tables)
    width = max(1, *widths)
    if min(widths) < width:
        events, real = NO_EVENT.repeat(len(users) * width, 0), events
        events[(np.arange(width) < np.array(widths)[:, None]).ravel()] = real
    items, ratings, times, kinds, amounts = events.T.reshape(-1, len(users), width)
    return History.of(
        items.astype(np.int64),
        ratings.astype(np.float32),
        np.array(profiles),
        times=times,
        kinds=kinds.astype(np.int64),
        amounts=amounts.astype(np.float32),
        now=np.array(moments),
        repeats=np.array(repeats, np.float32),
    )


class HistoryReader:
    def __init__(self, dataset: Manifest, catalogue: Catalogue, codebook: Codebook) -> None:
        self.events, self._catalogue, self._codebook = EventReader(dataset), catalogue, codebook
        self._no_profile = np.full(codebook.user_vocabulary.slots, MISSING)

    def read(
        self, ratings: Any, profile: Mapping[str, Any] | None = None, now: Any = None, repeats: bool = False
    ) -> User:
        """`ratings` are as for `Recommender.recommend`, or a user who was read with the same `repeats`."""
        moment, codes = time.time() if now is None else read_time(now, "now"), self._profile(profile)
        if isinstance(ratings, User):
            return User(*ratings[:-2], codes, moment)
        hidden: Rows
        events, unknown, unknown_events = self._known(ratings)
        if len(events) > MOST_EVENTS:
            raise UserError(
                f"{len(events):,} ratings are too many: send the latest {MOST_EVENTS:,}", "ratings"
            )
        rows, given, times, *_ = zip(*events, strict=True) if events else ((), (), ())
        distinct = len({*rows}) == len(rows)
        events = self._in_order(events, sum(map(isnan, times)), distinct, moment)
        table, hidden = np.fromiter(chain(*events), float, 5 * len(events)).reshape(-1, 5), rows
        if now is not None:
            table = table[~(table[:, TIME] > moment)]
        is_plain = distinct and len(table) == len(rows) <= LATEST_EVENTS and not repeats
        if not is_plain or (not self._codebook.scale and 0 in given):
            table, hidden = narrow(table, self._codebook, repeats)
        return User(table, hidden, repeats, unknown, unknown_events, codes, moment)

    def _in_order(self, events: list[Any], untimed: int, distinct: bool, moment: float) -> list[Any]:
        """By time, a missing one being `moment`. With none, by item, so the given order cannot matter."""
        if untimed < len(events):
            if untimed:
                events = [
                    (*each[:TIME], moment, *each[KIND:]) if isnan(each[TIME]) else each for each in events
                ]
            return sorted(events, key=itemgetter(TIME))
        if distinct:
            return sorted(events)
        same: Any = itemgetter(ITEM) if self._codebook.scale else itemgetter(ITEM, VALUE, KIND)
        return sorted({same(event): event for event in events}.values(), key=_likes_first)

    def _known(self, ratings: Any) -> tuple[list[Any], list[str], list[str]]:
        """The events of the catalogue's items, by row; the other ids; and the unknown kinds."""
        (events, unknown_events), rows = self.events.read(ratings), self._catalogue.rows
        try:  # mostly every id is text that the catalogue holds
            known = [(rows[item], value, at, kind, size) for item, value, at, kind, size in events]
            return known, [], unknown_events
        except (KeyError, TypeError):
            ids = self._catalogue.own_ids([event[ITEM] for event in events], "ratings")
        known = [(rows[item], *event[1:]) for item, event in zip(ids, events, strict=True) if item in rows]
        return known, list(dict.fromkeys(item for item in ids if item not in rows)), unknown_events

    def columns(self, entries: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each event's catalogue row or BLANK, its rating, and its time, by default the present."""
        events, _ = self.events.read(entries)
        ids = self._catalogue.own_ids([event[0] for event in events], "events")
        items = np.array([self._catalogue.rows.get(item, BLANK) for item in ids], np.int64)
        ratings, times = np.array([event[1:3] for event in events]).reshape(-1, 2).T
        return items, ratings.astype(np.float32), np.nan_to_num(times, nan=time.time())

    def _profile(self, profile: Mapping[str, Any] | None) -> np.ndarray:
        if profile is None:
            return self._no_profile
        if not isinstance(profile, Mapping):
            raise UserError("profile must be {user field: value}", "profile")
        vocabulary = self._codebook.user_vocabulary
        names = [codes.field.name for codes in vocabulary.fields]
        return np.array(vocabulary.encode(by_field(profile, names, "users", "profile")), np.int64)


def narrow(events: np.ndarray, codebook: Codebook, repeats: bool) -> tuple[np.ndarray, np.ndarray]:
    """The part of one user's events that the model reads, and the rows to hide.

    Of an item's stars the last count. A negative event cancels the item's earlier events.
    """
    items, ratings = events[:, ITEM].astype(np.int32), events[:, VALUE].astype(np.float32)
    last = last_of_each(items)
    liked = is_liked(ratings[last], codebook.scale)
    hidden = items[last[~liked] if repeats else last]
    if codebook.scale:
        kept = np.sort(last)
    elif not codebook.reads_events:
        kept = np.sort(last[liked])
    else:
        kept = np.flatnonzero((ratings == 0) | liked[items[last].searchsorted(items)])
    is_timeline = codebook.reads_events and not np.isnan(events[:1, TIME]).any()
    return events[kept[-(LATEST_EVENTS if is_timeline else MOST_EVENTS) :]], hidden


def _likes_first(event: tuple[Any, ...]) -> tuple[Any, ...]:
    """Without times, a negative event is taken as the item's latest."""
    return event[ITEM], -event[VALUE], event[KIND]
