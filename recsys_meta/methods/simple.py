"""The simple methods that a backtest sets beside a model. Each breaks ties by what is trending."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys_meta.data.arrays import BLANK, Items, Taste
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.data.sparse import most_frequent
from recsys_meta.data.stream import Stream
from recsys_meta.inference.model.runtime import Steps
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.base import Signal
from recsys_meta.inference.signals.content import Content
from recsys_meta.inference.signals.links import CHANNELS, ITSELF, NEW_ALIKE
from recsys_meta.inference.signals.terms import Terms
from recsys_meta.inference.signals.trends import SPANS, Trends
from recsys_meta.methods.ease import item_weights
from recsys_meta.methods.starter import Starter
from recsys_meta.metrics.backtest import GROUPS, STARTER, TRENDING, Baseline

RECENT_EASE = "recent ease"
OWN = "own most frequent"
LOOKED_AT = "recently viewed"
WORDS = "similar words"
# The backtest's groups that each is made for.
SERVES = {
    TRENDING: tuple(GROUPS),
    RECENT_EASE: ("visitor", "returning", "again", "live"),
    OWN: ("again",),
    LOOKED_AT: ("visitor", "returning", "again", "live"),
    WORDS: ("new_items",),
    STARTER: ("live",),
}
HEAD = 3_000  # items that have weights in EASE
DISLIKE = 0.5  # what a rating counts for, if it is not a like
# Boosts this large put what a user's events point to ahead of what merely trends.
LINK_GAIN = 100  # of an event's links, to itself or to items with like words
TOP_BOOST = 20  # of the item that EASE scores highest


@dataclass(frozen=True)
class SimpleSteps:
    """Ranks by the trends, plus boosts from the user's events.

    An event boosts the items that EASE's `weights` lead to, or those with like words in `content`, or else
    its own item.
    """

    trends: Trends
    liked_from: float
    trend_power: float = 1.0  # the weight of the trends in a score
    memory: float = 0.0  # each event counts this much of the next one; at 0, events are not read
    head: np.ndarray | None = None  # the ascending catalogue rows that have EASE weights
    weights: np.ndarray | None = None  # [head + 1, head]
    content: Content | None = None

    weighs_looks = True  # a look counts like any other event, with no fixed boost on top

    def signals(self) -> list[Signal]:
        return [self.trends, self.content] if self.content else [self.trends]

    def encode_items(self, rows: np.ndarray, *_: np.ndarray) -> Items:
        return Items(np.zeros((len(rows), 1), np.float32), np.zeros((len(rows), 1), np.float32))

    def adapt(self, support: History, vectors: np.ndarray, rehearsed: bool) -> Taste:
        users = len(support.items)
        # No weight on the key, equal ones on the trend's spans, and none on a surge.
        of_spans = np.full(SPANS, self.trend_power / SPANS)
        query = np.tile(np.r_[0, of_spans, 0].astype(np.float32), (users, 1))
        if not self.memory:
            return Taste(query, query)

        later_events = support.mask.sum(1, keepdims=True) - support.mask.cumsum(1)
        worth = np.where(support.ratings >= self.liked_from, 1, DISLIKE * (support.ratings != 0))
        counts = (support.mask * worth * self.memory**later_events).astype(np.float32)
        if self.head is None or self.weights is None:
            gains = np.zeros(CHANNELS, np.float32)
            gains[NEW_ALIKE if self.content else ITSELF] = LINK_GAIN
            return Taste(query, query, event_weights=counts[..., None] * gains)

        places = self.head.searchsorted(support.items)
        outside_the_head = np.r_[self.head, BLANK][places] != support.items
        places[outside_the_head] = BLANK
        taken = np.zeros((users, len(self.weights)), np.float32)
        np.add.at(taken, (np.arange(users)[:, None], places), counts)
        scores = (taken @ self.weights).clip(min=0)
        boosts = TOP_BOOST * scores / (scores.max(1, keepdims=True) + 1e-9)
        return Taste(query, query, np.broadcast_to(self.head, boosts.shape), boosts)

    def score(self, state: np.ndarray, vectors: np.ndarray) -> Any:
        raise NotImplementedError("these methods only rank")


def simple_methods(dataset: Dataset, content: Content | None = None) -> dict[str, Baseline]:
    """By name, from the training period. None without times. `content` saves building it again."""
    return _fit(TrainingData.of(dataset), content) if dataset.manifest.cuts else {}


def _fit(data: TrainingData, content: Content | None) -> dict[str, Baseline]:
    trends = Trends.count(Stream.of(data.log), data.item_count)
    trending = SimpleSteps(trends, data.scale.liked_from if data.scale else 1)
    steps: dict[str, Steps] = {TRENDING: trending, STARTER: Starter.fit(Starter.Config(), data)}
    steps[OWN] = replace(trending, trend_power=0.1, memory=0.995)
    if data.log.looked.any():  # of the user's own items, a list without repeats holds only those
        steps[LOOKED_AT] = replace(trending, trend_power=0.1, memory=0.9)
    if data.liked.any():
        head = most_frequent(data.items[data.liked], HEAD)
        weights = item_weights(data, head, penalty=0.5)
        steps[RECENT_EASE] = replace(trending, trend_power=0.15, memory=0.8, head=head, weights=weights)
    if content is None:
        terms, matrix = Terms.of(data)
        rows, term_count = matrix.shape
        ridge = np.zeros((term_count, 1), np.float32)  # no statistics are guessed from the words
        counts = np.bincount(data.items, minlength=rows)
        content = Content.build(terms, matrix, ridge, counts)
    if content.matrix.nnz:
        steps[WORDS] = replace(trending, trend_power=0.001, memory=0.95, content=content)
    return {name: Baseline(Scorer.build(steps[name], data), SERVES[name]) for name in SERVES if name in steps}
