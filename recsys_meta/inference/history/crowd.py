"""Many users' events by columns, with no Python object for each event."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.user_index import normal_id
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.events import JUST_NOW, UserHistory, concatenated
from recsys_meta.inference.history.posted import EventReader, as_array, read_time
from recsys_meta.inference.history.reading import MOST_EVENTS
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, TIMESTAMP, USER_ID


@dataclass(frozen=True)
class Crowd:
    user_ids: list[str]
    events: np.ndarray  # EVENT [events]: by user, and all of items in the catalogue
    offsets: np.ndarray  # int64 [users + 1]: user u's are events[offsets[u] : offsets[u + 1]]
    unknown_items: np.ndarray  # [users]: how many of their events were left out, being of other items
    unknown_events: list[str] = field(default_factory=list)  # kinds that the model has not seen

    @classmethod
    def of_events(
        cls, user_ids: list[str], events: np.ndarray, counts: np.ndarray, kinds: list[str]
    ) -> "Crowd":
        """The events are by user, and may be of BLANK items. counts [users]."""
        is_unknown = events["item"] == BLANK
        owners = np.arange(len(counts)).repeat(counts)
        unknown = np.bincount(owners[is_unknown], minlength=len(counts))
        known = events.compress(~is_unknown) if unknown.any() else events
        return cls(user_ids, known, np.r_[0, (counts - unknown).cumsum()], unknown, kinds)

    @classmethod
    def of_histories(cls, histories: Mapping[str, UserHistory]) -> "Crowd":
        tables = [history.events for history in histories.values()]
        unknown = np.array([len(history.unknown_items) for history in histories.values()])
        kinds = dict.fromkeys(kind for history in histories.values() for kind in history.unknown_events)
        offsets = np.cumsum([0, *map(len, tables)])
        return cls(list(histories), concatenated(tables), offsets, unknown, list(kinds))

    def __len__(self) -> int:
        return len(self.user_ids)

    def history(self, user: int) -> UserHistory:
        return UserHistory(self.events[self.offsets[user] : self.offsets[user + 1]], [], self.unknown_events)

    def in_parts(self, size: int) -> Iterator["Crowd"]:
        for start in range(0, len(self), size):
            users, offsets = slice(start, start + size), self.offsets[start : start + size + 1]
            events = self.events[offsets[0] : offsets[-1]]
            yield Crowd(
                self.user_ids[users],
                events,
                offsets - offsets[0],
                self.unknown_items[users],
                self.unknown_events,
            )


def read_crowd(given: Any, reader: EventReader, catalogue: Catalogue) -> Crowd:
    """From a pandas or Arrow table. Each distinct value is read once, as it would be in a posted event."""
    table = _as_arrow(given)
    numbers: dict[str, int] = {}  # of the users, in the order in which they first appear
    written, codes = _distinct(table[USER_ID])
    users = np.array([numbers.setdefault(normal_id(each), len(numbers)) for each in written], int)[codes]
    counts = np.bincount(users, minlength=len(numbers))
    if counts.max(initial=0) > MOST_EVENTS:
        busiest = f"user {list(numbers)[counts.argmax()]}: {counts.max():,} ratings"
        raise UserError(f"{busiest} are too many: give the latest {MOST_EVENTS:,}", "events")

    events, unknown_kinds = _without_items_and_times(table, reader)
    written, codes = _distinct(table[ITEM_ID])
    rows = [catalogue.rows.get(item_id, BLANK) for item_id in catalogue.own_ids(written, "events")]
    events["item"] = np.array(rows, np.int32)[codes]
    if TIMESTAMP in table.column_names:
        times = _seconds(table[TIMESTAMP])
        events["is_timed"] = ~np.isnan(times)
        events["time"] = np.nan_to_num(times, nan=JUST_NOW)
    return Crowd.of_events(list(numbers), events.take(users.argsort(kind="stable")), counts, unknown_kinds)


def _as_arrow(given: Any) -> pa.Table:
    names = [USER_ID, ITEM_ID, RATING, TIMESTAMP, EVENT, AMOUNT]
    present = list(getattr(given, "column_names", getattr(given, "columns", ())))
    if USER_ID not in present or ITEM_ID not in present:
        raise UserError("events must be a pandas or Arrow table with user_id and item_id", "events")
    try:
        table = pa.table({name: given[name] for name in names if name in present})
    except pa.ArrowException as error:
        raise UserError(
            f"each column of the events must hold values of one type: {error}", "events"
        ) from None
    if table[USER_ID].null_count or table[ITEM_ID].null_count:
        raise UserError("each event needs a user_id and an item_id", "events")
    return table


def _distinct(column: pa.ChunkedArray) -> tuple[list[Any], np.ndarray]:
    """Its values in the order in which they first appear, and each cell's place among them."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    encoded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _without_items_and_times(table: pa.Table, reader: EventReader) -> tuple[np.ndarray, list[str]]:
    """EVENT [rows], and the kinds that the model has not seen."""
    names = [name for name in (RATING, EVENT, AMOUNT) if name in table.column_names]
    patterns = np.zeros(len(table), np.int64)  # the same for rows that agree in those columns
    for name in names:
        values, codes = _distinct(table[name])
        patterns = _distinct(pa.chunked_array([patterns * len(values) + codes]))[1].astype(np.int64)
    # Patterns are numbered as they first appear, which is where the highest so far rises.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(patterns), prepend=-1))
    read, unknown_kinds = reader.read(table.select([ITEM_ID, *names]).take(firsts))
    return as_array(read, [BLANK] * len(read)).take(patterns), unknown_kinds


def _seconds(times: pa.ChunkedArray) -> np.ndarray:
    """Since 1970, or NaN."""
    if pa.types.is_timestamp(times.type):
        return times.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).to_numpy() / 1e6
    written, codes = _distinct(times)
    # An empty cell is None or NaN, which alone differs from itself.
    seconds = [np.nan if each is None or each != each else read_time(each, "events") for each in written]
    return np.array(seconds, float)[codes]
