"""Keeps a model's trends up with the stored events, and its catalogue with the stored changes."""

import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from recsys_meta.inference.history.recorded import StoredColumns
from recsys_meta.inference.known_users import KnownUsers
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.signals.trends import CLOCK_SKEW, Trends
from recsys_meta.visitors import Link
from recsys_store.events import Position
from recsys_store.home import Home
from recsys_store.kinds import kinds_of

REPLAYED = 300_000  # the latest events, when starting over; far older ones have faded
REPLAY_SHARE = 0.05  # of the time, at most, goes to starting over after deletions


class Follower:
    """Takes a model as it was trained. Each step reads only what is new to it."""

    def __init__(self, home: Home, model: Recommender) -> None:
        self._events, self._items, self._merges = home.events, home.items, home.merges
        self._trained = model.scorer.live_signals
        trends = model.scorer.signal(Trends)
        self._trained_until = float(trends.settled_at[0]) if trends else 0.0
        self._model, self.revision = home.items.update(model, 0)  # of the catalogue
        self._kinds = kinds_of(model.card.dataset)
        self._position = Position()  # of the events that are counted
        self._next_replay = -math.inf
        self._unknown: set[str] = set()  # items of events that could not be counted
        self._miscounted = True  # the first step is a replay

    def follow_items(self) -> Recommender:
        """The model with the changes to its catalogue by now."""
        known = len(self._model.catalogue)
        self._model, self.revision = self._items.update(self._model, self.revision)
        added = self._model.catalogue.ids.take(np.arange(known, len(self._model.catalogue)))
        self._miscounted |= not self._unknown.isdisjoint(added)
        return self._model

    def catch_up(self) -> Recommender:
        """The model with the events stored by now.

        Counts cannot be mended, so they start over after a deletion, a restored backup, or an item that
        came after its events.
        """
        if not self._trained:
            return self._model
        dataset = self._model.card.dataset.name
        started = time.monotonic()
        counted, latest = self._position, self._events.position()
        if latest != counted:
            self._miscounted |= latest.deletion != counted.deletion or not self._events.still_holds(counted)
            self._miscounted |= latest.merge < counted.merge
        if latest.event.id - counted.event.id > REPLAYED or (
            self._miscounted and started > self._next_replay
        ):
            since, until = self._trained_until, time.time() + CLOCK_SKEW
            rows = self._events.between_times(dataset, since, until, latest.event.id, REPLAYED, self._kinds)
            self._unknown = set()
            self._miscounted = False
            self._model = self._with(self._model.with_signals(self._trained), rows)
            self._next_replay = started + (time.monotonic() - started) / REPLAY_SHARE
        else:
            if latest.event.id > counted.event.id:
                rows = self._events.between_ids(dataset, counted.event.id, latest.event.id)
                self._model = self._with(self._model, rows)
            if latest.merge > counted.merge:
                merges = self._merges.between_ids(dataset, counted.merge.id, latest.merge.id)
                self._model = _with_merges(self._model, merges)
        self._position = latest
        return self._model

    def _with(self, model: Recommender, rows: list[Any]) -> Recommender:
        if not rows:
            return model
        user_ids, *content = zip(*rows, strict=True)
        stored = KnownUsers(model, None).stored(StoredColumns(*content))
        if len(self._unknown) < REPLAYED:
            self._unknown.update(stored.unknown_items)
        return model.with_stream(_numbers(user_ids), stored.events)


def _with_merges(model: Recommender, merges: list[Link]) -> Recommender:
    if not merges:
        return model
    visitors, customers = map(_numbers, zip(*merges, strict=True))
    return model.with_signals([each.with_merges(visitors, customers) for each in model.scorer.live_signals])


def _numbers(user_ids: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(hash, user_ids), np.int64)


def live_model(home: Home, name: str | None = None, version: int | None = None) -> Recommender:
    """A model as the server has it: with the changes to its catalogue, and the trends of the posted events.

    Args:
        home: Where it is.
        name: By default, the default model.
        version: By default, the live one.

    Example:
        live_model(Home(".recsys")).recommend({"1": 5})
    """
    return Follower(home, home.models.load(home.models.get(name, version))).catch_up()
