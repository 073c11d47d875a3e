"""Reads the cells of an item or user table as text, numbers or lists, however they are written."""

import ast
import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import UserError
from recsys_meta.ids import ROUNDED
from recsys_meta.ingest.columns.values import as_id, as_number, as_time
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


def as_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A date counts as its year. The cells that show their decimal mark tell how to read 1,299 and 1.299."""
    bare = pc.replace_substring_regex(cells, r"^[$€£] ?| ?[$€£%]$", "")
    bare = pc.replace_substring_regex(bare, r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2")
    comma, point = (
        pc.any(pc.match_substring_regex(bare, rf"\d\{mark}(\d\d?|\d{{4,}})$")).as_py() for mark in ",."
    )
    groups = " '" + ("" if comma == point else "." if comma else ",")
    grouped = pc.match_substring_regex(bare, rf"^-?[1-9]\d{{0,2}}([{groups}]\d{{3}})+([.,]\d+)?$")
    bare = pc.if_else(grouped, pc.replace_substring_regex(bare, f"[{groups}]", ""), bare)
    if comma and not point:
        bare = pc.replace_substring_regex(bare, r"^(-?\d+),(\d+)$", r"\1.\2")
    year = f"try_cast(regexp_extract(cell, '{YEAR}', 1) || regexp_extract(cell, '{YEAR}', 2) AS DOUBLE)"
    numbers = select(bare, f"coalesce({as_number('cell')}, {year})")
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
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)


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
