"""JSON lines, JSON arrays, and the lines of Python literals in which Amazon's 2014 metadata comes."""

import ast
import json
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import ConstantExpression, DuckDBPyConnection

from recsys_etl.blocks import Header, RowBlock, flag
from recsys_etl.lines import Lines
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns import NoHeaderError, Picker
from recsys_meta.ingest.engine import connect

UNREADABLE = "unreadable line"
NOT_RECORDS = "JSON must hold one record a line, or one array of records"


def read_records(
    start: Lines, more: Iterator[Lines], pick: Picker, name: str, unit: str = "line"
) -> Iterator[RowBlock]:
    """Every value comes as text, and a list as its JSON. The first block of lines gives the keys."""
    header = None
    with connect() as database:
        for lines in chain([start], more):
            filled = pc.invert(pc.ascii_is_space(lines.text))
            text = _as_json(lines.text)
            if header is None:
                keys = _keys(database, text)
                if not keys or (len(keys) == 1 and len(text) == 1):  # as in {"data": [...]}
                    raise NoHeaderError(NOT_RECORDS)
                header = Header(keys, pick(keys), unit=unit)
            table, unreadable = _values(database, text, header)
            if pc.all(pc.match_substring_regex(table.column(0)[:10], r'^(\{"|\[)')).as_py():
                raise NoHeaderError(f"its ids are lists or objects, but {NOT_RECORDS}")
            if lines.ends_abruptly and unreadable[-1].as_py() and "{" in lines.text[-1].as_py():
                raise UserError(
                    f"{name} is cut off in line {lines.numbers[-1]}: export it again, or remove that line"
                )
            numbers = lines.numbers[filled.to_numpy(zero_copy_only=False)]
            yield RowBlock(table.filter(filled), numbers, flag(unreadable, UNREADABLE).filter(filled), header)


def read_array(start: Lines, more: Iterator[Lines], pick: Picker, name: str) -> Iterator[RowBlock]:
    content = "".join(text for lines in chain([start], more) for text in lines.text.to_pylist())
    try:
        records = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON ({error}): mend it, or export it again") from None
    if not isinstance(records, list) or not records:
        raise NoHeaderError(NOT_RECORDS)
    lines = Lines(pa.array([json.dumps(record) + "\n" for record in records], pa.string()), 1)
    return read_records(lines, iter(()), pick, name, "record")


def _as_json(text: pa.StringArray) -> pa.StringArray:
    literal = pc.starts_with(text, "{'")
    if not literal.true_count:
        return text
    converted = [_literal_as_json(line) for line in text.filter(literal).to_pylist()]
    return pc.replace_with_mask(text, literal, pa.array(converted, pa.string()))


def _literal_as_json(line: str) -> str:
    try:
        return json.dumps(ast.literal_eval(line))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return line


def _keys(database: DuckDBPyConnection, text: pa.StringArray) -> list[str]:
    found = database.from_arrow(pa.table({"text": text})).select("try(json_keys(text))").to_arrow_table()
    return pc.list_flatten(found.column(0)).unique().to_pylist()


def _values(database: DuckDBPyConnection, text: pa.StringArray, header: Header) -> tuple[pa.Table, pa.Array]:
    places = header.layout.places
    pointers = ["/" + header.names[place].replace("~", "~0").replace("/", "~1") for place in places.values()]
    quoted = ", ".join(str(ConstantExpression(pointer)) for pointer in pointers)
    query = database.from_arrow(pa.table({"text": text})).select(
        f"try(json_extract_string(text, [{quoted}]))"
    )
    found = query.to_arrow_table().column(0).combine_chunks()
    return pa.table({name: pc.list_element(found, at) for at, name in enumerate(places)}), found.is_null()
