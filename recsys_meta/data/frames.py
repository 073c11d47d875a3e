"""Builds a dataset from tables in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_meta.data import cleaning
from recsys_meta.data.building import build
from recsys_meta.data.cells import as_cells
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.engine import connect
from recsys_meta.data.fields import Described, check_kinds, describe
from recsys_meta.data.schema import ITEM_ID, RATING, TIMESTAMP, USER_ID
from recsys_meta.data.settings import Settings
from recsys_meta.errors import UserError

READ = (USER_ID, ITEM_ID, RATING, TIMESTAMP)


def from_frames(
    ratings: Any, items: Any, users: Any, kinds: Mapping[str, str], settings: Settings
) -> Dataset:
    table = _arrow(ratings, "ratings", USER_ID, ITEM_ID)
    given = {ITEM_ID: (items, "items"), USER_ID: (users, "users")}
    sides = {key: _arrow(frame, name, key) for key, (frame, name) in given.items() if frame is not None}
    check_kinds(kinds, [name for side in sides.values() for name in side.column_names])
    item_side, user_side = (
        describe(sides[key], key, kinds) if key in sides else Described.nothing(key) for key in given
    )

    ignored = [name for name in table.column_names if name not in READ]
    notes = [f"Columns other than {', '.join(READ)} are ignored: {', '.join(ignored)}."] if ignored else []
    raw = cleaning.positioned(table.drop_columns(ignored), np.arange(len(table)))
    with connect() as database:
        rows = cleaning.typed(database.from_arrow(raw), settings.day_first)
        return build(database, rows, ["row"], item_side, user_side, settings, notes)


def _arrow(frame: Any, name: str, *required: str) -> pa.Table:
    if isinstance(frame, pd.DataFrame):
        frame = frame.reset_index(drop=not set(required) & (set(frame.index.names) - set(frame.columns)))
        table = pa.table([_column(cells) for _, cells in frame.items()], list(map(str, frame.columns)))
    else:
        try:
            table = pa.table(frame)
        except (TypeError, ValueError) as error:
            raise UserError(f"{name} must be a pandas or Arrow table ({error})", name) from None
    for column in (*required, *table.column_names):
        if (count := table.column_names.count(column)) != 1:
            raise UserError(
                f"{name} needs one column {column!r}, not {count}: it has {table.column_names}", name
            )
    return table


def _column(cells: pd.Series) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):  # of mixed types, or numbers as long as a 20-digit id
        return as_cells(cells.astype(object).where(cells.notna(), None))
