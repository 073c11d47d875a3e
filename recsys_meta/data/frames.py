"""Builds a dataset from tables in memory."""

from typing import Any

import numpy as np
import pyarrow as pa

from recsys_meta.data import building, cleaning
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.fields import Described, describe
from recsys_meta.data.schema import ITEM_ID, RATING, TIMESTAMP, USER_ID
from recsys_meta.data.settings import Settings
from recsys_meta.errors import UserError


def from_frames(ratings: Any, items: Any, users: Any, settings: Settings) -> Dataset:
    table = _arrow(ratings, "ratings", USER_ID, ITEM_ID)
    columns = {
        name: table[name] for name in (USER_ID, ITEM_ID, RATING, TIMESTAMP) if name in table.column_names
    }
    places = {"position": np.arange(len(table)), "problem": pa.nulls(len(table), pa.string())}
    described = _described(items, "items", ITEM_ID), _described(users, "users", USER_ID)
    with building.connect() as database:
        rows = cleaning.typed(database.from_arrow(pa.table(columns | places)), settings.day_first)
        return building.build(database, rows, ["row"], *described, settings)


def _described(frame: Any, name: str, key: str) -> Described:
    if frame is None:
        return Described(pa.table({key: pa.array([], pa.string())}))
    return describe(_arrow(frame, name, key), key)


def _arrow(frame: Any, name: str, *required: str) -> pa.Table:
    table = pa.table(frame)
    for column in required:
        if column not in table.column_names:
            raise UserError(f"{name} has no column {column!r}: rename one of {table.column_names}", name)
    return table
