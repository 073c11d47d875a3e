"""Excel and OpenDocument spreadsheets."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from etl.batches import Batch, find_header, from_cells
from etl.columns import NoHeaderError, Picker
from etl.files import File
from recsys_meta.errors import UserError


def read_workbook(stream: IO[bytes], pick: Picker, file: File) -> Iterator[Batch]:
    """Read the one sheet that has the wanted columns."""
    fitting, complaints = {}, []
    for sheet, rows in _sheets(stream, file).items():
        try:
            fitting[sheet] = rows, find_header(rows, range(1, len(rows) + 1), pick, "row")
        except NoHeaderError as complaint:
            complaints.append((len(rows), complaint))
    if not fitting:
        raise max(complaints, key=lambda complaint: complaint[0])[1]
    if len(fitting) > 1:
        raise UserError(f"the sheets {', '.join(fitting)} all fit: choose as in '{file.name}#{min(fitting)}'")
    [(rows, header)] = fitting.values()
    yield from_cells(pa.array(rows, pa.list_(pa.string())), np.arange(1, len(rows) + 1), header)


def _sheets(stream: IO[bytes], file: File) -> dict[str, list[list[str]]]:
    try:
        book = CalamineWorkbook.from_filelike(stream)
        if file.sheet and file.sheet not in book.sheet_names:
            raise UserError(f"{file.name} has no sheet {file.sheet!r}, only {', '.join(book.sheet_names)}")
        names = [file.sheet] if file.sheet else book.sheet_names
        loaded = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        sheets = {name: sheet.to_python(skip_empty_area=False) for name, sheet in loaded.items()}
    except CalamineError as error:
        raise UserError(f"{file.name} cannot be read as a spreadsheet ({error}): save it again") from None
    return {name: [[_text(cell) for cell in row] for row in rows] for name, rows in sheets.items()}


def _text(cell: Any) -> str:
    """A spreadsheet keeps 15 digits: a longer number stays in exponent form, to be seen as rounded."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
