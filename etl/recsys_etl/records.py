"""JSON lines, JSON arrays, and the lines of Python literals in which Amazon's 2014 metadata comes."""

import ast
import json
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import ConstantExpression

from recsys_etl.blocks import Header, RowBlock, flag
from recsys_etl.lines import Lines
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.picking import NoHeaderError, Picker
from recsys_meta.ingest.engine import select
from recsys_meta.schema import ITEM_ID, USER_ID

UNREADABLE = "unreadable line"
NESTED = r'^(\{"|\[)'
NOT_RECORDS = "JSON must hold one record a line, or one array of records"


def read_records(
    start: Lines, more: Iterator[Lines], pick: Picker, name: str, unit: str = "line"
) -> Iterator[RowBlock]:
    """Every value comes as text, and a list as its JSON. The first block of lines gives the keys."""
    keys = pc.list_flatten(select(_as_json(start.text), "try(json_keys(cell))")).unique().to_pylist()
    if not keys or (len(keys) == 1 and len(start.text) == 1):  # as in {"data": [...]}
        raise NoHeaderError(NOT_RECORDS)
    header = Header(keys, pick(keys), unit=unit)
    places = header.layout.places
    pointers = ("/" + keys[place].replace("~", "~0").replace("/", "~1") for place in places.values())
    values = f"try(json_extract_string(cell, [{', '.join(map(str, map(ConstantExpression, pointers)))}]))"
    for lines in chain([start], more):
        found = select(_as_json(lines.text), values).combine_chunks()
        table = pa.table({name: pc.list_element(found, at) for at, name in enumerate(places)})
        nested = {
            name for name in places if pc.all(pc.match_substring_regex(table[name][:10], NESTED)).as_py()
        }
        if nested & {USER_ID, ITEM_ID} or len(nested) == len(places):
            raise NoHeaderError(f"its ids are lists or objects, but {NOT_RECORDS}")
        if lines.ends_abruptly and not found[-1].is_valid and "{" in lines.text[-1].as_py():
            raise lines.cut_off(name)
        filled = pc.invert(pc.ascii_is_space(lines.text)).to_numpy(zero_copy_only=False)
        problems = flag(found.is_null(), UNREADABLE).filter(filled)
        yield RowBlock(table.filter(filled), lines.numbers[filled], problems, header)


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
    converted = [_literal_as_json(line) for line in text.filter(literal).to_pylist()]
    return pc.replace_with_mask(text, literal, pa.array(converted)) if converted else text


def _literal_as_json(line: str) -> str:
    try:
        return json.dumps(ast.literal_eval(line))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return line
