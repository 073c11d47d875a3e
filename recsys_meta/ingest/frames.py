"""Builds a dataset from tables in memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_meta.errors import UserError
from recsys_meta.ingest.building import Tables, build
from recsys_meta.ingest.columns.names import has_order_columns
from recsys_meta.ingest.columns.picking import ColumnNames
from recsys_meta.ingest.engine import connect
from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.items.field_values import as_cells
from recsys_meta.ingest.items.fields import describe_sides
from recsys_meta.ingest.items.side_tables import Side
from recsys_meta.ingest.settings import Settings
from recsys_meta.ingest.survey import survey
from recsys_meta.schema import ITEM_ID, USER_ID

SURVEYED = 200_000  # rows


def from_frames(
    ratings: Any,
    items: Any,
    users: Any,
    kinds: Mapping[str, str],
    columns: Mapping[str, str],
    settings: Settings,
) -> Tables:
    if unknown := columns.keys() - (known := vars(ColumnNames())):
        raise UserError(f"no column can be the {min(unknown)!r}: choose from {', '.join(known)}", "columns")
    table, names = _arrow(ratings, "ratings"), replace(ColumnNames(title=None), **columns)
    header, given = table.column_names, {ITEM_ID: (items, "items"), USER_ID: (users, "users")}
    with _naming("ratings"):
        names, ids = survey(table[:SURVEYED], names, names(header).places)
        layout = names(header)
    rows, sides = pa.table({role: table[place] for role, place in layout.places.items()}), {}
    for key, (frame, name) in given.items():
        if frame is not None:
            side = _arrow(frame, name)
            with _naming(name):
                sides[key] = Side(key, *ids[key]).arrange(side)
    item_side, user_side = describe_sides(sides, kinds)
    with connect() as database:
        raw = database.from_arrow(cleaning.positioned(rows, np.arange(len(rows))))
        notes = list(layout.notes("The table", header))
        return build(
            database, [raw], ["row"], item_side, user_side, settings, notes, None, has_order_columns(header)
        )


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"cannot read {name}: {error}", name) from None


def _arrow(frame: Any, name: str) -> pa.Table:
    if isinstance(frame, pd.DataFrame):
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        table = pa.table([_column(cells) for _, cells in frame.items()], list(map(str, frame.columns)))
    else:
        try:
            table = pa.table(frame)
        except (TypeError, ValueError) as error:
            raise UserError(f"{name} must be a pandas or Arrow table ({error})", name) from None
    if len(set(table.column_names)) < table.num_columns:
        raise UserError(f"{name} has two columns of one name: rename one of {table.column_names}", name)
    return table


def _column(cells: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):  # of mixed types, or numbers as long as a 20-digit id
        return as_cells(cells.astype(object).where(cells.notna(), None))
