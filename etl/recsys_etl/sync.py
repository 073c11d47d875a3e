"""Brings a live catalogue in line with an item file, and stores only what differs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_etl.item_table import UNKNOWN, LastTable, is_news
from recsys_etl.table import read_side, table_files
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.catalogue.changes import Cells, Changes, read_changes, read_flag
from recsys_meta.ingest.columns.numbers import table_mark
from recsys_meta.ingest.items import non_products
from recsys_meta.ingest.items.address_columns import find_addresses
from recsys_meta.ingest.items.drafts import without_drafts
from recsys_meta.ingest.items.field_values import known_text
from recsys_meta.ingest.items.fields import describe_own, is_flag, is_prose
from recsys_meta.ingest.items.side_tables import Side
from recsys_meta.schema import ITEM_ID, TITLE, Manifest, field_name
from recsys_store.edit import Edit
from recsys_store.home import Home

MOST_WITHDRAWN = 1 / 3  # of the items: a file that lacks more was probably cut off
ROWS_AT_ONCE = 10_000


class Difference(NamedTuple):
    changes: Changes
    synced: dict[str, Cells]  # what the file said in the places that are, or were, edited
    added: int  # or offered again
    changed: int
    withdrawn: int
    notes: list[str]


@dataclass(frozen=True)
class HandEdits:
    """What was set through the API. A file overrules it only by saying something new."""

    edits: dict[str, Edit]  # by item id
    before: dict[str, Cells]  # what the dataset's item table said in their places

    @classmethod
    def of(cls, home: Home, dataset: str) -> Self:
        edits = home.items.all(dataset)
        last = LastTable.of(home, dataset) if edits else None
        edits = last.standing(edits) if last else edits
        return cls({edit.item_id: edit for edit in edits}, last.values(edits) if last else {})

    def names(self, item_id: str) -> list[str]:
        edit = self.edits.get(item_id)
        return [name for name in edit.values if edit.by_hand(name)] if edit else []

    def stand_against(self, item_id: str, name: str, value: Any) -> bool:
        edit = self.edits.get(item_id)
        if edit is None or not edit.by_hand(name):
            return False
        if name == ITEM_ID and edit.withdrawn:
            return True
        return not is_news(value, name, edit, self.before.get(item_id, {}).get(name, UNKNOWN))


def read_items(
    catalogue: Catalogue,
    source: str,
    attributes: Sequence[str] = (),
    id_column: str | None = None,
    title_column: str | None = None,
    encoding: str | None = None,
    address_columns: Mapping[str, str] | None = None,
    partial: bool = False,
) -> tuple[pa.Table, list[str]]:
    """The file's id, title, fields and attributes, read as `etl` reads them; and notes.

    A new column is taken only if it is named, is a link or a picture, or is true or false: an export has many
    that nobody needs. But an empty catalogue takes all that `etl` would.
    `address_columns` says of a column that it is the "url" or the "image".
    """
    notes: list[str] = []
    asked = tuple(map(field_name, attributes))
    side = Side(ITEM_ID, ITEM_ID, catalogue.columns[ITEM_ID].whole(), id_column, title_column, asked=asked)
    table = read_side(table_files([source], notes), side, encoding, False, notes)
    addresses = {field_name(column): address for column, address in (address_columns or {}).items()}
    named = [*asked, *addresses]
    if missing := [name for name in named if name not in table.column_names]:
        raise UserError(f"the file has no column {missing[0]!r}: it has {', '.join(table.column_names)}")
    table, drafts = (table, []) if partial else without_drafts(table, asked)
    known = _known_kinds(catalogue, table, addresses)
    new = [name for name in table.column_names if name not in (ITEM_ID, TITLE, *known)]
    flags = [name for name in new if is_flag(known_text(table[name]))]
    if others := [name for name in new if name not in (*flags, *named) and len(catalogue)]:
        notes.append(f"Not read: {', '.join(others)}. To filter by one, name it with --attribute.")
    kinds = known | dict.fromkeys(flags, "single")
    described = describe_own(table.drop_columns(others), ITEM_ID, kinds, table_mark(table))
    items = described.table.filter(described.table[ITEM_ID].is_valid())
    if vectors := [each.name for each in described.fields if each.kind == "vector" and each.name in new]:
        items = items.drop_columns(vectors)
        notes.append(f"Not read, since only `etl` adds a field of vectors: {', '.join(vectors)}.")
    for name in (known.keys() & catalogue.kinds.keys()) - set(items.column_names):  # all its cells are empty
        items = items.append_column(name, pa.nulls(len(items)))
    for name in [name for name in items.column_names if name in flags or catalogue.kinds.get(name) == "flag"]:
        cells = [cell and read_flag(cell) for cell in items[name].to_pylist()]
        items = items.drop_columns(name).append_column(name, pa.array(cells, pa.bool_()))
    return items, [*notes, *drafts, *described.notes]


def _known_kinds(catalogue: Catalogue, table: pa.Table, addresses: dict[str, str]) -> dict[str, str]:
    """By column: the catalogue's fields and attributes, and the links and pictures, whatever their names."""
    kinds: dict[str, str] = {name: field.kind for name, field in catalogue.fields.items()}
    kinds |= {name: name for name in catalogue.addresses}
    known = {
        name: kind
        for name, kind in kinds.items()
        if name in table.column_names and kind not in addresses.values()
    }
    if catalogue.is_posted:  # whose prose is of the kind "single", and still loses its markup
        known |= {name: "text" for name in known if known[name] == "single" and is_prose(name, table[name])}
    return known | find_addresses(table, known | addresses)


def only_products(items: pa.Table, catalogue: Catalogue, dataset: Manifest) -> tuple[pa.Table, list[str]]:
    """Without the lines that the dataset set aside, and any new ones that are named like those; and notes."""
    ids = items[ITEM_ID]
    aside = ids.filter(pc.is_in(ids, pa.array(dataset.not_products, pa.string()))).to_pylist()
    if dataset.has_purchases or not (dataset.scale or dataset.kinds):
        titles = pc.coalesce(items[TITLE], ids) if TITLE in items.column_names else ids
        named = non_products.find_by_name(pa.table({ITEM_ID: ids, TITLE: titles}))[ITEM_ID].to_pylist()
        aside += [item_id for item_id in named if item_id not in catalogue.rows]
    notes = [f"Set aside as no products: {', '.join(dict.fromkeys(aside))}."] if aside else []
    return non_products.without(items, aside), notes


def difference(
    catalogue: Catalogue,
    items: pa.Table,
    by_hand: HandEdits,
    partial: bool = False,
    force: bool = False,
    overwrite: bool = False,
) -> Difference:
    """Columns that the table lacks stay as they are. With `partial` no item is added or withdrawn."""
    given = _by_id(catalogue, items)
    new = {item_id: item for item_id, item in given.items() if item_id not in catalogue.rows}
    if len(new) == len(given) and len(catalogue) and not force:
        raise UserError("no id in the file is in the catalogue: name the ids with --id-col, or give --force")
    differing = _differing(catalogue, given, [name for name in items.column_names if name in catalogue.kinds])
    if not partial:
        for item_id, listed in zip(catalogue.rows, catalogue.listed.tolist(), strict=True):
            if listed != (item_id in given):
                differing.setdefault(item_id, {})[ITEM_ID] = not listed
    taken, spared = {}, []
    for item_id, values in differing.items():
        taken[item_id] = {
            name: value
            for name, value in values.items()
            if overwrite or not by_hand.stand_against(item_id, name, value)
        }
        if len(taken[item_id]) < len(values):
            spared.append(item_id)
    listing = {item_id: values.pop(ITEM_ID) for item_id, values in taken.items() if ITEM_ID in values}
    withdrawn = list(listing.values()).count(False)
    if withdrawn > MOST_WITHDRAWN * catalogue.listed.sum() and not force:
        raise UserError(
            f"the file lacks {withdrawn:,} of the {catalogue.listed.sum():,} items: to withdraw them give "
            "--force, and to keep them --partial"
        )
    if not force:
        _refuse_wiping(catalogue, items, taken)
    changed = read_changes(catalogue, [pair for pair in taken.items() if pair[1]], partial=True)
    added = read_changes(catalogue, () if partial else new.items())
    changes = Changes(
        changed.cells | added.cells, listing | added.listed, changed.attributes | added.attributes
    )
    notes = []
    if partial and new:
        notes.append(f"Not in the catalogue: {len(new):,} ids, such as {next(iter(new))!r}.")
    if spared:
        notes.append(
            f"Items that stay as they were set through the API: {len(spared):,}, such as {spared[0]!r}. "
            "With --overwrite they follow the file."
        )
    synced = _synced(changes, given, by_hand, partial)
    return Difference(changes, synced, len(changes.listed) - withdrawn, len(changed.cells), withdrawn, notes)


def _refuse_wiping(catalogue: Catalogue, items: pa.Table, changes: dict[str, Cells]) -> None:
    """A column that is empty in every row was probably not exported."""
    for name in items.column_names:
        if items[name].null_count == len(items):
            wiped = sum(name in cells for cells in changes.values())
            if wiped > MOST_WITHDRAWN * catalogue.listed.sum():
                raise UserError(
                    f"the column {name} is empty in every row, and would be wiped from {wiped:,} items: "
                    "leave it out of the file, or give --force"
                )


def _by_id(catalogue: Catalogue, items: pa.Table) -> dict[str, Cells]:
    given = {
        catalogue.own_id(item.pop(ITEM_ID), ITEM_ID): item
        for batch in items.to_batches(ROWS_AT_ONCE)
        for item in batch.to_pylist()
    }
    if TITLE in items.column_names:
        for item_id, item in given.items():
            item[TITLE] = item[TITLE] or item_id
    return given


def _differing(catalogue: Catalogue, given: dict[str, Cells], names: list[str]) -> dict[str, Cells]:
    """For the items in the catalogue, the given cells that it does not hold."""
    held = [item_id for item_id in given if item_id in catalogue.rows]
    rows = np.array([catalogue.rows[item_id] for item_id in held], int)
    return {
        item_id: cells
        for item_id, old in zip(held, catalogue.cells(rows, names), strict=True)
        if (cells := {name: cell for name, cell in given[item_id].items() if cell != old.get(name)})
    }


def _synced(changes: Changes, given: dict[str, Cells], by_hand: HandEdits, partial: bool) -> dict[str, Cells]:
    """What the file says where it changes something, and where it says something else of an edited place."""
    synced = {item_id: dict(cells) for item_id, cells in changes.cells.items()}
    for item_id, listed in changes.listed.items():
        synced.setdefault(item_id, {})[ITEM_ID] = listed
    for item_id in by_hand.edits.keys() & given.keys():
        said = given[item_id] if partial else given[item_id] | {ITEM_ID: True}
        read_before = by_hand.edits[item_id].synced
        for name in said.keys() & by_hand.names(item_id):
            if read_before.get(name, UNKNOWN) != said[name]:
                synced.setdefault(item_id, {})[name] = said[name]
    return synced
