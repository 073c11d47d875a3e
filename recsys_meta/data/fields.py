"""Decides which columns of an item or user table are features, and of which kind."""

from typing import NamedTuple

import pyarrow as pa

from recsys_meta.data.schema import TITLE, Field


class Described(NamedTuple):
    """Items or users: an id column, maybe a title, and a column per field."""

    table: pa.Table
    fields: tuple[Field, ...] = ()
    notes: tuple[str, ...] = ()


def describe(table: pa.Table, key: str) -> Described:
    fields = []
    for name in table.column_names:
        if name in (key, TITLE):
            continue
        kind = table[name].type
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            field, stored = Field(name=name, kind="multi"), pa.list_(pa.string())
        elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
            field, stored = Field(name=name, kind="numeric"), pa.float64()
        else:
            field, stored = Field(name=name, kind="single"), pa.string()
        table = table.set_column(table.column_names.index(name), name, table[name].cast(stored))
        fields.append(field)
    return Described(table, tuple(fields))
