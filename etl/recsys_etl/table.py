"""A team's own files: ratings, purchases or clicks, with optional tables of items and users."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from recsys_etl.files import File, find, named
from recsys_etl.sources import Source, read_whole
from recsys_etl.tables import TABLE_FILES, read_table
from recsys_meta.ingest.columns.picking import ColumnNames, Layout, NoHeaderError
from recsys_meta.ingest.items.side_tables import Side
from recsys_meta.ingest.survey import Survey
from recsys_meta.schema import ITEM_ID, USER_ID

SURVEYED = 1 << 19  # bytes


def read(
    ratings: Sequence[str],
    items: str | None = None,
    users: str | None = None,
    names: ColumnNames | None = None,
    title: str | None = None,
    kinds: Mapping[str, str] | None = None,
    encoding: str | None = None,
    items_id: str | None = None,
    users_id: str | None = None,
    drop_bad_rows: bool = False,
    day_first: bool | None = None,
    only_first_rows: bool = False,
) -> Source:
    """`title` is a column of the item table or, without one, of the ratings."""
    notes: list[str] = []
    given = {ITEM_ID: (items, items_id), USER_ID: (users, users_id)}
    side_files = {key: table_files([source], notes) for key, (source, _) in given.items() if source}
    files = table_files(ratings, notes)
    if side_files.get(ITEM_ID) == files and not items_id:  # a log describes its items without being asked
        del side_files[ITEM_ID]
    files = [file for file in files if not any(file in side for side in side_files.values())] or files
    names = replace(names or ColumnNames(), title=None if ITEM_ID in side_files else title)
    first_rows = _first_rows(files[0], names, encoding)
    survey = Survey(first_rows, names)
    tables: dict[str, pa.Table] = {}
    for key, found in side_files.items():
        side = replace(survey.side(key, kinds or {}, day_first), id_column=given[key][1], title_column=title)
        tables[key] = read_side(found, side, encoding, drop_bad_rows, notes, only_first_rows)
    names, findings, item_side, user_side = survey.reading(tables, kinds or {})
    seen = {"ratings": first_rows} | (tables if only_first_rows else {})
    return Source(
        files, names, item_side, user_side, notes, encoding, own_files=True, findings=findings, seen=seen
    )


def read_side(
    files: list[File],
    side: Side,
    encoding: str | None,
    drop_bad_rows: bool,
    notes: list[str],
    only_first_rows: bool = False,
) -> pa.Table:
    options = encoding, drop_bad_rows, only_first_rows
    try:
        table, unusable = read_whole(files, side, *options)
    except NoHeaderError:
        table, unusable = read_whole(files, replace(side, any_header=True), *options)
    notes += unusable
    return side.arrange(table)


def table_files(sources: Sequence[str], notes: list[str]) -> list[File]:
    """The files of each source, less those in a folder or archive whose name says that they are no table."""
    tables = []
    for source in sources:
        files = find([source])
        chosen = named(files, rf"{TABLE_FILES}|(?!readme|licen[cs]e)[^.]+") or files
        if len(chosen) < len(files):
            others = [file.name for file in files if file not in set(chosen)]
            notes.append(f"Not read, since they are not named like tables: {', '.join(others[:10])}.")
        tables += chosen
    return list(dict.fromkeys(tables))


def _first_rows(ratings: File, names: ColumnNames, encoding: str | None) -> pa.Table:
    """With all their columns."""

    def every_column(row: Sequence[str]) -> Layout:
        layout = names(row)
        return layout._replace(places=layout.places | {str(place): place for place in range(len(row))})

    with closing(read_table(ratings, every_column, encoding, block=SURVEYED)) as batches:
        first = next(batches)
    header = list(first.header.names)
    rows = first.table.select([str(place) for place in range(len(header))])
    return rows.filter(first.problems.is_null()).rename_columns(header)
