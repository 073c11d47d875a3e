"""Decides which columns of an item or user table are features, and of which kind."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.data.engine import connect
from recsys_meta.data.schema import TITLE, Field
from recsys_meta.data.values import as_id, as_number
from recsys_meta.errors import UserError

KINDS = ("single", "multi", "numeric", "ignore")
BLANKS = pa.array(["", "-", "n/a", "#n/a", "nan", "none", "null", "\\n", "[]"])
SAMPLE = 5_000  # cells that a guess reads
ENOUGH = 20  # cells below which all-different values are no sign of an id
MOSTLY = 0.9
LONG_TEXT = 6  # words in a value

CODE_NAME = re.compile(
    r"(^|_)(id|code|sku|isbn|ean|upc|phone|occupation)$|zip|postal|postcode|(db|user|item)id$"
)
RATING_NAME = re.compile(
    r"(^|_)(ratings?|stars|scores?|reviews?|votes?|likes|popularity|clicks|purchases)(_|$)"
)
LINK = re.compile(r"^(\w+://|www\.)|\.(jpe?g|png|gif|webp|html?)$|^\S+@\S+\.\w+$", re.IGNORECASE)
DATE = r"^(?P<iso>\d{4})[-/]\d\d?[-/]\d|^\d\d?[-./ ]\w{1,9}[-./ ](?P<spelled>\d{4})\b"


class Described(NamedTuple):
    """Items or users: an id column, maybe a title, and a column per field."""

    table: pa.Table
    fields: tuple[Field, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def nothing(cls, key: str, *notes: str) -> "Described":
        return cls(pa.table({key: pa.array([], pa.string())}), notes=notes)


def describe(table: pa.Table, key: str, kinds: Mapping[str, str] | None = None) -> Described:
    """Keep `key`, the title and the features. `kinds` overrules the guess for the columns that it names."""
    columns, fields, notes, left_out = {key: _ids(table[key])}, [], [], []
    for name in table.column_names:
        if name == key:
            continue
        if name == TITLE:
            columns[TITLE] = pc.if_else(pc.equal(titles := _text(table[TITLE]), ""), None, titles)
            continue
        cells = _cells(table[name])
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
    return Described(pa.table(columns), tuple(fields), tuple(notes))


def _ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    with connect() as database:
        ids = database.from_arrow(pa.table({"id": column}))
        return ids.select(as_id(ids, "id")).to_arrow_table().column(0)


def check_kinds(kinds: Mapping[str, str], columns: list[str]) -> None:
    for name, kind in kinds.items():
        if name not in columns:
            raise UserError(
                f"no item or user column is called {name!r}; there are: {', '.join(columns)}", "fields"
            )
        if kind not in KINDS:
            raise UserError(f"{name} cannot be {kind!r}: choose from {', '.join(KINDS)}", "fields")


def map_distinct(
    cells: pa.ChunkedArray, function: Callable[[str], Any], result: pa.DataType
) -> pa.ChunkedArray:
    """`function` of each cell that is not null, called once per distinct value."""
    distinct = cells.unique().drop_null()
    mapped = pa.chunked_array([[function(cell) for cell in distinct.to_pylist()]], result)
    return mapped.take(pc.index_in(cells, distinct))


def as_cells(values: Iterable[Any]) -> pa.ChunkedArray:
    """Python values of mixed types as text, with lists as JSON."""
    nested = (list, tuple, dict)
    written = (json.dumps(value, default=str) if isinstance(value, nested) else value for value in values)
    return pa.chunked_array([[None if value is None else str(value) for value in written]], pa.string())


def split(cell: str, separator: str = "|") -> list[str]:
    """The distinct values of "a|b", or of a list written as JSON or Python, however nested."""
    values = _listed(cell)
    stripped = (value.strip() for value in (cell.split(separator) if values is None else values))
    return list(dict.fromkeys(value for value in stripped if value))


def _guess(name: str, cells: pa.ChunkedArray) -> str:
    """A kind of field, or why the column is none."""
    cells = cells.drop_null()
    picked = cells.take(np.unique(np.linspace(0, len(cells) - 1, SAMPLE).astype(int)))
    sample, words = picked.to_pylist(), re.sub(r"\W+", "_", name.lower())
    numbers = _numbers(picked).drop_null().to_numpy()
    all_differ = len(cells) >= ENOUGH and len(cells.unique()) >= 0.98 * len(cells)
    coded = CODE_NAME.search(words) or any(re.match(r"0\d+$", cell) for cell in sample)
    if len(numbers) >= MOSTLY * len(sample) and not coded:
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
    separator = _separator(sample)
    values = [value for cell in sample for value in split(cell, separator or "|")]
    if values and np.mean([len(value.split()) + len(value) // 40 for value in values]) > LONG_TEXT:
        return "free text"
    if separator:
        return "multi"
    return "differs in every row" if all_differ else "single"


def _separator(sample: list[str]) -> str | None:
    """What parts a cell's values. A comma or a semicolon does only if the parts recur more than the cells."""
    if np.mean(["|" in cell or _listed(cell) is not None for cell in sample]) >= 0.01:
        return "|"
    for separator in ";,":
        parts = [part for cell in set(sample) for part in split(cell, separator)]
        if np.mean([separator in cell for cell in sample]) >= 0.05 and len(set(parts)) < 0.75 * len(parts):
            return separator
    return None


def _listed(cell: str) -> list[str] | None:
    if not cell.startswith("["):
        return None
    for parse in json.loads, ast.literal_eval:
        try:
            return list(_leaves(parse(cell)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    elif value is not None:
        yield str(value.get("name", value) if isinstance(value, dict) else value)


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        return as_cells(column.to_pylist())
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    return pc.utf8_trim_whitespace(column.cast(pa.string()))


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text, with the usual ways to write "unknown" as null."""
    text = _text(column)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), BLANKS), None, text)


def _numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A date counts as its year."""
    year = f"try_cast(regexp_extract(cell, '{DATE}', 1) || regexp_extract(cell, '{DATE}', 2) AS DOUBLE)"
    numbers = _select(cells, f"coalesce({as_number('cell')}, {year})")
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def _lists(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    sample = cells.drop_null()[:SAMPLE].to_pylist()
    separator = _separator(sample) or max("|;,", key="".join(sample).count)
    parts = f"""CASE WHEN cell NOT LIKE '[%' THEN string_split(cell, '{separator}')
        WHEN cell LIKE '["%' THEN try(json_extract_string(cell, '$[*]')) END"""
    tidy = f"list_filter(list_transform({parts}, lambda part: trim(part)), lambda part: part != '')"
    plain = _select(cells, tidy).cast(pa.list_(pa.string()))
    others = pc.if_else(plain.is_null(), cells, None)
    return pc.coalesce(plain, map_distinct(others, lambda cell: split(cell, separator), plain.type))


def _select(cells: pa.ChunkedArray, expression: str) -> pa.ChunkedArray:
    with connect() as database:
        return database.from_arrow(pa.table({"cell": cells})).select(expression).to_arrow_table().column(0)


CONVERTERS: dict[str, Callable[[pa.ChunkedArray], pa.ChunkedArray]] = {
    "single": lambda cells: cells,
    "multi": _lists,
    "numeric": _numbers,
}
