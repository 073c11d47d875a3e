"""Reads the events that a caller gives, in any of their forms, and checks them against a dataset."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from math import nan
from typing import Any, NamedTuple

import numpy as np

from recsys_meta.errors import UserError
from recsys_meta.inference.history.events import EVENT as RECORD
from recsys_meta.inference.history.events import JUST_NOW, Kind, Kinds, pack_event
from recsys_meta.inference.history.reading import NEGATIVE
from recsys_meta.inference.request import NUMBERS, read_number, read_text
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, PLAIN, RATING, TIMESTAMP, Manifest

LATEST_TIME = 1e11  # seconds: a larger number is a time in milliseconds
NINE_DIGITS = 1e8  # from here to `LATEST_TIME`, a number is too long or too short for a date in digits
DIGIT_DATES = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by their length


class PostedEvent(NamedTuple):
    item_id: Any  # as it was given
    rating: float  # on the dataset's scale. Without stars: the highest, or the lowest if it is negative
    time: float  # seconds since 1970, or NaN
    amount: float  # or NaN
    kind: Kind
    has_stars: bool


class EventReader:
    def __init__(self, dataset: Manifest) -> None:
        self.kinds, self._scale = Kinds(dataset.kinds, dataset.has_purchases), dataset.scale
        self._low, self._high = (dataset.scale.low, dataset.scale.high) if dataset.scale else (1.0, 1.0)
        self._plain = self.kinds.look_up(None)

    def read(self, entries: Any) -> tuple[list[PostedEvent], list[str]]:
        """The events in the order given, and the kinds among them that the dataset lacks."""
        events = []
        unseen: dict[str, None] = {}
        for entry in entries.items() if type(entries) is dict else _listed(entries):
            if isinstance(entry, dict):
                event = self._read_described(entry)
                if event.kind.code == PLAIN and entry.get(EVENT):
                    unseen[str(entry[EVENT])] = None
            elif isinstance(entry, tuple | list) and len(entry) == 2:
                event = self._rated(entry[0], entry[1], nan, nan, self._plain)
            else:  # the id of a liked item
                event = self._rated(entry, self._high, nan, nan, self._plain)
            events.append(event)
        return events, list(unseen)

    def _read_described(self, entry: dict[str, Any]) -> PostedEvent:
        item_id, rating = entry.get(ITEM_ID), entry.get(RATING)
        time = nan if entry.get(TIMESTAMP) is None else read_time(entry[TIMESTAMP], "ratings")
        if not entry.get(EVENT) and entry.get(AMOUNT) is None:
            return self._rated(item_id, rating, time, nan, self._plain)
        amount = nan if entry.get(AMOUNT) is None else read_number(entry[AMOUNT], "ratings")
        kind = self.kinds.look_up(read_text(entry.get(EVENT) or "", "ratings"))
        if rating is not None:
            event = self._rated(item_id, rating, time, amount, kind)
            if event.has_stars:
                return event
        is_negative = kind.role & NEGATIVE or amount < 0
        lowest = self._low if self._scale else 0.0
        return PostedEvent(item_id, lowest if is_negative else self._high, time, amount, kind, False)

    def _rated(self, item_id: Any, rating: Any, time: float, amount: float, kind: Kind) -> PostedEvent:
        if isinstance(rating, NUMBERS) and self._low <= rating <= self._high:
            return PostedEvent(item_id, rating, time, amount, kind, self._scale is not None)
        if self._scale is None and rating is None:
            return PostedEvent(item_id, self._high, time, amount, kind, False)
        if self._scale is None:
            fix = "this model learned from purchases or clicks, so give the liked items without ratings"
        else:
            fix = f"give a number from {self._low:g} to {self._high:g}"
        raise UserError(f"item {item_id!r} is rated {rating!r}: {fix}", "ratings")


def as_array(events: Iterable[PostedEvent], rows: Iterable[int]) -> np.ndarray:
    """`events.EVENT` [events], given each item's catalogue row."""
    # In the order of the record's fields. `time == time` is a quick test that it is not NaN.
    records = [
        pack_event(
            row, rating, time if time == time else JUST_NOW, amount, *kind, has_stars, time == time, False
        )
        for row, (_, rating, time, amount, kind, has_stars) in zip(rows, events, strict=True)
    ]
    return np.frombuffer(bytearray().join(records), RECORD)


def read_time(value: Any, field: str) -> float:
    """Seconds since 1970, from those, a datetime, ISO 8601 or digits as in 20260302. By default in UTC."""
    moment = value
    try:
        if isinstance(value, str):
            is_number = ":" not in value and value.replace(".", "", 1).isdigit()
            moment = float(value) if is_number else datetime.fromisoformat(value)
        elif isinstance(value, np.datetime64):
            moment = value.astype("datetime64[us]").item()
        if isinstance(moment, NUMBERS):
            moment = _digit_date(moment) or moment
        if isinstance(moment, datetime):
            moment = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        moment = None
    if isinstance(moment, NUMBERS) and -LATEST_TIME < moment < LATEST_TIME:
        return float(moment)
    raise UserError(f"{value!r} is no time: give ISO 8601, or seconds (not milliseconds) since 1970", field)


def _digit_date(number: Any) -> datetime | None:
    """The date in a number such as 20260302. As seconds, it would be in 1970 or beyond `LATEST_TIME`."""
    if NINE_DIGITS <= number < LATEST_TIME or number % 1:
        return None
    digits = str(int(number))
    if len(digits) in DIGIT_DATES and "1900" <= digits[:4] <= "2100":
        with suppress(ValueError):
            return datetime.strptime(digits, DIGIT_DATES[len(digits)]).replace(tzinfo=UTC)
    return None


def _listed(entries: Any) -> Iterable[Any]:
    if isinstance(entries, list):
        return entries
    if hasattr(entries, "columns"):  # a pandas or Arrow table
        rows = entries.to_pylist() if hasattr(entries, "to_pylist") else entries.to_dict("records")
        if all(ITEM_ID in row for row in rows[:1]):
            # An empty cell is NaN, which alone differs from itself.
            return [{name: cell for name, cell in row.items() if cell == cell} for row in rows]
    elif isinstance(entries, Mapping) or hasattr(entries, "items"):  # such as a pandas Series by item id
        return entries.items()
    elif isinstance(entries, Iterable) and not isinstance(entries, str):
        return entries
    forms = "{item id: rating}, a list of liked item ids, or events that have an item_id"
    raise UserError(f"ratings must be {forms}", "ratings")


def as_records(events: Any) -> list[dict[str, Any]]:
    """Events of any users, from dicts or a table."""
    records = list(_listed(events))
    if not all(isinstance(record, dict) and record.get("user_id") is not None for record in records):
        raise UserError("each event needs a user_id and an item_id", "events")
    return records
