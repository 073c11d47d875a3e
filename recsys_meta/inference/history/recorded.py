"""Events that a dataset or the database holds, as a model's `EVENT` records, and how the two are joined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys_meta.data.event_log import EventLog
from recsys_meta.data.scales import converted
from recsys_meta.inference.history.events import EVENT, LONG_AGO, Kinds, UserHistory, concatenated
from recsys_meta.inference.history.reading import CANCELLED, LATEST_EVENTS, SHOWN, TAKEN, Reading
from recsys_meta.schema import EventKind, Scale

KEPT_WHOLE = 4 * LATEST_EVENTS  # of a long history. Room for the events in it that a model does not read
MOST_NAMED = 1_000  # unknown items or kinds in an answer


class StoredColumns(NamedTuple):
    """Of some events in the database. Each has an entry for each event."""

    item_ids: Sequence[str]
    ratings: Sequence[float]
    scale_lows: Sequence[float | None]  # with the next two, the scale that the stars were given on
    scale_highs: Sequence[float | None]
    liked_froms: Sequence[float | None]
    kinds: Sequence[str | None]
    amounts: Sequence[float | None]
    times: Sequence[float]
    are_timed: Sequence[bool]


def filed_events(
    templates: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    times: np.ndarray,
    amounts: np.ndarray,
    has_stars: bool,
) -> np.ndarray:
    """From the columns of a dataset. `templates` are the records that already hold each event's kind."""
    events = templates  # filled in place
    is_timed = ~np.isnan(times)
    events["item"] = items
    events["rating"] = ratings
    events["time"] = np.where(is_timed, times, LONG_AGO)
    events["amount"] = amounts
    events["has_stars"] = has_stars
    events["is_timed"] = is_timed
    events["is_filed"] = True
    return events


def logged_events(log: EventLog, kinds: Sequence[EventKind], scale: Scale | None) -> np.ndarray:
    """EVENT [the log's events], for a model of the same dataset."""
    templates = Kinds(kinds).templates(kinds).take(log.kinds)
    return filed_events(templates, log.items, log.ratings, log.times, log.amounts, scale is not None)


def stored_events(
    stored: StoredColumns, rows: Sequence[int], kinds: Kinds, scale: Scale | None
) -> np.ndarray:
    """`rows` are those of the items in the model's catalogue."""
    given_on = np.array([stored.scale_lows, stored.scale_highs, stored.liked_froms], float)
    events = np.zeros(len(rows), EVENT)
    events["item"] = rows
    events["rating"] = converted(np.array(stored.ratings), given_on, scale)
    events["time"] = stored.times
    events["amount"] = np.array(stored.amounts, float)
    events["kind"], events["role"], events["label"] = zip(*map(kinds.look_up, stored.kinds), strict=True)
    events["has_stars"] = ~np.isnan(given_on[0]) & (scale is not None)
    events["is_timed"] = stored.are_timed
    return events


def joined(earlier: UserHistory, added: UserHistory) -> UserHistory:
    """Those of both, in the order of time. An added bare rating replaces the earlier one of its item."""
    events = earlier.events
    if len(added.events):
        events = concatenated([events[~_replaced(events, added.events)], added.events])
        events = events.take(np.argsort(events["time"], kind="stable"))
    items = list(dict.fromkeys(earlier.unknown_items + added.unknown_items))
    kinds = list(dict.fromkeys(earlier.unknown_events + added.unknown_events))
    return UserHistory(events, items[-MOST_NAMED:], kinds[-MOST_NAMED:])


def is_impression(events: np.ndarray) -> np.ndarray:
    """bool [events]. Stars count whatever their kind."""
    return (events["role"] & SHOWN > 0) & ~events["has_stars"]


def shortened(events: np.ndarray, reading: Reading) -> np.ndarray:
    """A history that is read as the whole one is, and whose size the catalogue bounds.

    Before the latest `KEPT_WHOLE` events, it has only the last of each item, kind and standing. Impressions
    take no room among those, and only the last of each item and kind stays.
    """
    if len(events) <= KEPT_WHOLE:
        return events
    if (was_shown := is_impression(events)).any():
        latest_first = events[was_shown][::-1]
        _, lasts = np.unique(latest_first[["item", "label"]], return_index=True)
        both = concatenated([latest_first.take(lasts), shortened(events[~was_shown], reading)])
        return both.take(np.argsort(both["time"], kind="stable"))
    older, latest = events[:-KEPT_WHOLE], events[-KEPT_WHOLE:]
    verdicts = reading.judge(older)
    standings = verdicts.standings
    groups = older["item"], older["label"], standings
    order = np.lexsort(groups)
    ends_group = np.any([np.diff(column[order].astype(int), append=-1) != 0 for column in groups], 0)
    places = np.sort(order[ends_group])
    places = places[standings[places] != CANCELLED]
    summary = older.take(places)
    if reading.scale is None:  # what is left of an item's takings shares the amount that the user has kept
        taken = np.flatnonzero(standings[places] & TAKEN)
        _, item, counts = np.unique(summary["item"][taken], return_inverse=True, return_counts=True)
        summary["amount"][taken] = verdicts.kept[places[taken]] / counts[item]
    return concatenated([summary, latest])


def _replaced(events: np.ndarray, new: np.ndarray) -> np.ndarray:
    """bool [events]: the bare ratings, stored without a time, that the new events give again."""
    is_bare = ~events["is_filed"] & ~events["is_timed"]
    return is_bare & np.isin(events["item"], new["item"][~new["is_timed"]]) if is_bare.any() else is_bare
