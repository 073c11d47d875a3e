"""What is popular now: each item's count of recent users, over several spans, kept up from posted events.

Counts fade with the events that follow, not with the clock, so a quiet spell or an old model forgets nothing.
"""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import History

SPANS = 5  # each is the number of events after which its counts have fallen to 1/e
SHORTEST, SURGING = 20, 100  # the first two; a surge is seen in the second. The others follow the data's size
FEATURES = SPANS + 1  # and the surge
VISIT_GAP = 3_600  # seconds of silence that end a visit
LONG_VISIT = 20  # events: a visit of any length weighs less than this many
FAINT = 0.3  # a count well below this is as good as none
CHANCE = 18.0  # users: a surge starts this far above three times the usual count
WITNESSES = 10  # the trends are as fresh as the event that this many follow
REMEMBERED = 100_000  # posted events whose users are kept, so that none counts twice for an item
CLOCK_SKEW = 300  # seconds by which an event may lie in the future


class Stream(NamedTuple):
    """Liked events by time. Each is [events]."""

    users: np.ndarray = np.empty(0, np.int64)
    items: np.ndarray = np.empty(0, np.int64)
    times: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, events: Any, chosen: np.ndarray | bool = True) -> Self:
        """The liked ones among the chosen, from any log with `users`, `items`, `times` and `liked`."""
        rows = np.flatnonzero(events.liked & chosen)
        rows = rows[np.argsort(events.times[rows], kind="stable")]
        return cls(events.users[rows], events.items[rows], events.times[rows])

    def weights(self) -> np.ndarray:
        """Users count, not events: an item counts once for each, and less in a long visit."""
        pairs = np.unique(self.users, return_inverse=True)[1] << 32 | self.items
        first = np.sort(np.unique(pairs, return_index=True)[1])
        first = first[np.argsort(self.users[first], kind="stable")]
        visit, weights = visits(self.users[first], self.times[first]), np.zeros(len(pairs))
        weights[first] = 1 / (1 + (np.bincount(visit)[visit] - 1) / LONG_VISIT)
        return weights


@dataclass(frozen=True)
class Trends:
    spans: np.ndarray  # [SPANS], in events
    settled: np.ndarray  # float32 [items + 1, SPANS]: the counts before the `posted` events
    settled_at: np.ndarray  # [1]: the time of the newest event in those
    centre: np.ndarray  # [FEATURES]: the average item's, in training
    posted: Stream = field(default_factory=Stream)

    @classmethod
    def count(cls, stream: Stream, item_count: int, spans: np.ndarray | None = None) -> Self:
        weights = stream.weights()
        if spans is None:
            spans = np.r_[SHORTEST, np.geomspace(SURGING, max(weights.sum() / 8, 8 * SURGING), SPANS - 1)]
        counts = _advanced(np.zeros((item_count + 1, SPANS), np.float32), spans, stream.items, weights)
        newest = stream.times[-1:] if len(stream.times) else np.zeros(1)
        return cls(
            spans, counts, newest, trend_features(counts[:BLANK], spans).mean(0, float).astype(np.float32)
        )

    def with_events(self, events: Stream) -> Self:
        """Events in any order. Those from before the settled counts, or from the future, change nothing."""
        timely = (events.times > self.settled_at) & (events.times < time.time() + CLOCK_SKEW)
        joined = [np.r_[old, new[timely]] for old, new in zip(self.posted, events, strict=True)]
        order = np.argsort(joined[-1], kind="stable")
        posted = Stream(*(column[order] for column in joined))
        if len(order) <= REMEMBERED:
            return replace(self, posted=posted)
        weights = posted.weights()
        posted, weights = Stream(*(column[weights > 0] for column in posted)), weights[weights > 0]
        if not (old := max(0, len(weights) - REMEMBERED // 2)):
            return replace(self, posted=posted)
        settled = _advanced(self.settled, self.spans, posted.items[:old], weights[:old])
        kept = Stream(*(column[old:] for column in posted))
        return replace(self, settled=settled, settled_at=posted.times[old - 1 : old], posted=kept)

    def timeline(self, history: History) -> History:
        """The same, with its times counted from the newest event in the trends."""
        return history._replace(times=history.times - self.as_of, now=history.now - self.as_of)

    def tables(self) -> dict[str, np.ndarray]:
        """To be stored: they hold no user."""
        return {
            "spans": self.spans,
            "settled": self.counts,
            "settled_at": np.array([self.as_of]),
            "centre": self.centre,
        }

    def with_room(self, item_count: int) -> Self:
        added = item_count + 1 - len(self.settled)
        return replace(self, settled=np.pad(self.settled, [(0, added), (0, 0)])) if added else self

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.posted.weights()

    @cached_property
    def counts(self) -> np.ndarray:
        """[items + 1, SPANS]"""
        return _advanced(self.settled, self.spans, self.posted.items, self._weights)

    @cached_property
    def as_of(self) -> float:
        """One stray time cannot move it."""
        witnessed = self.posted.times[self._weights[::-1].cumsum()[::-1] >= WITNESSES]
        return float(np.r_[self.settled_at, witnessed][-1])

    @cached_property
    def features(self) -> np.ndarray:
        """[items + 1, FEATURES], measured from the average item."""
        return np.asfortranarray(trend_features(self.counts, self.spans) - self.centre)


def visits(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Numbers the visits of events that are ordered by user and time. Without times a user has one."""
    ends = (np.diff(users, prepend=users[:1]) != 0) | (np.diff(times, prepend=times[:1]) > VISIT_GAP)
    return ends.cumsum()


def trend_features(counts: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """counts [..., SPANS] -> [..., FEATURES]: their logarithms, and that of a surge beyond all chance."""
    usual = counts[..., -1:] * np.float32(spans[1] / spans[-1])
    deviations = (counts[..., 1:2] - CHANCE - 3 * usual).clip(min=0) / np.sqrt(2 + 2 * usual)
    return np.concatenate([np.log1p(counts / FAINT), 2 * np.log1p(deviations**2) + deviations / 3], -1)


def _advanced(counts: np.ndarray, spans: np.ndarray, items: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The counts after these events."""
    ages = weights.sum() - weights.cumsum()
    faded = counts * np.exp(-weights.sum() / spans).astype(np.float32)
    for column, span in zip(faded.T, spans, strict=True):
        recent = slice(np.count_nonzero(ages > 20 * span), None)
        np.add.at(column, items[recent], (weights[recent] * np.exp(-ages[recent] / span)).astype(np.float32))
    return faded
