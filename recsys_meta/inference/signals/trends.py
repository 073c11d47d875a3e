"""What is popular now: each item's count of recent users, over several spans, kept up from posted events.

Counts fade with the events that follow, not with the clock, so a quiet spell or an old model forgets nothing.
"""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import History
from recsys_meta.data.patched import LARGE, MOST_PATCHED
from recsys_meta.data.stream import Stream, renamed
from recsys_meta.inference.signals.base import ItemChange, Signal

SPANS = 5  # each is the number of events after which its counts have fallen to 1/e
SHORTEST_SPAN = 20
SURGE_SPAN = 100  # the second. The others grow by one factor from there to the longest
RECENT_SPANS = slice(1, 3)  # the two after the shortest, which is too short to tell much
LONGEST_SHARE = 1 / 8  # the longest span is this share of all events in training
FEATURES = SPANS + 1  # the logarithm of each count, and the surge
FAINT_COUNT = 0.3  # a count well below this is as good as none
# A surge is a count in its span of this many users above so many times the usual count.
SURGE_USERS = 18.0
SURGE_TIMES = 3
MOST_USUAL = 4.0  # or a large surge would raise the usual count so far as to hide itself
SURGE_GAIN = 1_400  # a surge that has all of the long span counts like this many settled users
CONFIRMING_EVENTS = 10  # the trends are as fresh as the event that this many follow
REMEMBERED = 100_000  # posted events whose users are kept, so that none counts twice for an item
FORGOTTEN_AFTER = 20  # spans, by when an event has faded to nothing
CLOCK_SKEW = 300  # seconds by which an event may lie in the future


@dataclass(frozen=True)
class Trends(Signal):
    spans: np.ndarray  # [SPANS], in events
    settled: np.ndarray  # float32 [items + 1, SPANS]: the counts before the `posted` events
    settled_at: np.ndarray  # [1]: the time of the newest event in those
    centre: np.ndarray  # [FEATURES]: the average item's, in training
    posted: Stream = field(default_factory=Stream)

    name = "trends"
    follows_events = True

    @classmethod
    def count(cls, stream: Stream, item_count: int, spans: np.ndarray | None = None) -> Self:
        weights = stream.weights()
        if spans is None:
            longest = max(weights.sum() * LONGEST_SHARE, 8 * SURGE_SPAN)
            spans = np.r_[SHORTEST_SPAN, np.geomspace(SURGE_SPAN, longest, SPANS - 1)]
        counts = advanced(np.zeros((item_count + 1, SPANS), np.float32), spans, stream.items, weights)
        # A time in the future would keep every posted event out until then.
        past = stream.times[stream.times <= time.time()]
        newest = past[-1:] if len(past) else np.zeros(1)
        features = trend_features(counts[:BLANK], counts[:BLANK], spans)
        centre = (features.sum(0, float) / max(item_count, 1)).astype(np.float32)
        return cls(spans, counts, newest, centre)

    def with_events(self, events: Stream) -> Self:
        """Events in any order. Those from before the settled counts, or from the future, change nothing."""
        posted = self.posted.joined(timely(events, self.settled_at[0]))
        if len(posted.times) <= REMEMBERED:
            return replace(self, posted=posted)

        # Too many to remember: drop those that count for nothing, and settle the older ones.
        weights = posted.weights()
        posted, weights = posted.select(weights > 0), weights[weights > 0]
        older = len(weights) - REMEMBERED // 2
        if older <= 0:
            return replace(self, posted=posted)
        return replace(
            self,
            settled=advanced(self.settled, self.spans, posted.items[:older], weights[:older]),
            settled_at=posted.times[older - 1 : older],
            posted=posted.select(slice(older, None)),
        )

    def with_merges(self, visitors: np.ndarray, customers: np.ndarray) -> Self:
        users = renamed(self.posted.users, visitors, customers)
        if np.array_equal(users, self.posted.users):
            return self
        return replace(self, posted=self.posted._replace(users=users))

    def with_items(self, change: ItemChange) -> Self:
        """A large catalogue gets room for items still to come, so that each of them costs no copy."""
        missing = change.item_count + 1 - len(self.settled)
        if missing <= 0:
            return self
        room = max(MOST_PATCHED, min(10 * len(change.rows), change.item_count // 8))
        spare = room if change.item_count >= LARGE else 0
        return replace(self, settled=np.pad(self.settled, [(0, missing + spare), (0, 0)]))

    def prepare(self, support: History) -> History:
        """With its times counted from the newest event in the trends."""
        return support._replace(times=support.times - self.as_of, now=support.now - self.as_of)

    def tables(self) -> dict[str, np.ndarray]:
        return {
            "spans": self.spans,
            "settled": self.counts,
            "settled_at": np.array([self.as_of]),
            "centre": self.centre,
        }

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.posted.weights()

    @cached_property
    def counts(self) -> np.ndarray:
        """[items + 1, SPANS]"""
        return advanced(self.settled, self.spans, self.posted.items, self._weights)

    @cached_property
    def as_of(self) -> float:
        """The time of the newest event that others confirm, so that one wrong clock cannot move it."""
        weight_from_here_on = self._weights[::-1].cumsum()[::-1]
        confirmed = self.posted.times[weight_from_here_on >= CONFIRMING_EVENTS]
        return float(confirmed[-1] if len(confirmed) else self.settled_at[0])

    @cached_property
    def features(self) -> np.ndarray:
        """[items + 1, FEATURES], measured from the average item."""
        return np.asfortranarray(trend_features(self.counts, self.settled, self.spans) - self.centre)

    @cached_property
    def recent_counts(self) -> np.ndarray:
        """[items + 1]: summed over the `RECENT_SPANS`."""
        return self.counts[:, RECENT_SPANS].sum(1)

    @cached_property
    def momentum(self) -> np.ndarray:
        """[items + 1]: the logarithm of an item's recent count times the root of its rise above usual."""
        in_longest_span = self.counts[:, -1]
        usual = in_longest_span * np.float32(self.spans[RECENT_SPANS].sum() / self.spans[-1])
        rise = (self.recent_counts + 1) / (usual + 1)
        return np.log(self.recent_counts + usual / 10 + 1e-6) + np.log(rise) / 2


def timely(events: Stream, since: float) -> Stream:
    """Those after this time, and not from the future."""
    return events.select((events.times > since) & (events.times < time.time() + CLOCK_SKEW))


def trend_features(counts: np.ndarray, settled: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """counts [..., items, SPANS] -> [..., items, FEATURES]: their logarithms, and the lift of any surge.

    The lift grows with the surge's share of the shop's recent traffic, and falls with the item's `settled`
    count. So the same crowd makes less of a difference in a larger shop, and to a best seller.
    """
    in_surge_span, in_long_span, in_longest_span = counts[..., 1:2], counts[..., -2:-1], counts[..., -1:]
    usual = (in_longest_span * np.float32(spans[1] / spans[-1])).clip(max=MOST_USUAL)
    excess = (in_surge_span - SURGE_USERS - SURGE_TIMES * usual).clip(min=0)
    certainty = (excess / (in_surge_span + FAINT_COUNT)) ** 2  # from 0 to 1, and slow to leave 0
    share = in_long_span / np.float32(spans[-2])
    surge = np.log1p(SURGE_GAIN * certainty * share / (settled[:, -1:] + FAINT_COUNT))
    return np.concatenate([np.log1p(counts / FAINT_COUNT), surge], -1)


def advanced(counts: np.ndarray, spans: np.ndarray, items: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The counts after these events."""
    ages = weights.sum() - weights.cumsum()  # in events that came later
    faded = counts * np.exp(-weights.sum() / spans).astype(np.float32)
    for column, span in zip(faded.T, spans, strict=True):
        recent = slice(np.count_nonzero(ages > FORGOTTEN_AFTER * span), None)
        np.add.at(column, items[recent], (weights[recent] * np.exp(-ages[recent] / span)).astype(np.float32))
    return faded
