"""Reads the cells of an item or user table as text, numbers or lists, however they are written."""

import ast
import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import UserError
from recsys_meta.ids import ROUNDED
from recsys_meta.ingest.columns.dependence import commonest
from recsys_meta.ingest.columns.numbers import TELLING_CELLS, Mark, as_quantity, decimal_mark
from recsys_meta.ingest.columns.values import as_id, as_time
from recsys_meta.ingest.engine import select

SAMPLE = 5_000  # cells that a guess reads
BLANKS = ["", "-", "n/a", "#n/a", "nan", "none", "null", "\\n", "[]", "#div/0!", "#value!", "#ref!"]
BLANKS += ["(not set)", "(none)", "(null)", "(blank)", "undefined", "<na>", '=""']
YEAR = r"^(\d{4})[-/]\d\d?[-/]\d|^(?:\d\d?[-./ ]\w{1,9}|[A-Z][a-z]+ \d\d?,?)[-./ ](\d{4})\b"


def as_ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return select(column, lambda rows: as_id(rows, "cell"))


def refuse_rounded(ids: pa.ChunkedArray, key: str) -> None:
    """Ids that went through a number type would silently merge."""
    if rounded := ids.filter(pc.match_substring_regex(ids, ROUNDED)):
        noun = key.removesuffix("_id")
        raise UserError(f"the {noun} id {rounded[0]} was rounded to a number: export the ids as text")


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as trimmed text, with one spelling of each accent and space."""
    if pa.types.is_nested(column.type):
        column = as_cells(column.to_pylist())
    elif pa.types.is_duration(column.type):
        column = select(column, "epoch(cell)")
    try:
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # such as the bytes of a picture
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    return mend(
        text,
        pc.invert(pc.string_is_ascii(text)),
        lambda cell: unicodedata.normalize("NFC", cell).replace("\u00a0", " "),
    )


def known_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """With the usual ways to write "unknown" as null."""
    text = as_text(column)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(BLANKS)), None, text)


def as_numbers(cells: pa.ChunkedArray, mark_in_table: Mark | None = None) -> pa.ChunkedArray:
    """A date counts as its year."""
    marked = cells.filter(pc.match_substring_regex(cells, "[.,]")).unique()
    telling = [*cells.drop_null()[:TELLING_CELLS].unique().to_pylist(), *marked[:TELLING_CELLS].to_pylist()]
    number = as_quantity("cell", decimal_mark(telling, mark_in_table))
    year = f"try_cast(regexp_extract(cell, '{YEAR}', 1) || regexp_extract(cell, '{YEAR}', 2) AS DOUBLE)"
    numbers = select(cells, f"coalesce({number}, {year})")
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def as_years(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Also of dates written as numbers, such as a spreadsheet's days. A year of 0 is unknown."""
    numbers = as_numbers(cells)
    numbers = pc.if_else(pc.equal(numbers, 0), None, numbers)
    if (pc.approximate_median(numbers).as_py() or 0) < 10_000:
        return numbers
    if pc.max(pc.abs(numbers)).as_py() < 80_000:  # days, of which those before 1927 have only four digits
        return select(numbers, "try(year(DATE '1899-12-30' + cell::INTEGER))::DOUBLE")
    return select(numbers, lambda rows: f"try(year({as_time(rows, 'cell', None)}))::DOUBLE")


def with_one_spelling(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Words that differ only in case, width or a full stop get their commonest spelling. Codes stay."""
    spellings, counts = cells.drop_null().value_counts().flatten()
    folded = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(spellings, "NFKC")), ".")
    is_word = pc.match_substring_regex(folded, r"^\D{4,}$")
    usual = commonest(pa.table({"folded": folded, "spelling": spellings, "count": counts}).filter(is_word))
    respelled = usual["spelling"].take(pc.index_in(folded, usual["folded"]))
    return pc.coalesce(respelled.take(pc.index_in(cells, spellings)), cells)


def as_prose(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the markup of shops' descriptions."""
    marked = pc.match_substring_regex(cells, r"</\w+>|<br|&#?\w+;")
    return mend(cells, marked, lambda cell: " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", cell)).split()))


def as_lists(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    sample = cells.drop_null()[:SAMPLE].to_pylist()
    separator = find_separator(sample) or max("|;,", key="".join(sample).count)
    parts = f"""CASE WHEN cell NOT LIKE '[%' THEN string_split(cell, '{separator}')
        WHEN cell LIKE '["%' THEN try(json_extract_string(cell, '$[*]')) END"""
    tidy = f"list_filter(list_transform({parts}, lambda part: trim(part)), lambda part: part != '')"
    plain = select(cells, tidy).cast(pa.list_(pa.string()))
    others = pc.if_else(plain.is_null(), cells, None)
    return pc.coalesce(plain, _map_distinct(others, lambda cell: split(cell, separator), plain.type))


def as_vectors(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """From lists, or text such as JSON's or NumPy's. One with a gap, or of an unusual length, is null."""
    listed = "cell"
    if not pa.types.is_nested(column.type):
        listed = r"regexp_split_to_array(trim(cell::VARCHAR, '[]{}() ' || chr(10)), '[\s,;]+')"
    vectors = select(column, f"try_cast({listed} AS FLOAT[])").cast(pa.list_(pa.float32()))
    whole = select(vectors, "if(len(cell) = list_count(cell) AND isfinite(list_sum(cell)), len(cell), NULL)")
    usual = pc.mode(whole).field("mode").to_pylist()
    return pc.if_else(pc.is_in(whole, pa.array(usual, whole.type)), vectors, None)


def mend(cells: pa.ChunkedArray, needed: pa.ChunkedArray, function: Callable[[str], str]) -> pa.ChunkedArray:
    """Apply a slow function to the few cells that need it."""
    return pc.coalesce(_map_distinct(pc.if_else(needed, cells, None), function, pa.string()), cells)


def _map_distinct(
    cells: pa.ChunkedArray, function: Callable[[str], Any], result: pa.DataType
) -> pa.ChunkedArray:
    """`function` of each cell that is not null, called once per distinct value."""
    distinct = cells.unique().drop_null()
    mapped = pa.chunked_array([[function(cell) for cell in distinct.to_pylist()]], result)
    return mapped.take(pc.index_in(cells, distinct))


def as_cells(values: Iterable[Any]) -> pa.ChunkedArray:
    """Python values of mixed types as text, with lists as JSON."""
    return pa.chunked_array([[None if value is None else _written(value) for value in values]], pa.string())


def _written(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str)
    if isinstance(value, bytes | memoryview):  # such as a UUID, or MySQL's BIT(1)
        return str(bytes(value)[0]) if len(value) == 1 else value.hex()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, Decimal):
        return re.sub(r"\.0+$", "", f"{value:f}")
    return str(value)


def split(cell: str, separator: str = "|") -> list[str]:
    """The distinct values of "a|b", or of a list written as JSON or Python, however nested."""
    values = _listed(cell)
    stripped = (value.strip() for value in (cell.split(separator) if values is None else values))
    return list(dict.fromkeys(value for value in stripped if value))


def find_separator(sample: list[str]) -> str | None:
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
