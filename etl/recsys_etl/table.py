"""A team's own files: ratings, purchases or clicks, with optional tables of items and users."""

from collections.abc import Mapping, Sequence
from contextlib import closing

import pyarrow as pa

from recsys_etl.files import File, find, named
from recsys_etl.sources import Source, read_whole
from recsys_etl.tables import TABLE_FILES, read_table
from recsys_meta.ingest.columns import ColumnNames, Features
from recsys_meta.ingest.fields import describe_sides
from recsys_meta.schema import ITEM_ID, USER_ID


def read(
    ratings: Sequence[str],
    items: str | None = None,
    users: str | None = None,
    names: ColumnNames | None = None,
    title: str | None = None,
    kinds: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Source:
    names = names or ColumnNames()
    notes: list[str] = []
    side_files = {
        key: table_files([source], notes)
        for key, source in {ITEM_ID: items, USER_ID: users}.items()
        if source
    }
    files = table_files(ratings, notes)
    files = [file for file in files if not any(file in side for side in side_files.values())] or files
    id_names = _id_names(files[0], names, encoding) if side_files else {}
    tables: dict[str, pa.Table] = {}
    for key, side in side_files.items():
        tables[key], unusable = read_whole(side, Features(key, id_names[key], title), encoding)
        notes += unusable
    item_side, user_side = describe_sides(tables, kinds or {})
    return Source(files, names, item_side, user_side, notes, encoding, own_files=True)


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


def _id_names(ratings: File, names: ColumnNames, encoding: str | None) -> dict[str, str]:
    """What the ratings call their item and user columns."""
    with closing(read_table(ratings, names, encoding)) as batches:
        header = next(batches).header
    places, has_header = header.layout
    return {key: header.names[places[key]] if has_header else key for key in (ITEM_ID, USER_ID)}
