"""What every format is read into, and how rows of cells become that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.ingest.columns.picking import Layout, NoHeaderError, Picker
from recsys_meta.ingest.events.cleaning import HEADER

HEADER_SEARCH = 50  # rows
UNREADABLE = "unreadable line"
FOOTERS = ("total", "totals", "grand total", "```")


class Header(NamedTuple):
    names: Sequence[str]
    layout: Layout
    line: int = 0  # 0 if no row holds the names
    unit: str = "line"
    other_sheets: Sequence[str] = ()  # those of a workbook that hold something, and were not read


class RowBlock(NamedTuple):
    table: pa.Table  # the wanted columns
    lines: np.ndarray  # int64 [rows]
    problems: pa.Array  # string [rows]: null, or why the row is of no use
    header: Header


def find_header(
    rows: Sequence[Sequence[str]], lines: Sequence[int], pick: Picker, unit: str = "line"
) -> Header:
    """The first row that has the wanted columns. If there is none, the complaint is about the fullest."""
    complaints = [(0, NoHeaderError("it is empty"))]
    for row, line in zip(rows[:HEADER_SEARCH], lines, strict=False):
        names = [cell.strip() for cell in row]
        try:
            layout = pick(names)
            return Header(names, layout, line if layout.has_header else 0, unit)
        except NoHeaderError as complaint:
            complaints.append((sum(map(bool, names)), complaint))
    raise max(complaints, key=lambda complaint: complaint[0])[1]


def from_cells(rows: pa.ListArray, lines: np.ndarray, header: Header) -> RowBlock:
    """The rows below the header that hold anything. Short rows end in nulls; long rows are a problem."""
    cells, offsets = rows.values, rows.offsets.to_numpy()
    starts, stops = offsets[:-1], offsets[1:]
    filled = (pc.binary_length(cells).to_numpy() > 0) & ~pc.ascii_is_space(cells).to_numpy(
        zero_copy_only=False
    )
    filled_before = np.r_[0, filled.cumsum()]
    kept = (filled_before[stops] > filled_before[starts]) & (lines > header.line)
    starts, stops = starts[kept], stops[kept]
    columns = {
        name: cells.take(pa.array(starts + place, mask=starts + place >= stops))
        for name, place in header.layout.places.items()
    }
    too_long = filled_before[stops] > filled_before[np.minimum(starts + len(header.names), stops)]
    problems = flag(too_long, "too many columns")
    if header.line:
        name, place = next(iter(header.layout.places.items()))
        problems = pc.coalesce(flag(pc.equal(columns[name], header.names[place]), HEADER), problems)
    return RowBlock(pa.table(columns), lines[kept], problems, header)


def with_footer(batch: RowBlock) -> RowBlock:
    """A last row of totals is no user's or item's."""
    last_id = batch.table.column(0)[-1].as_py() if len(batch.table) else None
    if str(last_id).strip().lower() not in FOOTERS:
        return batch
    return batch._replace(problems=pa.concat_arrays([batch.problems[:-1], pa.array(["footer"])]))


def flag(rows: np.ndarray | pa.Array, problem: str) -> pa.Array:
    return pc.if_else(rows, problem, None)
