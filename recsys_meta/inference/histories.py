"""From a caller's events to the history that a model adapts to, and the items that its list must not hold."""

import time
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import is_liked
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History, last_of_each
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue import Catalogue
from recsys_meta.inference.events import EventReader, read_time
from recsys_meta.inference.scorer import Codebook
from recsys_meta.schema import PLAIN, Manifest, by_field

MOST_EVENTS = 20_000  # of one user
LATEST_EVENTS = 200  # of a timed history, that a model which reads events adapts to
NO_EVENT = BLANK, 0.0, np.nan, PLAIN, np.nan


class User(NamedTuple):
    history: History  # what the model adapts to
    hidden: np.ndarray  # catalogue rows, or BLANK
    unknown_items: list[str]
    unknown_events: list[str]  # kinds

    @property
    def notes(self) -> tuple[list[str], bool, list[str]]:
        """What an answer says of its request."""
        return self.unknown_items, bool(self.history.mask[0, 0]), self.unknown_events


class HistoryReader:
    def __init__(self, dataset: Manifest, catalogue: Catalogue, codebook: Codebook) -> None:
        self.events, self._catalogue, self._codebook = EventReader(dataset), catalogue, codebook
        self._no_profile = np.full((1, codebook.user_vocabulary.slots), MISSING)

    def read(
        self, ratings: Any, profile: Mapping[str, Any] | None = None, now: Any = None, repeats: bool = False
    ) -> User:
        """`ratings` are as for `Recommender.recommend`, or one user's `History` without padding."""
        moment = time.time() if now is None else read_time(now, "now")
        asked = {"profile": self._profile(profile), "now": np.array([moment])}
        if repeats:
            asked["repeats"] = np.ones(1, np.float32)
        if isinstance(ratings, User):  # read before, with the same `repeats`
            return ratings._replace(history=ratings.history._replace(**asked))
        if isinstance(ratings, History):
            return User(*narrow(ratings._replace(**asked), self._codebook, now is not None), [], [])
        events, unknown_events = self.events.read(ratings)
        rows, ids = self._catalogue.rows, self._catalogue.own_ids([event[0] for event in events], "ratings")
        known = [(rows[item], *event[1:]) for item, event in zip(ids, events, strict=True) if item in rows]
        unknown = [] if len(known) == len(ids) else list(dict.fromkeys(i for i in ids if i not in rows))
        if len(known) > MOST_EVENTS:
            raise UserError(
                f"{len(known):,} ratings are too many: send the latest {MOST_EVENTS:,}", "ratings"
            )
        if any(event[2] == event[2] for event in known):  # it is not NaN
            timed = (event if event[2] == event[2] else (*event[:2], moment, *event[3:]) for event in known)
            known = sorted(timed, key=itemgetter(2))
        else:  # in catalogue order, so that the order given cannot matter
            same: Any = itemgetter(0) if self._codebook.scale else itemgetter(0, 1, 3)
            known = sorted({same(event): event for event in known}.values(), key=_likes_first)
        items, given, times, kinds, amounts = zip(*known or [NO_EVENT], strict=True)
        history = History.of(
            np.array([items]),
            np.array([given], np.float32),
            times=np.array([times]),
            kinds=np.array([kinds]),
            amounts=np.array([amounts], np.float32),
            **asked,
        )
        distinct = len({*items}) == len(items) <= LATEST_EVENTS
        if distinct and not (repeats or times[-1] > moment or (0 in given and not self._codebook.scale)):
            return User(history, history.items[0], unknown, unknown_events)  # there is nothing to narrow
        return User(*narrow(history, self._codebook, now is not None), unknown, unknown_events)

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
        return np.array([vocabulary.encode(by_field(profile, names, "users", "profile"))])


def narrow(history: History, codebook: Codebook, until_now: bool = True) -> tuple[History, np.ndarray]:
    """The part of one user's history that the model reads, and the rows to hide.

    Of an item's stars the last count. A negative event cancels the item's earlier events.
    """
    if until_now and history.times[0, -1] > history.now[0]:
        history = history.keep(history.times[0] <= history.now[0])
    items, ratings = history.items[0], history.ratings[0]
    last = last_of_each(items)
    liked = is_liked(ratings[last], codebook.scale)
    hidden = items[last[~liked] if history.repeats[0] else last]
    if codebook.scale:
        kept = np.sort(last)
    elif not codebook.reads_events:
        kept = np.sort(last[liked])
    else:
        kept = np.flatnonzero((ratings == 0) | liked[items[last].searchsorted(items)])
    is_timeline = codebook.reads_events and not np.isnan(history.times[0, 0])
    return history.keep(kept[-(LATEST_EVENTS if is_timeline else MOST_EVENTS) :]), hidden


def _likes_first(event: tuple[Any, ...]) -> tuple[Any, ...]:
    """Without times, a negative event is taken as the item's latest."""
    return event[0], -event[1], event[3]
