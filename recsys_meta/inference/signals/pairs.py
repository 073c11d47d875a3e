"""Counts the pairs of items that one user took near each other, in bounded memory."""

from typing import NamedTuple, Self

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.stream import LONG_VISIT, VISIT_GAP, Stream, renamed

REACH = 30  # an item pairs with this many of the user's items on either side
BACKWARD = 0.5  # what a pair is worth from the later item to the earlier
NEXT = 1.5  # and from an item to the very next
MOST_TARGETS = 128  # of one item
FEW_USERS = 3.0  # added to an item's total, so that one with hardly any users has no strong pairs by chance

# The columns of `Pairs.counts`.
STRENGTH = 0  # it fades, and a long visit adds less to it
USERS = 1
VISITS = 2  # the users who took both items in one visit


class Firsts(NamedTuple):
    """Each user's first event of each item, by user and then as they came. Each is [events]."""

    users: np.ndarray = np.empty(0, np.int64)
    items: np.ndarray = np.empty(0, np.int32)
    times: np.ndarray = np.empty(0)

    def followed_by(self, events: Stream, item_count: int) -> "Runs":
        """The events must be in the order of time."""
        events = events.select(np.argsort(events.users, kind="stable"))
        starts, stops = (self.users.searchsorted(events.users, side) for side in ("left", "right"))
        new = events.users.astype(np.int64), events.items.astype(np.int32), events.times.astype(float)
        return Runs(*_runs(self.items, self.times, starts, stops, *new, item_count))

    def with_runs(self, runs: "Runs") -> Self:
        new = [column[runs.is_new] for column in runs[:3]]
        places = self.users.searchsorted(new[0], "right")
        return type(self)(*(np.insert(old, places, own) for old, own in zip(self, new, strict=True)))

    def merged(self, visitors: np.ndarray, customers: np.ndarray) -> Self:
        """Each visitor's events go to the customer in the same place, but for items that both had."""
        if not np.isin(self.users, visitors).any():
            return self
        users = renamed(self.users, visitors, customers)
        are_theirs = np.isin(users, customers)
        theirs = Stream(users, self.items, self.times, are_theirs).select(are_theirs)
        runs = Firsts().followed_by(Stream().joined(theirs), theirs.items.max() + 1)
        return type(self)(*(column[~are_theirs] for column in self)).with_runs(runs)

    def latest(self, count: int) -> Self:
        if len(self.times) <= count:
            return self
        is_kept = self.times > np.partition(self.times, -count - 1)[-count - 1]
        return type(self)(*(column[is_kept] for column in self))


class Runs(NamedTuple):
    """By user: the new firsts, after as many earlier ones as they can pair with. Each is [events]."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    is_new: np.ndarray
    visits: np.ndarray  # a number for each
    weights: np.ndarray  # as in the trends, a visit of any length weighs less than `LONG_VISIT`


class Pairs(NamedTuple):
    """A sparse matrix, by the item that a pair leads from. Items beyond its size have no pairs."""

    offsets: np.ndarray = np.zeros(1, np.int64)  # [items + 1]
    targets: np.ndarray = np.empty(0, np.int32)  # [pairs]
    counts: np.ndarray = np.empty((0, 3), np.float32)  # [pairs, 3]
    totals: np.ndarray = np.empty(0, np.float32)  # [items]: the weights of each one's events

    def with_runs(self, runs: Runs, item_count: int) -> Self:
        totals = np.pad(self.totals, (0, item_count - len(self.totals)))
        np.add.at(totals, runs.items[runs.is_new], runs.weights[runs.is_new])
        offsets = np.pad(self.offsets, (0, item_count - len(self.totals)), "edge")
        by_item = np.argsort(runs.items, kind="stable")
        own = runs.users, runs.items, runs.is_new, runs.visits, runs.weights
        return type(self)(*_added(offsets, self.targets, self.counts, totals, by_item, *own), totals)

    def faded(self, factor: float) -> Self:
        factors = np.ones(3, np.float32)
        factors[STRENGTH] = factor
        return self._replace(counts=self.counts * factors, totals=self.totals * np.float32(factor))

    def strongest(self, count: int) -> Self:
        if len(self.targets) <= count:
            return self
        strengths = self.counts[:, STRENGTH]
        return self.select(strengths > np.partition(strengths, -count - 1)[-count - 1])

    def select(self, is_kept: np.ndarray) -> Self:
        offsets = np.r_[0, is_kept.cumsum()][self.offsets]
        return self._replace(offsets=offsets, targets=self.targets[is_kept], counts=self.counts[is_kept])


@compiled
def _runs(
    old_items: np.ndarray,
    old_times: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    item_count: int,
) -> tuple[np.ndarray, ...]:
    """The parts of `Runs`. The user of new event e has the old ones from starts[e] to stops[e]."""
    most = (REACH + 1) * len(users)
    run_users, run_items, run_times = np.empty(most, np.int64), np.empty(most, np.int32), np.empty(most)
    is_new, visits = np.empty(most, np.bool_), np.empty(most, np.int64)
    lengths = np.zeros(len(old_items) + len(users), np.int32)  # by visit
    owners = np.zeros(item_count, np.int32)  # by item: the number of the latest user who had it
    size, owner, visit, last_time = 0, 0, -1, 0.0
    for event in range(len(users)):
        is_first = event == 0 or users[event] != users[event - 1]
        if is_first:
            owner += 1
            visit += 1
            last_time = old_times[starts[event]] if starts[event] < stops[event] else times[event]
        # Before a user's first new event come their old ones.
        for old in range(starts[event] if is_first else stops[event], stops[event] + 1):
            is_old = old < stops[event]
            item, time = (old_items[old], old_times[old]) if is_old else (items[event], times[event])
            if not is_old and owners[item] == owner:
                continue
            owners[item] = owner
            if abs(time - last_time) > VISIT_GAP:
                visit += 1
            lengths[visit] += 1
            last_time = time
            if old >= stops[event] - REACH:
                run_users[size], run_items[size], run_times[size] = users[event], item, time
                is_new[size], visits[size] = not is_old, visit
                size += 1
    weights = np.empty(size, np.float32)
    for at in range(size):
        weights[at] = 1 / (1 + (lengths[visits[at]] - 1) / LONG_VISIT)
    return run_users[:size], run_items[:size], run_times[:size], is_new[:size], visits[:size], weights


@compiled
def _added(
    old_offsets: np.ndarray,
    old_targets: np.ndarray,
    old_counts: np.ndarray,
    totals: np.ndarray,
    by_item: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    is_new: np.ndarray,
    visits: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrix with each pair of the runs that has a new event. `by_item` sorts the runs' events."""
    most = len(old_targets) + min(2 * REACH * is_new.sum(), MOST_TARGETS * len(totals)) + len(totals)
    offsets, targets = np.zeros(len(old_offsets), np.int64), np.empty(most, np.int32)
    counts = np.empty((most, 3), np.float32)
    places = np.zeros(len(totals), np.int32)  # of the targets of the row in hand; others are stale
    size = taken = 0
    for source in range(len(totals)):
        start = size
        for old in range(old_offsets[source], old_offsets[source + 1]):
            targets[size] = old_targets[old]
            for column in range(3):
                counts[size, column] = old_counts[old, column]
            size += 1
        if taken < len(by_item) and items[by_item[taken]] == source:
            for place in range(start, size):
                places[targets[place]] = place
        while taken < len(by_item) and items[by_item[taken]] == source:
            event = by_item[taken]
            taken += 1
            for other in range(max(event - REACH, 0), min(event + REACH + 1, len(users))):
                if other == event or users[other] != users[event] or not is_new[max(event, other)]:
                    continue
                target = items[other]
                place = places[target]
                if not start <= place < size or targets[place] != target:
                    place = places[target] = size
                    targets[place] = target
                    counts[place, STRENGTH] = counts[place, USERS] = counts[place, VISITS] = 0
                    size += 1
                worth = BACKWARD if other < event else NEXT if other == event + 1 else 1.0
                counts[place, STRENGTH] += worth * weights[other]
                counts[place, USERS] += 1
                counts[place, VISITS] += visits[other] == visits[event]
        if size - start > MOST_TARGETS:
            _keep_closest(targets[start:size], counts[start:size], totals)
            size = start + MOST_TARGETS
        offsets[source + 1] = size
    return offsets, targets[:size], counts[:size]


@compiled
def _keep_closest(targets: np.ndarray, counts: np.ndarray, totals: np.ndarray) -> None:
    """Moves the `MOST_TARGETS` closest of one item's pairs to the front, by Hoare's selection."""
    closeness = np.empty(len(targets), np.float32)
    for place in range(len(targets)):
        closeness[place] = counts[place, STRENGTH] / np.sqrt(totals[targets[place]] + FEW_USERS)
        if counts[place, USERS] < 2:  # it must not push out a pair that counts already
            closeness[place] *= 0.25
    first, last = 0, len(targets) - 1
    while first < last:
        pivot, low, high = closeness[(first + last) // 2], first, last
        while low <= high:
            while closeness[low] > pivot:
                low += 1
            while closeness[high] < pivot:
                high -= 1
            if low <= high:
                closeness[low], closeness[high] = closeness[high], closeness[low]
                targets[low], targets[high] = targets[high], targets[low]
                for column in range(3):
                    counts[low, column], counts[high, column] = counts[high, column], counts[low, column]
                low, high = low + 1, high - 1
        if high < MOST_TARGETS:
            first = low
        if low > MOST_TARGETS:
            last = high
