"""Keeps a model's trends up with the stored events."""

import time
from typing import Any

import numpy as np

from recsys_meta.inference.known_users import ITEM, TIME, VALUE, KnownUsers
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.trends import CLOCK_SKEW
from recsys_store.home import Home

REPLAYED = 300_000  # the latest events, when starting over; far older ones have faded
REPLAY_SHARE = 0.05  # of the time, at most, goes to starting over after deletions


class Follower:
    def __init__(self, home: Home, model: Recommender) -> None:
        self._events, self._start, self._model = home.events, model, model
        self._reader = KnownUsers(model, None)
        self._event, self._deletion, self._next_replay = -REPLAYED - 1, 0, 0.0

    def catch_up(self) -> Recommender:
        """The model with the events stored by now. Counts cannot be undone, so a deletion replays them."""
        if (trends := self._start.scorer.trends) is None:
            return self._start
        dataset, (event, deletion) = self._start.card.dataset.name, self._events.latest_ids()
        started = time.monotonic()
        if event - self._event > REPLAYED or (deletion != self._deletion and started > self._next_replay):
            span = float(trends.settled_at[0]), time.time() + CLOCK_SKEW
            self._model = self._with(self._start, self._events.between_times(dataset, *span, event, REPLAYED))
            self._event, self._deletion = event, deletion
            self._next_replay = started + (time.monotonic() - started) / REPLAY_SHARE
        elif event > self._event:
            self._model = self._with(self._model, self._events.between_ids(dataset, self._event, event))
            self._event = event
        return self._model

    def _with(self, model: Recommender, rows: list[Any]) -> Recommender:
        if not rows:
            return model
        user_ids, *content = zip(*rows, strict=True)
        events, users = self._reader.stored(content).events, np.fromiter(map(hash, user_ids), np.int64)
        items, ratings = events[:, ITEM].astype(np.int64), events[:, VALUE].astype(np.float32)
        return model.with_stream(users, items, ratings, events[:, TIME])


def live_model(home: Home, name: str | None = None, version: int | None = None) -> Recommender:
    """A model as the server has it: with the changes to its catalogue, and the trends of the posted events.

    Args:
        home: Where it is.
        name: By default, the default model.
        version: By default, the live one.

    Example:
        live_model(Home(".recsys")).recommend({"1": 5})
    """
    return Follower(home, home.items.apply(home.models.load(home.models.get(name, version)))).catch_up()
