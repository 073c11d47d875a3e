"""A team's own files: ratings, purchases or clicks, with optional tables of items and users."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from etl.columns import ColumnNames, Features, field_name
from etl.files import File, find, named
from etl.sources import Source, read_whole
from etl.tables import TABLE_FILES
from recsys_meta.data.fields import Described, check_kinds, describe
from recsys_meta.data.schema import ITEM_ID, USER_ID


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
    kinds = {field_name(name): kind for name, kind in (kinds or {}).items()}
    tables: dict[str, pa.Table] = {}
    side_files: list[File] = []
    for source, pick in (items, Features(ITEM_ID, names.item, title)), (users, Features(USER_ID, names.user)):
        if source:
            files = table_files([source], notes)
            tables[pick.key], unusable = read_whole(files, pick, encoding)
            notes += unusable
            side_files += files
    check_kinds(kinds, [name for table in tables.values() for name in table.column_names[1:]])
    item_side, user_side = (
        describe(tables[key], key, kinds) if key in tables else Described.nothing(key)
        for key in (ITEM_ID, USER_ID)
    )
    files = table_files(ratings, notes)
    files = [file for file in files if file not in side_files] or files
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
