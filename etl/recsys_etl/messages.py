"""Exports of Segment and RudderStack: a message a line, read by the code that reads live ones."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_etl.blocks import UNREADABLE, Header, RowBlock
from recsys_etl.lines import Lines
from recsys_meta import segment
from recsys_meta.ingest.columns.picking import NoHeaderError, Picker
from recsys_meta.ingest.events.cleaning import NO_EVENT
from recsys_meta.ingest.items.field_values import as_cells

TELLING_LINES = 20
ITEM_KEYS = {"properties.product_id": segment.ITEM_KEYS, "properties.sku": ("sku",)}  # by the item's column
OF_PRODUCTS = ("name", "category", "brand", "price")
COLUMNS = (
    *("userId", "anonymousId", "timestamp", "event", "properties.quantity", "properties.order_id"),
    *(f"properties.{name}" for name in OF_PRODUCTS),
)


def find_header(start: Lines, pick: Picker, unit: str) -> Header | None:
    """None for other records, and where the user has named a column that is not in the specification."""
    first = start.text[:TELLING_LINES].to_pylist()
    if sum(segment.is_message(_parsed(line)) for line in first) <= len(first) / 2:
        return None
    for item_column in ITEM_KEYS:
        with suppress(NoHeaderError):
            names = [*COLUMNS, item_column]
            return Header(names, pick(names), unit=unit)
    return None


def read_block(lines: Lines, header: Header, name: str) -> RowBlock:
    if lines.ends_abruptly and "{" in (last := lines.text[-1].as_py()) and _parsed(last) is None:
        raise lines.cut_off(name)
    rows, numbers, problems = [], [], []
    for number, line in enumerate(lines.text.to_pylist(), lines.first):
        for row, problem in _rows(line, ITEM_KEYS[header.names[-1]]):
            rows.append(row + (None,) * (len(header.names) - len(row)))
            numbers.append(number)
            problems.append(problem)
    table = pa.table({role: as_cells(row[at] for row in rows) for role, at in header.layout.places.items()})
    return RowBlock(table, np.array(numbers, np.int64), pa.array(problems, pa.string()), header)


def _rows(line: str, item_keys: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], str | None]]:
    """Each with its problem. A message without events leaves a row too, which holds any link."""
    if line.isspace():
        return
    if not isinstance(message := _parsed(line), dict):
        yield (), UNREADABLE
        return
    events, links = segment.read_message(message, item_keys)
    for event in events:
        said = (event.user_id, event.visitor_id, event.timestamp, event.event, event.amount, event.order_id)
        yield (*said, *map(event.product.get, OF_PRODUCTS), event.item_id), None
    if not events:
        link = (links[0].customer_id, links[0].visitor_id, segment.time_of(message)) if links else ()
        yield link, NO_EVENT


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
