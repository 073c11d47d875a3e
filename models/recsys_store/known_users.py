"""Lists by user id from a home: the user's events in the current dataset, and all that was stored since."""

import threading
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.user_index import normal_id
from recsys_meta.inference.history.events import NO_EVENTS, UserHistory
from recsys_meta.inference.history.recorded import StoredColumns, joined, shortened
from recsys_meta.inference.known_users import KnownUsers
from recsys_meta.inference.recommender import Recommender
from recsys_store.home import Home

CACHED_EVENTS = 400_000  # about 40 MB
ENTRY = 30  # what a cached user weighs without any event, in events
NO_LIMIT = 2**62


class Cached(NamedTuple):
    history: UserHistory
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

    def history_until(self, user_id: str, until: float) -> UserHistory:
        history = self.history_within(user_id, until, NO_LIMIT)
        assert history is not None
        return history

    def history_within(self, user_id: str, until: float, most_events: int) -> UserHistory | None:
        """None if that takes reading more than so many events."""
        cached = self._cache.get(user_id)
        if cached and (unknown := cached.history.unknown_items) and max(map(self.row, unknown)) > BLANK:
            cached = None  # one of them has been added to the catalogue
        # A shortened history cannot tell how things stood at an earlier moment.
        if cached and not _goes_beyond(cached.history, until):
            changes = self._events.changes(self._dataset, user_id, cached.latest_ids, most_events)
            if len(changes) == most_events:
                return None
            if not changes:
                return self._remember(user_id, cached)
            if all(row[0] > 0 for row in changes):  # none is a deletion
                changes.sort()
                history = joined(cached.history, self._added(changes))
                return self._keep(user_id, history, (changes[-1][0], cached.latest_ids[1]), until)
        if self._index and most_events < NO_LIMIT and len(self._index.events(user_id)) > most_events:
            return None
        changes = self._events.changes(self._dataset, user_id, (0, 0), most_events)
        if len(changes) == most_events:
            return None
        events = sorted(row for row in changes if row[0] > 0)
        deletions = [row for row in changes if row[0] < 0]
        history = joined(self._shown(self._filed(user_id), deletions), self._added(events))
        latest_ids = events[-1][0] if events else 0, max((-row[0] for row in deletions), default=0)
        return self._keep(user_id, history, latest_ids, until)

    def _added(self, events: list[Any]) -> UserHistory:
        if not events:
            return UserHistory(NO_EVENTS)
        _, *columns = zip(*events, strict=True)
        history = self.stored(StoredColumns(*columns))
        if history.unknown_items:
            history.events = history.events[history.events["item"] != BLANK]
        return history

    def _shown(self, filed: UserHistory, deletions: list[Any]) -> UserHistory:
        """Without what the user has deleted. Events without times go if they may be copies of those."""
        events = filed.events
        for _, item_id, since, until, *_ in deletions:
            if item_id is None:
                return UserHistory(NO_EVENTS)
            in_span = (since <= events["time"]) & (events["time"] < until)
            hidden = np.where(events["is_timed"], in_span, since < self._made_at)
            events = events[~(hidden & (events["item"] == self.row(item_id)))]
        return UserHistory(events, filed.unknown_items)

    def _keep(
        self, user_id: str, history: UserHistory, latest_ids: tuple[int, int], until: float
    ) -> UserHistory:
        """Shorten and remember a history, unless an earlier moment of it is asked about."""
        if _goes_beyond(history, until):
            return history
        history.events = shortened(history.events, self.model.scorer.reading)
        return self._remember(user_id, Cached(history, latest_ids))

    def _remember(self, user_id: str, cached: Cached) -> UserHistory:
        with self._lock:
            self._weight += _weight(cached) - _weight(self._cache.pop(user_id, None))
            self._cache[user_id] = cached
            while self._weight > CACHED_EVENTS and len(self._cache) > 1:
                self._weight -= _weight(self._cache.popitem(last=False)[1])
        return cached.history


def _goes_beyond(history: UserHistory, until: float) -> bool:
    return until < np.inf and len(history.events) > 0 and history.events[-1]["time"] > until


def _weight(cached: Cached | None) -> int:
    return ENTRY + len(cached.history.events) if cached else 0
