"""JSON lines, JSON arrays, and the lines of Python literals in which Amazon's 2014 metadata comes."""

import ast
import json
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import ConstantExpression

from recsys_etl import messages
from recsys_etl.blocks import UNREADABLE, Header, RowBlock, flag
from recsys_etl.lines import LONGEST_LINE, Lines
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.nesting import Flattening, Path, Shape, choose, unnested
from recsys_meta.ingest.columns.picking import NoHeaderError, Picker
from recsys_meta.ingest.engine import select

NOT_RECORDS = "JSON must hold one record a line, or one array of records"
BETWEEN_RECORDS = re.compile(r"[\s,]*")


def read_records(
    start: Lines, more: Iterator[Lines], pick: Picker, name: str, unit: str = "line"
) -> Iterator[RowBlock]:
    """Every value comes as text, and a list as its JSON. The first block of lines gives the keys."""
    if header := messages.find_header(start, pick, unit):
        yield from (messages.read_block(lines, header, name) for lines in chain([start], more))
        return
    flattening, layout = choose(_shape(start), pick)
    header = Header(flattening.names, layout, unit=unit)
    for lines in chain([start], more):
        block = _read_block(lines, flattening, header)
        if lines.ends_abruptly and block.problems[-1:].null_count == 0 and "{" in lines.text[-1].as_py():
            raise lines.cut_off(name)
        yield block


def read_array(start: Lines, more: Iterator[Lines], pick: Picker, name: str) -> Iterator[RowBlock]:
    blocks = _array_as_lines(chain([start], more), name)
    if (first := next(blocks, None)) is None:
        raise NoHeaderError(NOT_RECORDS)
    return read_records(first, blocks, pick, name, "record")


def _shape(lines: Lines) -> Shape:
    records = "if(try(json_type(cell)) = 'OBJECT', cell, NULL)::JSON"
    structure = select(_as_json(lines.text), f"json_group_structure({records})")
    shape = json.loads(structure[0].as_py() or "null")
    if not isinstance(shape, dict) or not shape:
        raise NoHeaderError(NOT_RECORDS)
    if len(lines.text) == 1 and (
        len(shape) == 1 or not any(isinstance(held, str) for held in shape.values())
    ):
        raise NoHeaderError(NOT_RECORDS)  # as in {"data": [...]}
    return shape


def _read_block(lines: Lines, flattening: Flattening, header: Header) -> RowBlock:
    filled = pc.invert(pc.ascii_is_space(lines.text)).to_numpy(zero_copy_only=False)
    text = lines.text if filled.all() else lines.text.filter(filled)
    outer, inner = flattening.parted(header.layout.places)
    listed = [flattening.listed] if flattening.listed else []
    values, is_unreadable = _extract(_as_json(text), [*outer.values(), *listed])
    columns, rows = dict(zip(outer, values, strict=False)), np.arange(len(text))
    if listed:
        entries, rows = unnested(select(values[-1], "try(json_extract_string(cell, '$[*]'))"))
        columns = {name: cells.take(rows) for name, cells in columns.items()}
        are_records = any(inner.values())
        within = _extract(entries, list(inner.values()))[0] if are_records else [entries] * len(inner)
        columns |= dict(zip(inner, within, strict=True))
    table = pa.table({name: columns[name] for name in header.layout.places})
    return RowBlock(table, lines.numbers[filled][rows], flag(is_unreadable, UNREADABLE).take(rows), header)


def _extract(records: pa.Array | pa.ChunkedArray, paths: list[Path]) -> tuple[list[pa.Array], pa.Array]:
    """The values at each path, and which records are no JSON."""
    pointers = ("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path) for path in paths)
    listed = ", ".join(str(ConstantExpression(pointer)) for pointer in pointers)
    found = select(records, f"try(json_extract_string(cell, [{listed}]))").combine_chunks()
    return [pc.list_element(found, place) for place in range(len(paths))], found.is_null()


def _array_as_lines(blocks: Iterator[Lines], name: str) -> Iterator[Lines]:
    """Each record as a line, a block at a time."""
    decoder = json.JSONDecoder()
    rest, count, is_open = "", 0, False
    for block in blocks:
        text, records = rest + "".join(block.text.to_pylist()), []
        if not is_open and not text.lstrip().startswith("["):
            raise NoHeaderError(NOT_RECORDS)
        at = 0 if is_open else text.index("[") + 1
        is_open = True
        while True:
            at += len(BETWEEN_RECORDS.findall(text[at : at + 200])[0])
            try:
                _, end = decoder.raw_decode(text, at)
            except (ValueError, RecursionError):  # the array ends, or the record does in the next block
                break
            records.append(text[at:end].replace("\n", " ") + "\n")
            at = end
        rest = text[at:]
        if records:
            yield Lines(pa.array(records, pa.string()), count + 1)
        count += len(records)
        if len(rest) > LONGEST_LINE:
            break
    if rest.strip() != "]":
        raise UserError(f"{name} is not valid JSON after record {count}: mend it, or export it again")


def _as_json(text: pa.StringArray) -> pa.StringArray:
    literal = pc.starts_with(text, "{'")
    converted = [_literal_as_json(line) for line in text.filter(literal).to_pylist()]
    return pc.replace_with_mask(text, literal, pa.array(converted)) if converted else text


def _literal_as_json(line: str) -> str:
    try:
        return json.dumps(ast.literal_eval(line))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return line
