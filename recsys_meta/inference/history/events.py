"""Reads the events that a caller gives, in any of their forms, and checks them against a dataset."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np

from recsys_meta.errors import UserError
from recsys_meta.inference.request import NUMBERS, read_number, read_text
from recsys_meta.schema import (
    AMOUNT,
    EVENT,
    ITEM_ID,
    PLAIN,
    RATING,
    TIMESTAMP,
    Manifest,
    is_negative,
    kind_name,
)

LATEST_TIME = 1e11  # seconds: a larger number is a time in milliseconds

# Item id as given, rating, seconds since 1970, code of the kind, amount. What was not given is NaN or PLAIN.
Event = tuple[Any, float, float, int, float]


class EventReader:
    def __init__(self, dataset: Manifest) -> None:
        self._scale, self._kinds = dataset.scale, dataset.kinds
        self._low, self._high = (dataset.scale.low, dataset.scale.high) if dataset.scale else (1.0, 1.0)
        self._codes = {kind.name: code for code, kind in enumerate(dataset.kinds, 1)}
        self.kind = lru_cache(256)(self._look_up)

    def read(self, entries: Any) -> tuple[list[Event], list[str]]:
        """The events in the order given, and the kinds among them that the dataset lacks."""
        events: list[Event] = []
        unseen: dict[str, None] = {}
        low, high = self._low, self._high
        for entry in entries.items() if type(entries) is dict else _listed(entries):
            time, code, amount = nan, PLAIN, nan
            if isinstance(entry, dict):
                item_id, rating, kind = entry.get(ITEM_ID), entry.get(RATING), entry.get(EVENT)
                if (given := entry.get(TIMESTAMP)) is not None:
                    time = read_time(given, "ratings")
                if (given := entry.get(AMOUNT)) is not None:
                    amount = read_number(given, "ratings")
                if kind or given is not None:
                    code, negative = self.kind(read_text(kind or "", "ratings"))
                    if kind and code == PLAIN:
                        unseen[str(kind)] = None
                    if rating is None or self._scale is None:
                        rating = self._unrated(item_id, rating, negative or amount < 0)
                        events.append((item_id, rating, time, code, amount))
                        continue
            elif isinstance(entry, tuple | list) and len(entry) == 2:
                item_id, rating = entry
            else:
                item_id, rating = entry, high
            if not isinstance(rating, NUMBERS) or not low <= rating <= high:
                rating = self._unrated(item_id, rating, None)
            events.append((item_id, rating, time, code, amount))
        return events, list(unseen)

    def _unrated(self, item_id: Any, rating: Any, negative: bool | None) -> float:
        """The rating that stands for an event without stars. On a scale, only its kind or amount can tell."""
        if self._scale is None and rating in (None, 1):
            return 0.0 if negative else 1.0
        if self._scale is None:
            fix = "this model learned from purchases or clicks, so give the liked items without ratings"
        elif rating is None and negative is not None:
            return self._low if negative else self._high
        else:
            fix = f"give a number from {self._low:g} to {self._high:g}"
        raise UserError(f"item {item_id!r} is rated {rating!r}: {fix}", "ratings")

    def _look_up(self, kind: str | None) -> tuple[int, bool]:
        """Its code, and whether it is negative."""
        return self._codes.get(kind_name(kind or ""), PLAIN), is_negative(kind, self._kinds)


def read_time(value: Any, field: str) -> float:
    """Seconds since 1970, from those, a datetime, or ISO 8601. A time without a zone is in UTC."""
    moment = value
    try:
        if isinstance(value, str):
            is_number = ":" not in value and value.replace(".", "", 1).isdigit()
            moment = float(value) if is_number else datetime.fromisoformat(value)
        elif isinstance(value, np.datetime64):
            moment = value.astype("datetime64[us]").item()
        if isinstance(moment, datetime):
            moment = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        moment = None
    if isinstance(moment, NUMBERS) and -LATEST_TIME < moment < LATEST_TIME:
        return float(moment)
    raise UserError(f"{value!r} is no time: give ISO 8601, or seconds (not milliseconds) since 1970", field)


def _listed(entries: Any) -> Iterable[Any]:
    if isinstance(entries, list):
        return entries
    if hasattr(entries, "columns"):  # a pandas or Arrow table
        rows = entries.to_pylist() if hasattr(entries, "to_pylist") else entries.to_dict("records")
        if all(ITEM_ID in row for row in rows[:1]):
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
