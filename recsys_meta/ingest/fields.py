"""Decides which columns of an item or user table are features, and of which kind."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import UserError
from recsys_meta.ingest import field_values
from recsys_meta.schema import ITEM_ID, TITLE, USER_ID, Field, field_name

KINDS = ("single", "multi", "numeric", "ignore")
ENOUGH = 20  # cells below which all-different values are no sign of an id
MOSTLY = 0.9
LONG_TEXT = 6  # words in a value

CODE_NAME = re.compile(
    r"(^|_)(id|code|sku|isbn|ean|upc|phone|occupation)$|zip|postal|postcode|(db|user|item)id$"
)
RATING_NAME = re.compile(
    r"(^|_|avg|average|mean|num|total|user)"
    r"(ratings?|stars|scores?|reviews?|votes?|likes|popularity|clicks|views|purchases"
    r"|sold|orders|plays|downloads|sales_?rank)(_|$|count|average)"
)
CODE = re.compile(r"0\d+|true|false", re.IGNORECASE)
LINK = re.compile(r"^(\w+://|www\.)|\.(jpe?g|png|gif|webp|html?)$|^\S+@\S+\.\w+$", re.IGNORECASE)
CONVERTERS: dict[str, Any] = {
    "single": lambda cells: cells,
    "multi": field_values.as_lists,
    "numeric": field_values.as_numbers,
}


class SideTable(NamedTuple):
    """Items or users: an id column, maybe a title, and a column per field."""

    table: pa.Table
    fields: tuple[Field, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def nothing(cls, key: str) -> "SideTable":
        return cls(pa.table({key: pa.array([], pa.string())}))


def describe(table: pa.Table, key: str, kinds: Mapping[str, str] | None = None) -> SideTable:
    """Keep `key`, the title and the features. `kinds` overrules the guess for the columns that it names."""
    columns, fields, notes, left_out = {key: field_values.as_ids(table[key])}, [], [], []
    for name in table.column_names:
        if name == key:
            continue
        if name == TITLE:
            columns[TITLE] = pc.if_else(
                pc.equal(titles := field_values.as_text(table[TITLE]), ""), None, titles
            )
            continue
        cells = field_values.known_text(table[name])
        kind = "empty" if cells.null_count == len(cells) else (kinds or {}).get(name) or _guess(name, cells)
        if kind not in CONVERTERS:
            left_out.append(f"{name} ({kind.replace('ignore', 'as asked')})")
            continue
        columns[name] = CONVERTERS[kind](cells)
        fields.append(Field.model_validate({"name": name, "kind": kind}))
        if kind == "numeric" and (lost := pc.filter(cells, columns[name].is_null()).drop_null()):
            notes.append(f"Read as missing: {len(lost):,} values of {name}, such as {lost[0].as_py()!r}.")
    if left_out:
        notes.append(f"Left out of the {key.removesuffix('_id')} fields: {', '.join(left_out)}.")
    return SideTable(pa.table(columns), tuple(fields), tuple(notes))


def describe_sides(tables: Mapping[str, pa.Table], kinds: Mapping[str, str]) -> list[SideTable]:
    """A team's items and users, from the tables that it gave, by their id column."""
    kinds = {field_name(name): kind for name, kind in kinds.items()}
    _check_kinds(kinds, [name for table in tables.values() for name in table.column_names[1:]])
    return [
        describe(tables[key], key, kinds) if key in tables else SideTable.nothing(key)
        for key in (ITEM_ID, USER_ID)
    ]


def _check_kinds(kinds: Mapping[str, str], columns: list[str]) -> None:
    for name, kind in kinds.items():
        if name not in columns:
            raise UserError(
                f"no item or user column is called {name!r}; there are: {', '.join(columns)}", "fields"
            )
        if kind not in KINDS:
            raise UserError(f"{name} cannot be {kind!r}: choose from {', '.join(KINDS)}", "fields")


def _guess(name: str, cells: pa.ChunkedArray) -> str:
    """A kind of field, or why the column is none."""
    cells = cells.drop_null()
    picked = cells.take(np.unique(np.linspace(0, len(cells) - 1, field_values.SAMPLE).astype(int)))
    sample, words = picked.to_pylist(), re.sub(r"\W+", "_", name.lower())
    numbers = field_values.as_numbers(picked).drop_null().to_numpy()
    all_differ = len(cells) >= ENOUGH and len(cells.unique()) >= 0.98 * len(cells)
    mostly_numbers = len(numbers) >= max(int(MOSTLY * len(sample)), len(sample) // 2 + 1)
    if mostly_numbers and not CODE_NAME.search(words) and not any(map(CODE.fullmatch, sample)):
        if RATING_NAME.search(words):
            return "sums up ratings, so it would leak"
        counts_rows = (
            all_differ and numbers.min() in (0, 1) and numbers.max() == numbers.min() + len(cells) - 1
        )
        return "row number" if counts_rows else "numeric"
    if np.mean([bool(LINK.search(cell)) for cell in sample]) > 0.5:
        return "links"
    if sample[0].startswith("{"):
        return "nested records"
    separator = field_values.find_separator(sample)
    values = [value for cell in sample for value in field_values.split(cell, separator or "|")]
    if values and np.mean([len(value.split()) + len(value) // 40 for value in values]) > LONG_TEXT:
        return "free text"
    if separator:
        return "multi"
    return "differs in every row" if all_differ else "single"
