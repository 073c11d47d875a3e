"""Reads a table from a file in any supported format, a batch of rows at a time."""

import io
import re
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_etl.blocks import Header, RowBlock, with_footer
from recsys_etl.delimited import read_delimited
from recsys_etl.files import File, decompressed, naming_damage
from recsys_etl.lines import Lines, read_lines
from recsys_etl.records import read_array, read_records
from recsys_etl.workbooks import read_workbook
from recsys_meta.ingest.columns.nesting import choose, shape_of
from recsys_meta.ingest.columns.picking import NoHeaderError, Picker

TABLE_FILES = (
    r"(?!readme|licen[cs]e).*\.(csv|tsv|tab|txt|dat|data|inter|jsonl?|ndjson|parquet|pq|xls[xmb]?|ods)"
)
BLOCK = 8 << 20  # bytes of text at a time
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Advance = Callable[[int], None]  # told how many more bytes of the file were read


def read_table(
    file: File, pick: Picker, encoding: str | None = None, advance: Advance | None = None, block: int = BLOCK
) -> Generator[RowBlock, None, None]:
    """At least one batch. The format is told by the content, not the name."""
    with naming_damage(file), file.stored() as stored, decompressed(stored, file) as stream:
        done = 0
        try:
            for batch in _batches(stream, file, pick, encoding, block):
                yield with_footer(batch)
                if advance and (reached := stored.tell()) > done:
                    advance(reached - done)
                    done = reached
        except NoHeaderError as error:
            raise NoHeaderError(f"cannot read {file.name}: {error}") from None


def _batches(
    stream: io.BufferedReader, file: File, pick: Picker, encoding: str | None, block: int
) -> Iterator[RowBlock]:
    if stream.peek().startswith(b"PAR1"):
        seeks_cheaply = isinstance(stream.raw, io.BufferedReader) and not file.members
        return _read_parquet(stream if seeks_cheaply else io.BytesIO(stream.read()), pick)
    if stream.peek().startswith(WORKBOOK_STARTS):
        return read_workbook(io.BytesIO(stream.read()), pick, file)
    blocks = _ahead(read_lines(stream, file.name, encoding, block))
    if (start := next(blocks, None)) is None:
        raise NoHeaderError("it is empty")
    top = "".join(start.text[:20].to_pylist())
    if "\0" in start.text[0].as_py():
        raise NoHeaderError(
            "it is not text, Parquet or a spreadsheet. If it is UTF-16, give --encoding utf-16-le"
        )
    if re.match(r"""\s*([^\s[].*\n)?\{\s*["']""", top):
        return read_records(start, blocks, pick, file.name)
    if re.match(r"\s*\[\s*\{", top) or file.matches(r".*\.json"):
        return read_array(start, blocks, pick, file.name)
    return read_delimited(start, blocks, pick, file.name)


def _ahead(blocks: Iterator[Lines]) -> Iterator[Lines]:
    """Read and decompress the next block while this one is parsed."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = reader.submit(next, blocks, None)
            yield block


def _read_parquet(stream: IO[bytes], pick: Picker) -> Iterator[RowBlock]:
    parquet = pq.ParquetFile(stream, pre_buffer=False)
    flattening, layout = choose(shape_of(parquet.schema_arrow), pick)
    header = Header(flattening.names, layout, unit="row")
    paths = [flattening.paths[place] for place in layout.places.values()]
    wanted = list(dict.fromkeys(path[0] for path in (*paths, flattening.listed) if path))
    empty = [parquet.schema_arrow.empty_table()]
    first = 1
    for records in parquet.iter_batches(columns=wanted) if parquet.metadata.num_rows else empty:
        table, rows = flattening.flatten(records, layout.places)
        yield RowBlock(table, first + rows, pa.nulls(len(table), pa.string()), header)
        first += len(records)
