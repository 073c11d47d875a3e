"""The items that can be recommended: their ids, titles and fields, by catalogue row."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.inference.filters import FieldFilter
from recsys_meta.inference.request import read_number, read_text
from recsys_meta.schema import ITEM_ID, TITLE, Field, by_field

MOST_WORDS = 12  # read from a search


class Catalogue:
    """Never changes. Withdrawn items keep their row, so that ratings of them still count."""

    def __init__(self, table: pa.Table, fields: Iterable[Field], withdrawn: Iterable[str] = ()) -> None:
        self.table = table.combine_chunks()  # or taking a few rows would copy all
        self.fields = {field.name: field for field in fields}
        self.ids = np.array(table[ITEM_ID].to_pylist(), object)
        self.titles = np.array(table[TITLE].to_pylist(), object)
        self.rows: dict[str, int] = dict(zip(self.ids.tolist(), range(len(table)), strict=True))
        self.withdrawn = frozenset(item_id for item_id in withdrawn if item_id in self.rows)
        self._offered = ~self.mask(self.withdrawn) if self.withdrawn else None
        self._filter = FieldFilter(self.table, self.fields)

    def __len__(self) -> int:
        return len(self.ids)

    def row(self, item_id: str) -> int:
        if item_id not in self.rows or item_id in self.withdrawn:
            raise NotFoundError(f"item {item_id!r} is not in the catalogue", "item_id")
        return self.rows[item_id]

    def names(self, rows: np.ndarray) -> dict[str, Any]:
        """The columns that every list of items starts with."""
        return {ITEM_ID: self.ids.take(rows), TITLE: self.titles.take(rows)}

    def field_values(self, rows: np.ndarray) -> list[dict[str, Any]]:
        return [{name: item[name] for name in self.fields} for item in self.table.take(rows).to_pylist()]

    def mask(self, item_ids: Iterable[str]) -> np.ndarray:
        """bool [items]; ids that are not in the catalogue are passed over."""
        mask = np.zeros(len(self), bool)
        mask[[self.rows[item_id] for item_id in item_ids if item_id in self.rows]] = True
        return mask

    def allowed(
        self, only: Iterable[str] | None = None, where: Mapping[str, Any] | None = None
    ) -> np.ndarray | None:
        """bool [items], not to be changed: those on offer that pass the filters. None stands for all."""
        allowed = self._offered
        masks = [] if where is None else self._filter.masks(where)
        if only is not None:
            masks.append(self.mask(only))
        for mask in masks:
            allowed = mask if allowed is None else allowed & mask
        return allowed

    def search(self, text: str, counts: np.ndarray, k: int) -> np.ndarray:
        """Rows whose title holds every word, the most rated first, after an item whose id is `text`."""
        found = np.ones(len(self), bool) if self._offered is None else self._offered.copy()
        for word in _plain(pa.array([read_text(text, "text")]))[0].as_py().split()[:MOST_WORDS]:
            found &= np.asarray(pc.match_substring(self._plain_titles, word))
        rows = np.flatnonzero(found)
        rows = rows[np.argsort(-counts[rows], kind="stable")[:k]]
        if (item_id := text.strip()) in self.rows and item_id not in self.withdrawn:
            rows = np.r_[self.rows[item_id], rows[rows != self.rows[item_id]]][:k]
        return rows

    @cached_property
    def _plain_titles(self) -> pa.ChunkedArray:
        return _plain(pc.coalesce(self.table[TITLE].cast(pa.string()), self.table[ITEM_ID].cast(pa.string())))

    def read_item(self, item_id: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """A caller's title and fields as a row of `table`."""
        if not item_id or not isinstance(given, Mapping):
            raise UserError("an item needs an id, and a dict of its title and fields", "fields")
        given = by_field(given, [TITLE, *self.fields], "items", "fields")
        fields = Field(name=TITLE, kind="single"), *self.fields.values()
        cells = {field.name: _read_cell(field, given.get(field.name)) for field in fields}
        return {ITEM_ID: read_text(item_id, "item_id"), **cells}

    def changed(self, items: list[dict[str, Any]], withdrawn: Iterable[str]) -> "Catalogue":
        """With these rows in place of those of the same id, or else at the end."""
        order = np.arange(len(self))
        added = []
        for place, item in enumerate(items, len(self)):
            if item[ITEM_ID] in self.rows:
                order[self.rows[item[ITEM_ID]]] = place
            else:
                added.append(place)
        table = pa.concat_tables([self.table, pa.Table.from_pylist(items, self.table.schema)])
        still_withdrawn = self.withdrawn - {item[ITEM_ID] for item in items}
        table = table.take(np.r_[order, np.array(added, int)])
        return Catalogue(table, self.fields.values(), [*still_withdrawn, *withdrawn])


def _plain(texts: pa.Array) -> pa.Array:
    """In lower case and without accents."""
    return pc.utf8_lower(pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"\p{Mn}", ""))


def _read_cell(field: Field, cell: Any) -> Any:
    if cell is None:
        return None
    if field.kind == "multi":
        return [read_text(value, "fields") for value in (cell if isinstance(cell, list | tuple) else [cell])]
    if field.kind == "vector":
        if not isinstance(cell, list | tuple | np.ndarray):
            raise UserError(f"{field.name} is a vector: give a list of numbers", "fields")
        return [read_number(value, "fields") for value in cell]
    if field.kind in ("single", "text"):
        return read_text(cell, "fields")
    return read_number(cell, "fields")
