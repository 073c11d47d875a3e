"""Builds a dataset from tables in memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_meta.errors import UserError
from recsys_meta.ingest.building import Tables, build
from recsys_meta.ingest.columns.nesting import Flattening, choose, shape_of
from recsys_meta.ingest.columns.picking import ColumnNames
from recsys_meta.ingest.engine import connect
from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.items.field_values import as_cells
from recsys_meta.ingest.items_in_log import with_fields
from recsys_meta.ingest.settings import Settings
from recsys_meta.ingest.survey import Survey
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
    names = ColumnNames(title=None).naming(columns)
    records = _arrow(ratings, "ratings")
    with _naming("ratings"):
        flattening, _ = choose(shape_of(records.schema), names)
        table, lines = _flattened(records, flattening)
        survey = Survey(table[:SURVEYED], names)
    sides = {}
    for key, frame, name in (ITEM_ID, items, "items"), (USER_ID, users, "users"):
        if frame is not None:
            side = _arrow(frame, name)
            side, _ = _flattened(side, Flattening.of(shape_of(side.schema)))
            with _naming(name):
                sides[key] = survey.side(key, kinds, settings.day_first).arrange(side)
    names, findings, item_side, user_side = survey.reading(sides, kinds)
    layout = names(table.column_names)
    rows = pa.table({role: table[place] for role, place in layout.places.items()})
    with connect() as database:
        raw = [database.from_arrow(cleaning.positioned(rows, lines))]
        item_side = with_fields(item_side, raw, findings, settings)
        notes = list(layout.notes("The table", table.column_names))
        return build(database, raw, ["row"], item_side, user_side, settings, notes, findings=findings)


def _flattened(records: pa.Table, flattening: Flattening) -> tuple[pa.Table, np.ndarray]:
    return flattening.flatten(records, {name: place for place, name in enumerate(flattening.names)})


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
