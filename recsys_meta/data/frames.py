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
from recsys_meta.data.names import fitting, key_places
from recsys_meta.data.numbering import refuse_unmatched
from recsys_meta.data.schema import ITEM_ID, RATING, TIMESTAMP, TITLE, USER_ID
from recsys_meta.data.settings import Settings
from recsys_meta.errors import UserError

READ = (USER_ID, ITEM_ID, RATING, TIMESTAMP)


def from_frames(
    ratings: Any, items: Any, users: Any, kinds: Mapping[str, str], settings: Settings
) -> Dataset:
    table = _arrow(ratings, "ratings")
    header = table.column_names
    read = {role: name for role in READ if (name := _only(fitting(header, role), header, role, "ratings"))}
    given = {ITEM_ID: (items, "items"), USER_ID: (users, "users")}
    sides = {
        key: _side(frame, name, key, read[key]) for key, (frame, name) in given.items() if frame is not None
    }
    check_kinds(kinds, [name for side in sides.values() for name in side.column_names])
    item_side, user_side = (
        describe(sides[key], key, kinds) if key in sides else Described.nothing(key) for key in given
    )

    notes = [f"The {role} is read from {name!r}." for role, name in read.items() if name != role]
    if ignored := [name for name in header if name not in read.values()]:
        notes.append(f"Columns other than {', '.join(READ)} are ignored: {', '.join(ignored)}.")
    raw = cleaning.positioned(
        pa.table({role: table[name] for role, name in read.items()}), np.arange(len(table))
    )
    with connect() as database:
        rows = cleaning.typed(database.from_arrow(raw), settings.day_first)
        dataset = build(database, rows, ["row"], item_side, user_side, settings, notes)
    refuse_unmatched(dataset, item_side, user_side)
    return dataset


def _side(frame: Any, name: str, key: str, in_ratings: str) -> pa.Table:
    """An item or user table, with its id and an item's title under our names."""
    table = _arrow(frame, name)
    header = table.column_names
    ours = {_only(key_places(header, key, in_ratings), header, key, name): key}
    if key == ITEM_ID and (titles := fitting(header, TITLE)):
        ours.setdefault(header[titles[0]], TITLE)
    table = table.drop_columns(
        [column for column in ours.values() if column in header and column not in ours]
    )
    return table.rename_columns(ours)


def _only(places: list[int], header: list[str], role: str, name: str) -> str:
    """The name of the one column that has a role, or "" if the role may be absent and is."""
    if len(places) > 1 or (not places and role in (USER_ID, ITEM_ID)):
        raise UserError(f"{name} needs one column called {role!r}: rename one of {header}", name)
    return header[places[0]] if places else ""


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
