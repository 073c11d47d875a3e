"""Links that are learned from posted events: what those who took an item also took, just before or after.

A link needs two users. As in the trends, each counts once for an item, and less in a long visit.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.stream import Stream, renamed
from recsys_meta.inference.signals.base import Signal
from recsys_meta.inference.signals.content import FEW_EVENTS
from recsys_meta.inference.signals.pairs import FEW_USERS, STRENGTH, USERS, VISITS, Firsts, Pairs
from recsys_meta.inference.signals.trends import timely

FEWEST_USERS = 2
PAIR_POWER = 1.3  # above 1, since a pair of few users is often an accident
FAINT_SOURCE, FAINT_TARGET = 0.5, 0.1  # added to the users of a link's ends, who may have faded to none
FIRST_EVENTS = 100  # added to the total of all events, so that the first few do not each have a large share

MOST_PAIRS = 1_000_000
REMEMBERED = 1_000_000  # settled events, which later ones of the same user pair with, and do not repeat
MOST_POSTED = 10_000  # events that are counted anew at each change
SETTLED_AT_ONCE = 8_000
COUNTED = 400_000  # the latest events of a dataset
# Links fade to 1/e after this many events, or so many for each item in demand if that is more.
SHORTEST_SPAN, SPAN_PER_ITEM = 20_000, 10


class Discount(NamedTuple):
    """How a pair's count becomes the strength of a link."""

    source_power: float  # a link says less, the more users its source has
    share_power: float  # and the larger its target's share of all events is
    unit: float  # what is left is measured in this


@dataclass(frozen=True)
class LiveLinks(Signal):
    since: float  # no event up to this time is counted
    settled: Pairs = field(default_factory=Pairs)  # of the events before the `posted` ones
    remembered: Firsts = field(default_factory=Firsts)  # the latest of those
    posted: Stream = field(default_factory=Stream)

    name = "live_links"
    follows_events = True

    @classmethod
    def count(cls, stream: Stream, since: float) -> Self:
        """Of a dataset's events up to `since`. It is as it will be stored, with nothing of any user."""
        counted = cls(since)._with_posted(stream.select(slice(-COUNTED, None)))
        return replace(cls.of_tables(**counted.tables()), since=since)

    def with_events(self, events: Stream) -> Self:
        """Events in any order. Those from before `since`, or from the future, change nothing."""
        events = timely(events, self.since)
        return self._with_posted(self.posted.joined(events)) if len(events.times) else self

    def _with_posted(self, posted: Stream) -> Self:
        """It settles equal parts, so the links do not depend on how many events came at a time."""
        settled, remembered = self.settled, self.remembered
        item_count = max(len(settled.totals), posted.items.max(initial=0) + 1)
        while len(posted.times) > MOST_POSTED:
            runs = remembered.followed_by(posted.select(slice(SETTLED_AT_ONCE)), item_count)
            span = max(SHORTEST_SPAN, SPAN_PER_ITEM * np.count_nonzero(settled.totals > 0.5))
            fading = math.exp(-runs.weights[runs.is_new].sum() / span)
            settled = settled.faded(fading).with_runs(runs, item_count).strongest(MOST_PAIRS)
            remembered = remembered.with_runs(runs).latest(REMEMBERED)
            posted = posted.select(slice(SETTLED_AT_ONCE, None))
        return replace(self, settled=settled, remembered=remembered, posted=posted)

    def with_merges(self, visitors: np.ndarray, customers: np.ndarray) -> Self:
        posted = self.posted._replace(users=renamed(self.posted.users, visitors, customers))
        return replace(self, posted=posted, remembered=self.remembered.merged(visitors, customers))

    @cached_property
    def pairs(self) -> Pairs:
        if not len(self.posted.times):
            return self.settled
        item_count = max(len(self.settled.totals), self.posted.items.max() + 1)
        return self.settled.with_runs(self.remembered.followed_by(self.posted, item_count), item_count)

    def matrix(self, usual: np.ndarray, discount: Discount) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The links' offsets, targets and strengths. usual [items]: each one's users, over a long span."""
        return _links(*self.pairs, np.ascontiguousarray(usual), *discount)

    def novelty(self, counts: np.ndarray) -> float:
        """The share of its events whose items have few of these `counts`. One user adds nothing."""
        totals = self.pairs.totals
        shared = np.flatnonzero(totals > 1)
        return float(totals[shared[counts[shared] < FEW_EVENTS]].sum() / (totals.sum() + FIRST_EVENTS))

    def companions(self, row: int, column: int = VISITS) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and damped cosines with this item: of the same visits, or with `USERS` of the same users."""
        offsets, targets, counts, totals = self.pairs
        if row >= len(totals):
            return targets[:0], totals[:0]
        places = np.arange(*offsets[row : row + 2])
        places = places[counts[places, column] >= FEWEST_USERS]
        targets, counts = targets[places], counts[places]
        strengths = counts[:, STRENGTH] * counts[:, column] / counts[:, USERS]
        cosines = strengths / np.sqrt((totals[row] + FEW_USERS) * (totals[targets] + FEW_USERS))
        return targets, cosines.clip(max=1)

    def tables(self) -> dict[str, np.ndarray]:
        """A pair of one user is left out, or that user could be its second too."""
        shared = self.pairs.select(self.pairs.counts[:, USERS] >= FEWEST_USERS)
        since = self.posted.times.max(initial=self.since)
        return shared._asdict() | {"since": np.array([since])}

    @classmethod
    def of_tables(cls, **tables: np.ndarray) -> Self:
        return cls(tables.pop("since").item(), Pairs(**tables))


@compiled
def _links(
    offsets: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    usual: np.ndarray,
    source_power: float,
    share_power: float,
    unit: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the pairs that enough users have."""
    own_offsets, own_targets = np.zeros(len(offsets), np.int64), np.empty(len(targets), np.int32)
    strengths, size = np.empty(len(targets), np.float32), 0
    rarities = np.zeros(len(totals), np.float32)  # each is worked out when first needed
    all_events = usual.sum() + FIRST_EVENTS
    for source in range(len(totals)):
        first = size
        for pair in range(offsets[source], offsets[source + 1]):
            target = targets[pair]
            if counts[pair, USERS] >= FEWEST_USERS:
                if not rarities[target]:
                    rarities[target] = (all_events / (usual[target] + FAINT_TARGET)) ** share_power
                own_targets[size] = target
                strengths[size] = counts[pair, STRENGTH] ** np.float32(PAIR_POWER) * rarities[target]
                size += 1
        if size > first:
            strengths[first:size] /= unit * (totals[source] + FAINT_SOURCE) ** source_power
        own_offsets[source + 1] = size
    return own_offsets, own_targets[:size], strengths[:size]
