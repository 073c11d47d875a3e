"""The steps of the starter, in NumPy. All that it knows of items is in its signals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.history import History
from recsys_meta.inference.model.classic import ClassicSteps
from recsys_meta.inference.signals.base import Signal
from recsys_meta.inference.signals.links import CHANNELS, ITSELF

FILE = "starter.safetensors"
HABIT_MEMORY = 0.99  # for repeats, each event counts this much of the next one
HABIT_BOOST = 10.0  # of an event to its own item


@dataclass(frozen=True)
class StarterSteps:
    """Ranks by the forecast, which the other signals lift, and rates as `bias` does."""

    ratings: ClassicSteps
    liked_from: np.ndarray  # [1]
    counted: Sequence[Signal] = ()  # until a scorer is built, which then holds them

    def signals(self) -> Sequence[Signal]:
        return self.counted

    def encode_items(self, rows: np.ndarray, fields: np.ndarray, *_: np.ndarray) -> Items:
        return Items(self.ratings.encode_items(rows, fields).vectors, np.zeros((len(rows), 0), np.float32))

    def adapt(self, support: History, vectors: np.ndarray, rehearsed: bool) -> Taste:
        later = support.mask.sum(1, keepdims=True) - support.mask.cumsum(1)
        recency = np.where(np.isnan(support.times), 1, HABIT_MEMORY**later)
        event_weights = np.zeros((*later.shape, CHANNELS), np.float32)
        event_weights[..., ITSELF] = (
            HABIT_BOOST * recency * support.mask * (support.ratings >= self.liked_from)
        )
        state = self.ratings.adapt(support, vectors, rehearsed).state
        return Taste(state, np.ones((len(state), 1), np.float32), event_weights=event_weights)

    def score(self, state: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self.ratings.score(state, vectors)

    @property
    def files(self) -> dict[str, bytes]:
        return self.ratings.files | {FILE: safetensors.numpy.save({"liked_from": self.liked_from})}
