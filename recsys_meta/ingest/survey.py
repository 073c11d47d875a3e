"""What the first rows of a log say about how to read it and its tables, for files and frames alike."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from recsys_meta.ingest.columns.dependence import belongs_to
from recsys_meta.ingest.columns.names import FIELD, has_order_columns
from recsys_meta.ingest.columns.numbers import Mark, table_mark
from recsys_meta.ingest.columns.picking import NONE, ColumnNames
from recsys_meta.ingest.items.field_values import as_ids
from recsys_meta.ingest.items.fields import SideTable, describe_sides
from recsys_meta.ingest.items.side_tables import Side, title_place
from recsys_meta.ingest.sample import Sample, refuse_lists_of_ids
from recsys_meta.schema import AMOUNT, ITEM_ID, TITLE, USER_ID, field_name

SAMPLE = 20_000  # rows


class Findings(NamedTuple):
    """What holds for the whole log, though it shows in columns that are not read."""

    has_order_columns: bool = False
    decimal_mark: Mark | None = None
    field_kinds: Mapping[str, str] = {}  # as the user gave them, for the item fields among its columns


class Reading(NamedTuple):
    names: ColumnNames
    findings: Findings
    items: SideTable
    users: SideTable


class Survey:
    def __init__(self, rows: pa.Table, names: ColumnNames) -> None:
        """`rows` are the first of the log, with all their columns."""
        self._sample = sample = Sample(rows[:SAMPLE], names)
        layout = names(rows.column_names)
        self._has_header = layout.has_header
        places = {key: layout.places[key] for key in (USER_ID, ITEM_ID)}
        self._id_names = {key: sample.header[at] if layout.has_header else key for key, at in places.items()}
        self._id_cells = {key: rows[place] for key, place in places.items()}
        refuse_lists_of_ids(
            sample.items, sample.header[places[ITEM_ID]] if layout.has_header else "the item column"
        )
        if layout.has_header:
            sample.refine()

    def side(self, key: str, kinds: Mapping[str, str], day_first: bool | None) -> Side:
        """How to read the table of the log's items or users."""
        other = self._id_names[USER_ID if key == ITEM_ID else ITEM_ID]
        seen = as_ids(self._id_cells[key]).unique().drop_null()
        asked = tuple(map(field_name, kinds))
        return Side(key, self._id_names[key], seen, other_name=other, asked=asked, day_first=day_first)

    def reading(self, tables: Mapping[str, pa.Table], kinds: Mapping[str, str]) -> Reading:
        """Given the arranged tables of items and users, by their id column, and the kinds of their fields."""
        sample = self._sample
        kinds = {field_name(name): kind for name, kind in kinds.items()}
        in_log = {}
        if ITEM_ID not in tables and self._has_header:
            of_users = tables[USER_ID].column_names if tables else ()
            in_log = self._take_item_fields({name: kinds[name] for name in kinds if name not in of_users})
        items, users = describe_sides(tables, {name: kinds[name] for name in kinds if name not in in_log})
        names = replace(sample.names, title=NONE) if TITLE in items.table.column_names else sample.names
        mark = table_mark(sample.rows) if AMOUNT in sample.places or names.found else None
        return Reading(names, Findings(has_order_columns(sample.short_names), mark, in_log), items, users)

    def _take_item_fields(self, kinds: Mapping[str, str]) -> dict[str, str]:
        """Take the columns that describe the item, and those in `kinds`, whose entries it returns."""
        sample = self._sample
        unread = {field_name(sample.short_names[place]): place for place in sample.unread()}
        fields = {
            name: place
            for name, place in unread.items()
            if name in kinds or belongs_to(sample.cells(place), sample.items, sample.who())
        }
        if fields and TITLE not in sample.places and sample.names.title is None:
            firsts = sample.rows.select(list(fields.values())).rename_columns(list(fields))
            if (place := title_place(firsts, len(sample.items.unique()))) is not None:
                sample.take(TITLE, fields.pop(firsts.column_names[place]))
        for name, place in fields.items():
            if name not in (ITEM_ID, TITLE):
                sample.take(FIELD + name, place)
        return {name: kind for name, kind in kinds.items() if name in fields}
