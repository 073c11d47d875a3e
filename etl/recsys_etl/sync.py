"""Brings a live catalogue in line with an item file, and stores only what differs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_etl.table import read_side, table_files
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.catalogue.changes import Changes, read_changes, read_flag
from recsys_meta.ingest.items.field_values import known_text
from recsys_meta.ingest.items.fields import describe_sides, is_flag
from recsys_meta.ingest.items.side_tables import Side
from recsys_meta.schema import ITEM_ID, TITLE, field_name

MOST_WITHDRAWN = 1 / 3  # of the items: a file that lacks more was probably cut off
ROWS_AT_ONCE = 10_000


class Difference(NamedTuple):
    changes: Changes
    added: int  # or offered again
    changed: int
    withdrawn: int
    notes: list[str]


def read_items(
    catalogue: Catalogue,
    source: str,
    attributes: Sequence[str] = (),
    id_column: str | None = None,
    title_column: str | None = None,
    encoding: str | None = None,
) -> tuple[pa.Table, list[str]]:
    """The file's id, title, fields and attributes, read as `etl` reads them; and notes.

    Anyone can read an item's attributes, so a new column is taken only if it is named, or is true or false.
    """
    notes: list[str] = []
    side = Side(ITEM_ID, ITEM_ID, catalogue.columns[ITEM_ID].whole(), id_column, title_column)
    table = read_side(table_files([source], notes), side, encoding, False, notes)
    if missing := [name for name in map(field_name, attributes) if name not in table.column_names]:
        raise UserError(f"the file has no column {missing[0]!r}: it has {', '.join(table.column_names)}")
    known = {name: field.kind for name, field in catalogue.fields.items() if name in table.column_names}
    new = [name for name in table.column_names if name not in (ITEM_ID, TITLE, *known)]
    flags = [name for name in new if is_flag(known_text(table[name]))]
    if others := [name for name in new if name not in (*flags, *map(field_name, attributes))]:
        notes.append(f"Not read: {', '.join(others)}. To filter by one, name it with --attribute.")
    described = describe_sides({ITEM_ID: table.drop_columns(others)}, known | dict.fromkeys(flags, "single"))[
        0
    ]
    items = described.table.filter(described.table[ITEM_ID].is_valid())
    for name in known.keys() - set(items.column_names):  # all its cells are empty
        items = items.append_column(name, pa.nulls(len(items)))
    for name in [name for name in items.column_names if name in flags or catalogue.kinds.get(name) == "flag"]:
        cells = [cell and read_flag(cell) for cell in items[name].to_pylist()]
        items = items.drop_columns(name).append_column(name, pa.array(cells, pa.bool_()))
    return items, [*notes, *described.notes]


def difference(
    catalogue: Catalogue, items: pa.Table, partial: bool = False, force: bool = False
) -> Difference:
    """Columns that the table lacks stay as they are. With `partial` no item is added or withdrawn."""
    names = [name for name in items.column_names if name in catalogue.kinds]
    given = {
        catalogue.own_id(item.pop(ITEM_ID), ITEM_ID): item
        for batch in items.to_batches(ROWS_AT_ONCE)
        for item in batch.to_pylist()
    }
    for item_id, item in given.items():
        item.update({TITLE: item[TITLE] or item_id} if TITLE in item else {})
    held = [item_id for item_id in given if item_id in catalogue.rows]
    if not held and not force:
        raise UserError("no id in the file is in the catalogue: name the ids with --id-col, or give --force")
    rows = np.array([catalogue.rows[item_id] for item_id in held], int)
    differing = {
        item_id: cells
        for item_id, old in zip(held, catalogue.cells(rows, names), strict=True)
        if (cells := {name: cell for name, cell in given[item_id].items() if cell != old.get(name)})
    }
    new = {item_id: item for item_id, item in given.items() if item_id not in catalogue.rows}
    changes = read_changes(catalogue, differing.items(), partial=True)
    if partial:
        notes = [f"Not in the catalogue: {len(new):,} ids, such as {next(iter(new))!r}."] if new else []
        return Difference(changes, 0, len(differing), 0, notes)
    lacking = np.setdiff1d(np.flatnonzero(catalogue.listed), rows)
    if len(lacking) > MOST_WITHDRAWN * catalogue.listed.sum() and not force:
        raise UserError(
            f"the file lacks {len(lacking):,} of the {catalogue.listed.sum():,} items: to withdraw them give "
            "--force, and to keep them --partial"
        )
    listing = read_changes(catalogue, new.items(), catalogue.ids.take(lacking))
    returning = dict.fromkeys(catalogue.ids.take(rows[~catalogue.listed[rows]]), True)
    changes = Changes(
        changes.cells | listing.cells, listing.listed | returning, changes.attributes | listing.attributes
    )
    return Difference(changes, len(new) + len(returning), len(differing), len(lacking), [])
