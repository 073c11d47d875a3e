"""CSV and its kin, with any usual separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_etl.blocks import HEADER_SEARCH, Header, RowBlock, find_header, from_cells
from recsys_etl.lines import Lines
from recsys_meta.ingest.columns.picking import NoHeaderError, Picker
from recsys_meta.ingest.engine import connect
from recsys_meta.schema import TIMESTAMP

SEPARATORS = ("::", "\t", ",", ";", "|")
LONGEST_CELL = 1 << 22
SWALLOWED = 4  # lines in one quoted row that are no coincidence, if each is a full row by itself
SNIFF = "SELECT Escape FROM sniff_csv(?, delim=?, skip=?, quote=?, sample_size=-1, ignore_errors=true)"
ESCAPED = r'\\(?:(\\)|("))'


def read_delimited(start: Lines, more: Iterator[Lines], pick: Picker, name: str) -> Iterator[RowBlock]:
    csv.field_size_limit(LONGEST_CELL)
    separator, header = _dialect(start, pick)
    escaped, unfinished = _escapes_quotes(start, separator, header), start.text[:0]
    for block, following in pairwise(chain([start], more, [start._replace(text=unfinished)])):
        text = pc.replace_substring_regex(block.text, ESCAPED, r"\1\2\2") if escaped else block.text
        lines = Lines(pa.concat_arrays([unfinished, text]), block.first - len(unfinished))
        rows, numbers, unfinished = _split(lines, separator, at_end=not following.text)
        batch = from_cells(rows, numbers, header)
        if block.ends_abruptly and _is_cut_off(rows[-1].as_py(), batch):
            raise lines.cut_off(name)
        yield batch


def _dialect(start: Lines, pick: Picker) -> tuple[str, Header]:
    """The first separator that gives the wanted columns, trying the commonest first."""
    top = Lines(start.text[: HEADER_SEARCH * 4], start.first)
    texts = top.text.to_pylist()
    counts = Counter(separator for separator in SEPARATORS for text in texts if separator in text)
    complaints = []
    for separator in [separator for separator, _ in counts.most_common()] or [",", " "]:
        rows, numbers, _ = _split(top, separator, at_end=True)
        try:
            return separator, find_header(rows[:HEADER_SEARCH].to_pylist(), numbers.tolist(), pick)
        except NoHeaderError as complaint:
            complaints.append(complaint)
    raise complaints[0]


def _escapes_quotes(start: Lines, separator: str, header: Header) -> bool:
    """Whether a quote in a cell follows a backslash, as MySQL writes it."""
    if rb"\"" not in (text := start.text.buffers()[2].to_pybytes()):
        return False
    with TemporaryDirectory() as folder, connect() as database, suppress(duckdb.Error):
        (path := Path(folder, "start")).write_bytes(text)
        return database.execute(SNIFF, [str(path), separator, header.line, '"']).fetchall() == [("\\",)]
    return False


def _split(lines: Lines, separator: str, at_end: bool) -> tuple[pa.ListArray, np.ndarray, pa.Array]:
    """Rows of cells, the line that each starts on, and the last lines if a quote is still open in them."""
    if separator == "::" or b'"' not in lines.text.buffers()[2].to_pybytes():
        return _split_plainly(lines.text, separator), lines.numbers, lines.text[:0]
    if (one_a_line := _split_with_few_quotes(lines.text, separator)) is not None:
        return one_a_line, lines.numbers, lines.text[:0]
    texts = lines.text.to_pylist()
    cells: list[str] = []
    ends, starts, done = [0], [], 0
    while done < len(texts):
        resumed = done
        pending = map(texts.__getitem__, range(done, len(texts)))
        reader = csv.reader(pending, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                stop = resumed + reader.line_num
                if stop - done >= SWALLOWED and _are_rows(texts[done:stop], separator, len(row)):
                    raise csv.Error("two stray quotes")
                cells += row
                ends.append(len(cells))
                starts.append(done)
                done = stop
        except csv.Error as error:
            if "end of data" in str(error) and not at_end:
                break
            # A quote that is no quoting, as in `"Heroes" (live)`, must not swallow the lines after it.
            cells += [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in texts[done].split(separator)]
            ends.append(len(cells))
            starts.append(done)
            done += 1
    rows = pa.ListArray.from_arrays(ends, pa.array(cells, pa.string()))
    return rows, np.array(starts, np.int64) + lines.first, lines.text[done:]


def _split_plainly(text: pa.StringArray, separator: str) -> pa.ListArray:
    return pc.split_pattern(pc.ascii_rtrim(text, "\n"), separator)


def _split_with_few_quotes(text: pa.StringArray, separator: str) -> pa.ListArray | None:
    """Parses only the lines that have quotes. None if they are many, or if one is no row by itself."""
    places = np.flatnonzero(pc.match_substring(text, '"'))
    if separator == " " or len(places) > len(text) / 2:  # several spaces in a row are one separator
        return None
    reader = csv.reader(
        text.take(places).to_pylist(), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        quoted = list(reader)
    except csv.Error:
        return None
    if len(quoted) < len(places):
        return None
    plain, order = _split_plainly(text, separator), np.arange(len(text))
    order[places] = len(text) + np.arange(len(places))
    return pa.concat_arrays([plain, pa.array(quoted, plain.type)]).take(order)


def _are_rows(texts: list[str], separator: str, columns: int) -> bool:
    return columns > 2 and all(text.count(separator) == columns - 1 for text in texts)


def _is_cut_off(last_row: list[str], batch: RowBlock) -> bool:
    """Whether a last line without a line end stops early, or in the middle of a timestamp."""
    places = batch.header.layout.places
    if TIMESTAMP not in places or len(batch.table) < 2 or not "".join(last_row).strip():
        return False
    times = batch.table[TIMESTAMP]
    shortest = pc.min(pc.binary_length(times[:-1])).as_py() or 0
    last = (times[-1].as_py() or "").strip()
    in_digits = last.isdigit() and len(last) < min(shortest, 9) and shortest >= 9
    return in_digits or 1 < len(last_row) <= places[TIMESTAMP]
