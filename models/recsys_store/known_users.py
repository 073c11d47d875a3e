"""Lists by user id from a home: the user's events in the current dataset, and all that was stored since."""

import threading
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.user_index import normal_id
from recsys_meta.inference.history.histories import ITEM, TIME
from recsys_meta.inference.known_users import NO_EVENTS, KnownUsers, Past
from recsys_meta.inference.recommender import Recommender
from recsys_store.home import Home

CACHED_EVENTS = 400_000  # about 40 MB
ENTRY = 30  # what a cached user weighs without any event, in events
NO_LIMIT = 2**62


class Cached(NamedTuple):
    past: Past
    latest_ids: tuple[int, int]  # of the user's events and deletions


class StoredUsers(KnownUsers):
    """Recommends by user id. Each call sees all that is stored by then, and reads only what is new to it.

    Args:
        home: Where the dataset and the events are.
        model: Its dataset's name says whose users they are.

    Example:
        home = Home(".recsys")
        StoredUsers(home, live_model(home)).recommend("14911")
    """

    def __init__(self, home: Home, model: Recommender) -> None:
        self._home, self._events, self._dataset = home, home.events, model.card.dataset.name
        current = home.datasets.find(self._dataset)
        self.dataset_key, self._made_at = (
            current and current.key,
            current.created_at.timestamp() if current else 0,
        )
        super().__init__(model, home.datasets.user_index(current.key) if current else None)
        self._cache: OrderedDict[str, Cached] = OrderedDict()
        self._weight, self._lock = 0, threading.Lock()

    def user_ids(self) -> list[str]:
        """Those of the dataset's users who are not erased, and then of all others with a stored event."""
        filed = self._home.datasets.user_ids(self.dataset_key) if self.dataset_key else []
        erased = set(self._home.users.erased(self._dataset))
        shown = [user_id for user_id in filed if normal_id(user_id) not in erased]
        known = set(map(normal_id, shown))
        return shown + [each for each in self._home.users.with_events(self._dataset) if each not in known]

    def past(self, user_id: str, until: float) -> Past:
        past = self.past_within(user_id, until, NO_LIMIT)
        assert past is not None
        return past

    def past_within(self, user_id: str, until: float, most_events: int) -> Past | None:
        """None if that takes reading more than so many events."""
        cached = self._cache.get(user_id)
        if cached and (unknown := cached.past.unknown_items) and max(map(self.row, unknown)) > BLANK:
            cached = None  # one of them has been added to the catalogue
        if cached and not (cached.past.events[-1:, TIME] > until).any():
            changes = self._events.changes(self._dataset, user_id, cached.latest_ids, most_events)
            if len(changes) == most_events:
                return None
            if not changes:
                return self._remember(user_id, cached)
            if all(row[0] > 0 and row[-2] <= until for row in changes):  # no deletion, and nothing too late
                changes.sort()
                past = self._joined(cached.past, self._added(changes))
                return self._remember(user_id, Cached(past, (changes[-1][0], cached.latest_ids[1])))
        if self._index and most_events < NO_LIMIT and len(self._index.events(user_id)) > most_events:
            return None
        changes = self._events.changes(self._dataset, user_id, (0, 0), most_events)
        if len(changes) == most_events:
            return None
        events, deletions = (
            sorted(row for row in changes if row[0] > 0),
            [row for row in changes if row[0] < 0],
        )
        filed, added = self._shown(self._filed(user_id), deletions), self._added(events)
        if until < np.inf and any((past.events[:, TIME] > until).any() for past in (filed, added)):
            return self._joined(filed, added, until)
        latest_ids = events[-1][0] if events else 0, max((-row[0] for row in deletions), default=0)
        return self._remember(user_id, Cached(self._joined(filed, added), latest_ids))

    def _added(self, events: list[Any]) -> Past:
        return self.stored(list(zip(*events, strict=True))[1:]) if events else Past(NO_EVENTS)

    def _shown(self, filed: Past, deletions: list[Any]) -> Past:
        """Without what the user has deleted. Events without times go if they may be copies of those."""
        events = filed.events
        for _, item_id, since, until, *_ in deletions:
            if item_id is None:
                return Past(NO_EVENTS)
            times, taken_in = events[:, TIME], since < self._made_at
            hidden = np.where(np.isnan(times), taken_in, (since <= times) & (times < until))
            events = events[~(hidden & (events[:, ITEM] == self.row(item_id)))]
        return Past(events, filed.unknown_items)

    def _remember(self, user_id: str, cached: Cached) -> Past:
        with self._lock:
            self._weight += _weight(cached) - _weight(self._cache.pop(user_id, None))
            self._cache[user_id] = cached
            while self._weight > CACHED_EVENTS and len(self._cache) > 1:
                self._weight -= _weight(self._cache.popitem(last=False)[1])
        return cached.past


def _weight(cached: Cached | None) -> int:
    return ENTRY + len(cached.past.events) if cached else 0
