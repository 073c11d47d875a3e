"""Excel and OpenDocument spreadsheets."""

import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from recsys_etl.blocks import RowBlock, find_header, from_cells
from recsys_etl.files import File, check_growth
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.picking import NoHeaderError, Picker


def read_workbook(stream: IO[bytes], pick: Picker, file: File) -> Iterator[RowBlock]:
    """Read the one sheet that has the wanted columns."""
    sheets, headers, complaints = _sheets(stream, file), {}, []
    for name, rows in sheets.items():
        try:
            headers[name] = find_header(list(rows.values()), list(rows), pick, "row")
        except NoHeaderError as complaint:
            complaints.append((len(rows), complaint))
    if not headers:
        raise max(complaints, key=lambda complaint: complaint[0])[1]
    if len(headers) > 1:
        choices = " ".join(f"'{file.name}#{name}'" for name in headers)
        raise UserError(f"several sheets fit. Give those that you mean, as in: {choices}")
    [(name, header)] = headers.items()
    rows = sheets.pop(name)
    header = header._replace(other_sheets=[other for other in sheets if sheets[other]])
    yield from_cells(pa.array(list(rows.values()), pa.list_(pa.string())), np.array(list(rows)), header)


def _sheets(stream: IO[bytes], file: File) -> dict[str, dict[int, list[str]]]:
    """Each sheet's rows that hold anything, by number."""
    if zipfile.is_zipfile(stream):
        check_growth(file, sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist()))
    stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(stream)
        if file.sheet and file.sheet not in book.sheet_names:
            raise UserError(f"{file.name} has no sheet {file.sheet!r}, only {', '.join(book.sheet_names)}")
        return {name: _rows(book, name) for name in ([file.sheet] if file.sheet else book.sheet_names)}
    except CalamineError as error:
        raise UserError(f"{file.name} cannot be read as a spreadsheet ({error}): save it again") from None


def _rows(book: CalamineWorkbook, sheet: str) -> dict[int, list[str]]:
    rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
    return {number: list(map(_text, row)) for number, row in enumerate(rows, 1) if row.count("") < len(row)}


def _text(cell: Any) -> str:
    """A spreadsheet keeps 15 digits: a longer number stays in exponent form, to be seen as rounded."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
