"""The one reading of a history: which events a model reads, and what each item is to the user.

- Events count in the order of time. If none has a time, their order does not matter, except that of an
  item's stars the last count. A negative event is then taken as the item's latest.
- What was merely shown counts for nothing, and takes no room in the window.
- Amounts add up: whoever bought 324 and returned 7 has bought the item. A negative event without an amount,
  or one that leaves nothing, cancels the item's other events, until the user takes the item again.
- On a scale the model reads one event of each item, and stars outweigh any event without stars.
- Of a timed history, a model that reads times gets the latest `LATEST_EVENTS` that remain.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK
from recsys_meta.inference.history.events import UNFAMILIAR
from recsys_meta.roles import Role
from recsys_meta.schema import PLAIN, Scale

MOST_EVENTS = 20_000  # of one user, that any model reads
LATEST_EVENTS = 200
DAY = 86_400  # seconds by which undated events of a dataset come before the first timed one

# As plain numbers, which compiled code can read.
SHOWN, INTEREST, TAKEN, NEGATIVE = map(int, (Role.SHOWN, Role.INTEREST, Role.TAKEN, Role.NEGATIVE))
CANCELLED = 0  # the standing of an event that no longer says anything of its item
NONE = -1  # in place of an event
# An untimed history is sorted by one number: the item, then whether the event is negative, then its kind.
NEGATIVE_STEP = 2**16  # more than any kind's code
ITEM_STEP = 2 * NEGATIVE_STEP


class Selection(NamedTuple):
    """What is read of several histories."""

    places: np.ndarray  # int64 [users, width]: the events that the model reads, in order, and then NONE
    hidden: np.ndarray  # int64: the catalogue rows that each user's list hides, end to end
    offsets: np.ndarray  # int64 [users + 1]: user u's are hidden[offsets[u] : offsets[u + 1]]


class Verdicts(NamedTuple):
    """What each of one user's events comes to, given all the others. Each is [events]."""

    standings: np.ndarray  # uint8: the sum of the roles in which it stands, or CANCELLED
    speaks: np.ndarray  # bool: of its item's events, it is the one that says most
    kept: np.ndarray  # how much of its item the user has taken and not returned


class Telling(NamedTuple):
    """For each item that a user has any standing with, the event that says most. Each is [items].

    A negative one says more than a taking, that more than a look, stars more than none, and a later one more.
    """

    items: np.ndarray
    places: np.ndarray  # among the events
    standings: np.ndarray


class Columns(NamedTuple):
    """The selected events as a `History` holds them. Each is [users, width]."""

    items: np.ndarray
    ratings: np.ndarray
    mask: np.ndarray
    times: np.ndarray
    kinds: np.ndarray
    amounts: np.ndarray
    looked: np.ndarray  # 1 for an event that only shows interest


@dataclass(frozen=True)
class Reading:
    """How one model reads histories. Its methods take arrays of `events.EVENT`."""

    scale: Scale | None
    reads_events: bool  # whether it reads times, kinds, amounts and repeats, or only one rating of each item

    @cached_property
    def liked_from(self) -> np.float32:
        return np.float32(self.scale.liked_from if self.scale else 1)

    def select(
        self, events: np.ndarray, starts: np.ndarray, stops: np.ndarray, until: np.ndarray, hide: np.ndarray
    ) -> Selection:
        """For the histories events[start:stop], which may overlap. Each argument but `events` is [users].

        Events after `until` are left out. `hide` is the sum of the roles whose items a list hides.
        """
        has_scale = self.scale is not None
        parts = _select(events, starts, stops, until, hide, has_scale, self.reads_events, self.liked_from)
        return Selection(*parts)

    def columns(self, events: np.ndarray, places: np.ndarray, now: np.ndarray) -> Columns:
        """No time is later than its user's `now` [users]."""
        lowest = self.scale.low if self.scale else 0
        return Columns(*_columns(events, places, now, float(lowest), self.liked_from))

    def judge(self, events: np.ndarray, until: float = np.inf) -> Verdicts:
        order, _ = _in_order(events, until, self.liked_from)
        return Verdicts(*_judge(events, order, self.liked_from))

    def telling(self, events: np.ndarray, until: float) -> Telling:
        return Telling(*_telling(events, until, self.liked_from))

    def is_liked(self, events: np.ndarray) -> np.ndarray:
        """bool [events], of any users: whether each by itself speaks for its item."""
        return _each_is_liked(events, self.liked_from)

    def is_look(self, events: np.ndarray) -> np.ndarray:
        """bool [events], of any users: whether each only shows interest in its item."""
        return (events["role"] & INTEREST > 0) & ~events["has_stars"] & self.is_liked(events)

    def is_shared(self, events: np.ndarray) -> np.ndarray:
        """bool [events]: the liked ones that may count for everyone's lists, and not only the user's own."""
        return self.is_liked(events) & (events["has_stars"] | (events["role"] & UNFAMILIAR == 0))


@compiled
def _counts(event: np.void) -> bool:
    """Whether it is more than an impression."""
    return not event["role"] & SHOWN or event["has_stars"]


@compiled
def _is_too_late(event: np.void, until: float) -> bool:
    return event["is_timed"] and event["time"] > until


@compiled
def _is_negative(event: np.void, liked_from: np.float32) -> bool:
    if event["role"] & NEGATIVE or event["amount"] < 0:
        return True
    return not event["has_stars"] and event["rating"] < liked_from


@compiled
def _each_is_liked(events: np.ndarray, liked_from: np.float32) -> np.ndarray:
    liked = np.empty(len(events), np.bool_)
    for place in range(len(events)):
        event = events[place]
        liked[place] = (
            _counts(event) and event["rating"] >= liked_from and not _is_negative(event, liked_from)
        )
    return liked


@compiled
def _quantity(event: np.void) -> float:
    return 1.0 if np.isnan(event["amount"]) else abs(event["amount"])


@compiled
def _in_order(events: np.ndarray, until: float, liked_from: np.float32) -> tuple[np.ndarray, bool]:
    """The places of the events that count, in the order in which they do, and whether that is by time."""
    places = np.empty(len(events), np.int64)
    count, is_timeline = 0, False
    for place in range(len(events)):
        event = events[place]
        if not _is_too_late(event, until) and _counts(event):
            places[count] = place
            count += 1
            is_timeline |= event["is_timed"]

    keys = np.empty(len(events), np.float64)
    for place in places[:count]:
        event = events[place]
        if is_timeline:
            keys[place] = event["time"]
        elif _is_negative(event, liked_from):
            keys[place] = event["item"] * ITEM_STEP + NEGATIVE_STEP + event["kind"]
        else:  # stars come before any kind
            keys[place] = event["item"] * ITEM_STEP + (0 if event["has_stars"] else 1 + event["kind"])
    _sort(places[:count], keys)
    return places[:count], is_timeline


@compiled
def _sort(places: np.ndarray, keys: np.ndarray) -> None:
    """By their keys, then by place. Shell's sort: Numba takes seconds to compile NumPy's own."""
    gap = len(places)
    while gap > 1:
        gap = gap // 3 + 1
        for start in range(gap, len(places)):
            place, at = places[start], start
            while at >= gap and (keys[places[at - gap]], places[at - gap]) > (keys[place], place):
                places[at] = places[at - gap]
                at -= gap
            places[at] = place


@compiled
def _first_of_item(events: np.ndarray, order: np.ndarray) -> np.ndarray:
    """[events]: for each event in `order`, the place of the first one of its item. It uses a hash table."""
    firsts = np.empty(len(events), np.int64)
    size = 4
    while size < 2 * len(order):
        size *= 2
    table = np.empty(size, np.int64)
    table[:] = NONE
    for place in order:
        item = events[place]["item"]
        slot = (item * 2_654_435_761 >> 12) & (size - 1)  # Knuth's multiplicative hash
        while table[slot] != NONE and events[table[slot]]["item"] != item:
            slot = (slot + 1) & (size - 1)
        if table[slot] == NONE:
            table[slot] = place
        firsts[place] = table[slot]
    return firsts


@compiled
def _judge(events: np.ndarray, order: np.ndarray, liked_from: np.float32) -> tuple[np.ndarray, ...]:
    """The parts of `Verdicts`."""
    firsts = _first_of_item(events, order)
    # Each item's state is kept at the place of its first event.
    kept = np.empty(len(events), np.float64)  # the amount taken, less the amount returned
    rejection = np.empty(len(events), np.int64)  # the negative event that cancels its others
    last_stars = np.empty(len(events), np.int64)
    last_positive = np.empty(len(events), np.int64)
    kept[:] = 0
    rejection[:] = last_stars[:] = last_positive[:] = NONE
    for place in order:
        event, item = events[place], firsts[place]  # `item` is no catalogue row here, but that place
        if _is_negative(event, liked_from):
            kept[item] = 0 if np.isnan(event["amount"]) else max(kept[item] - _quantity(event), 0)
            if kept[item] == 0:
                rejection[item] = place
            continue
        last_positive[item] = place
        if event["has_stars"]:
            last_stars[item] = place
        if event["has_stars"] or event["role"] & TAKEN:
            kept[item] += _quantity(event)
            rejection[item] = NONE

    standings = np.empty(len(events), np.uint8)
    speaks = np.empty(len(events), np.bool_)
    standings[:] = CANCELLED
    speaks[:] = False
    for place in order:
        event, item = events[place], firsts[place]
        is_rejected = rejection[item] != NONE
        kept[place] = kept[item]
        if place == last_stars[item]:
            standings[place] = TAKEN if event["rating"] >= liked_from else TAKEN | NEGATIVE
        elif _is_negative(event, liked_from):
            standings[place] = NEGATIVE if is_rejected else CANCELLED
        elif not is_rejected and not event["has_stars"]:
            standings[place] = event["role"]
        if last_stars[item] != NONE:
            speaks[place] = place == last_stars[item]
        else:
            speaks[place] = place == (rejection[item] if is_rejected else last_positive[item])
    return standings, speaks, kept


@compiled
def _telling(events: np.ndarray, until: float, liked_from: np.float32) -> tuple[np.ndarray, ...]:
    """The parts of `Telling`."""
    order, _ = _in_order(events, until, liked_from)
    standings, _, _ = _judge(events, order, liked_from)
    firsts = _first_of_item(events, order)
    items, places = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    kept_standings, ranks = np.empty(len(order), np.uint8), np.empty(len(order), np.int64)
    slots = np.empty(len(events), np.int64)  # of each item in those, at the place of its first event
    slots[:] = NONE
    count = 0
    for place in order:
        standing = standings[place]
        if standing == CANCELLED:
            continue
        rank = 4 * (standing & NEGATIVE > 0) + 2 * (standing & TAKEN > 0) + events[place]["has_stars"]
        slot = slots[firsts[place]]
        if slot == NONE:
            slot = slots[firsts[place]] = count
            count += 1
        elif (rank, events[place]["time"], place) < (ranks[slot], events[places[slot]]["time"], places[slot]):
            continue
        items[slot], places[slot] = events[place]["item"], place
        kept_standings[slot], ranks[slot] = standing, rank
    return items[:count], places[:count], kept_standings[:count]


@compiled
def _read(
    events: np.ndarray, until: float, has_scale: bool, reads_events: bool, liked_from: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Of one user: the places of the events that the model reads, and every event's standing."""
    order, is_timeline = _in_order(events, until, liked_from)
    standings, speaks, _ = _judge(events, order, liked_from)
    count = 0  # of those read, which are moved to the front of `order`
    for at in range(len(order)):
        place = order[at]
        event, negative = events[place], _is_negative(events[place], liked_from)
        if has_scale:
            is_read = speaks[place]
        elif reads_events:
            is_read = negative or standings[place] != CANCELLED
        else:
            is_read = speaks[place] and not negative
        if not is_read:
            continue
        if count and not is_timeline:  # without times, equal events count once, with their largest amount
            last = events[order[count - 1]]
            is_alike = last["item"] == event["item"] and last["kind"] == event["kind"]
            if is_alike and _is_negative(last, liked_from) == negative:
                if _quantity(event) > _quantity(last):
                    order[count - 1] = place
                continue
        order[count] = place
        count += 1
    window = LATEST_EVENTS if is_timeline and reads_events else MOST_EVENTS
    return order[max(count - window, 0) : count], standings


@compiled
def _select(
    events: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    until: np.ndarray,
    hide: np.ndarray,
    has_scale: bool,
    reads_events: bool,
    liked_from: np.float32,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parts of `Selection`."""
    users, total = len(starts), 0
    for user in range(users):
        total += stops[user] - starts[user]
    read, read_offsets = np.empty(total, np.int64), np.empty(users + 1, np.int64)
    hidden, hidden_offsets = np.empty(total, np.int64), np.empty(users + 1, np.int64)
    read_offsets[0] = hidden_offsets[0] = 0
    width = 1
    for user in range(users):
        own = events[starts[user] : stops[user]]
        own_places, standings = _read(own, until[user], has_scale, reads_events, liked_from)
        for at in range(len(own_places)):
            read[read_offsets[user] + at] = starts[user] + own_places[at]
        read_offsets[user + 1] = read_offsets[user] + len(own_places)
        width = max(width, len(own_places))
        count = hidden_offsets[user]
        for place in range(len(own)):
            was_shown = not _counts(own[place]) and not _is_too_late(own[place], until[user])
            if (SHOWN if was_shown else standings[place]) & hide[user]:
                hidden[count] = own[place]["item"]
                count += 1
        hidden_offsets[user + 1] = count

    places = np.empty((users, width), np.int64)
    for user in range(users):
        for at in range(width):
            source = read_offsets[user] + at
            places[user, at] = read[source] if source < read_offsets[user + 1] else NONE
    return places, hidden[: hidden_offsets[users]], hidden_offsets


@compiled
def _columns(
    events: np.ndarray, places: np.ndarray, now: np.ndarray, lowest: float, liked_from: np.float32
) -> tuple[np.ndarray, ...]:
    """The parts of `Columns`."""
    items, kinds = np.empty(places.shape, np.int64), np.empty(places.shape, np.int64)
    ratings, amounts = np.empty(places.shape, np.float32), np.empty(places.shape, np.float32)
    mask, times = np.empty(places.shape, np.float32), np.empty(places.shape, np.float64)
    looked = np.empty(places.shape, np.float32)
    looked[:] = 0
    for user in range(len(places)):
        first_time = np.inf  # of the timed events, if there are any
        for place in places[user]:
            if place != NONE and events[place]["is_timed"]:
                first_time = min(first_time, events[place]["time"])
        for at in range(places.shape[1]):
            cell = user, at
            if places[cell] == NONE:
                items[cell] = BLANK
                kinds[cell] = PLAIN
                ratings[cell] = 0
                mask[cell] = 0
                times[cell] = amounts[cell] = np.nan
                continue
            event = events[places[cell]]
            items[cell] = event["item"]
            kinds[cell] = event["kind"]
            amounts[cell] = event["amount"]
            mask[cell] = 1
            is_negative = _is_negative(event, liked_from)
            ratings[cell] = lowest if is_negative else event["rating"]
            if event["role"] & INTEREST and not event["has_stars"] and not is_negative:
                looked[cell] = 1
            time = first_time - DAY if event["time"] == -np.inf else event["time"]
            times[cell] = np.nan if first_time == np.inf else min(time, now[user])
    return items, ratings, mask, times, kinds, amounts, looked
