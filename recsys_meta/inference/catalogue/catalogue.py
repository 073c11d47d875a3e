"""The items that can be recommended: their ids, titles, fields and attributes, by catalogue row."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pyarrow as pa

from recsys_meta.addresses import ADDRESSES
from recsys_meta.data.patched import LARGE, Patched, patch
from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.ids import read_id
from recsys_meta.inference.catalogue.changes import TYPES, Cells, Changes
from recsys_meta.inference.catalogue.filters import FieldFilter
from recsys_meta.schema import ITEM_ID, TITLE, Field, Manifest, field_name

# The kinds of attribute that a model can read as each kind of field.
READABLE = {"single": ["single"], "text": ["single"], "multi": ["single", "multi"], "numeric": ["numeric"]}


class Catalogue:
    """Never changes. Withdrawn items keep their row, so that ratings of them still count.

    The model reads the `learned` fields. The table's further columns are attributes, for filters only.
    Where all items were posted, every field is an attribute, so that no training changes how it behaves.
    The model then reads those that are `described`.
    """

    def __init__(
        self, table: pa.Table, fields: Iterable[Field], withdrawn: Iterable[str] = (), is_posted: bool = False
    ) -> None:
        self.is_posted = is_posted
        self._model_fields = {field.name: field for field in fields}
        self.learned = {} if is_posted else self._model_fields
        self.columns = {name: Patched.of(table[name].combine_chunks()) for name in table.column_names}
        self.ids = np.array(table[ITEM_ID].to_pylist(), object)
        self.titles = np.array(table[TITLE].to_pylist(), object)
        self.rows: Mapping[str, int] = dict(zip(self.ids.tolist(), range(len(table)), strict=True))
        self.aliases: Mapping[str, str] = {}  # other ids by which items are found
        self.listed = np.ones(len(table), bool)  # False where withdrawn
        self.listed[[self.rows[item_id] for item_id in withdrawn if item_id in self.rows]] = False
        self.where: Mapping[str, Any] | None = None  # which every listed item must pass
        self.public: frozenset[str] = frozenset()  # the fields that anyone may see
        self._settle()
        # What the dataset's item table gave.
        self.tabled = frozenset([] if is_posted else [*self.learned, *self.addresses])

    @classmethod
    def of(cls, dataset: Manifest, table: pa.Table, withdrawn: Iterable[str] = ()) -> Self:
        return cls(table, dataset.item_fields, withdrawn, dataset.is_posted)

    def _settle(self) -> None:
        """Work out what follows from the columns."""
        others = {name: self.columns[name].base.type for name in self.columns.keys() - {ITEM_ID, TITLE}}
        self.attributes = {  # their kinds
            name: next(kind for kind in TYPES if TYPES[kind] == others[name])
            for name in sorted(others.keys() - self.learned.keys())
        }
        self.kinds = {TITLE: "single"} | {name: each.kind for name, each in self.learned.items()}
        self.kinds |= self.attributes
        self.filter = FieldFilter(self.columns, {name: self.kinds[name] for name in list(self.kinds)[1:]})
        self.filter_fault: str | None = None  # why `where` cannot be applied; nothing is offered then
        try:
            offered = np.logical_and.reduce([self.listed, *self.filter.masks(self.where or {})])
        except UserError as error:
            self.filter_fault = str(error)
            offered = np.zeros(len(self), bool)
        self._offered = None if offered.all() else offered
        self.offered = int(np.count_nonzero(offered))
        self._forget()

    def _forget(self) -> None:
        """Drop what was worked out on demand."""
        self.values = lru_cache(partial(self.filter.values, allowed=self._offered))  # of a field, counted
        for name in ("table", "public_view"):
            vars(self).pop(name, None)

    @cached_property
    def public_view(self) -> Self:
        """The same items on offer, as if they had only an id, a title, addresses and the `public` fields."""
        shown = {ITEM_ID, TITLE, *self.addresses, *self.public}

        def visible(by_name: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in by_name.items() if name in shown}

        view = copy(self)
        view.columns = visible(self.columns)
        view.learned = visible(self.learned)
        view.attributes = visible(self.attributes)
        view.kinds = visible(self.kinds)
        view.filter = FieldFilter(view.columns, {name: view.kinds[name] for name in view.fields})
        conditions = (self.where or {}).items()
        view.where = {name: wanted for name, wanted in conditions if field_name(name) in shown} or None
        view.filter_fault = None
        view._forget()
        return view

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def table(self) -> pa.Table:
        return pa.table({name: column.whole() for name, column in self.columns.items()})

    @property
    def fields(self) -> dict[str, Field]:
        """Those learned, and the attributes. A flag is a field of single values."""
        kinds = {name: kind.replace("flag", "single") for name, kind in self.attributes.items()}
        return self.learned | {
            name: Field.model_validate({"name": name, "kind": kinds[name]}) for name in kinds
        }

    @property
    def described(self) -> list[str]:
        """What the model is given of an item, beside its title.

        Of posted items: the fields that it was trained with, unless their kind has changed, and any new text.
        """
        if not self.is_posted:
            return list(self.learned)
        fields = self._model_fields
        return [
            name
            for name, kind in self.attributes.items()
            if name not in self.addresses
            and kind in READABLE[fields[name].kind if name in fields else "multi"]
        ]

    @property
    def prose(self) -> list[str]:
        """The fields whose words a search reads."""
        return [
            name for name in self.described if self.kinds[name] == ("single" if self.is_posted else "text")
        ]

    @property
    def addresses(self) -> list[str]:
        """The attributes that hold the items' links and pictures."""
        return [name for name in ADDRESSES if self.attributes.get(name) == "single"]

    @property
    def withdrawn(self) -> frozenset[str]:
        return frozenset(self.ids.take(np.flatnonzero(~self.listed)).tolist())

    def width(self, vector_field: str) -> int:
        return next(len(cell) for cell in self.columns[vector_field].base if cell.is_valid)

    def own_id(self, given: Any, field: str) -> str:
        """By the rule of `ids.read_id`, but an id that the catalogue holds stays as it is.

        Text that can be no id, such as "null", is returned too, and is unknown.
        """
        if not isinstance(given, str):
            given = (
                str(given)
                if isinstance(given, Integral) and type(given) is not bool
                else read_id(given, field)
            )
        if given in self.rows:
            return given
        try:
            item_id = read_id(given)
        except UserError:
            return given
        return self.spelling(item_id)

    def spelling(self, item_id: str) -> str:
        """The catalogue's own id for one that follows the rule."""
        return self.aliases.get(item_id, item_id)

    def own_ids(self, given: Iterable[Any], field: str) -> list[str]:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise UserError(f"{field} must be a list of item ids, not {given!r}", field)
        rows = self.rows
        return [each if type(each) is str and each in rows else self.own_id(each, field) for each in given]

    def row(self, given: Any) -> int:
        row = self.rows.get(item_id := self.own_id(given, ITEM_ID))
        if row is None or not self.listed[row]:
            raise NotFoundError(f"item {item_id!r} is not in the catalogue", ITEM_ID)
        return row

    def rows_of(self, given: Iterable[Any], field: str) -> list[int]:
        """Ids that are not in the catalogue are passed over."""
        return [row for row in map(self.rows.get, self.own_ids(given, field)) if row is not None]

    def mask(self, given: Iterable[Any], field: str) -> np.ndarray:
        """bool [items]"""
        mask = np.zeros(len(self), bool)
        mask[self.rows_of(given, field)] = True
        return mask

    def names(self, rows: np.ndarray) -> dict[str, Any]:
        """The columns that every list of items starts with."""
        return {ITEM_ID: self.ids.take(rows), TITLE: self.titles.take(rows)}

    def cells(self, rows: np.ndarray, names: Iterable[str]) -> list[Cells]:
        columns = {name: self.columns[name].take(rows).to_pylist() for name in names}
        return [{name: cells[place] for name, cells in columns.items()} for place in range(len(rows))]

    def field_values(self, rows: np.ndarray) -> list[Cells]:
        return self.cells(rows, [*self.learned, *self.attributes])

    def allowed(
        self, only: Iterable[Any] | None = None, where: Mapping[str, Any] | None = None
    ) -> np.ndarray | None:
        """bool [items], not to be changed: those on offer that pass the filters. None stands for all."""
        allowed = self._offered
        masks = [] if where is None else self.filter.masks(where)
        if only is not None:
            masks.append(self.mask(only, "only"))
        for mask in masks:
            allowed = mask if allowed is None else allowed & mask
        return allowed

    def with_filter(self, where: Mapping[str, Any] | None) -> Self:
        self.filter.masks(where or {})  # which refuses a bad one
        filtered = copy(self)
        filtered.where = where or None
        filtered._settle()
        return filtered

    def changed(self, changes: Changes) -> tuple[Self, np.ndarray]:
        """Also returns the rows that are new, or whose title or `described` fields differ, ascending."""
        changed = copy(self)
        if changes.where is not None:
            changed.where = changes.where or None
        if changes.public is not None:
            changed.public = frozenset(changes.public)
        columns = {name: column for name, column in self.columns.items() if name not in changes.removed}
        for name in changes.attributes.keys() - columns.keys():
            columns[name] = Patched.of(pa.nulls(len(self), TYPES[changes.attributes[name]]))
        rows_by_id = {item_id: self.rows.get(item_id) for item_id in {**changes.cells, **changes.listed}}
        added = [
            item_id for item_id in changes.cells if rows_by_id[item_id] is None and item_id in changes.listed
        ]
        size = len(self) + len(added)
        new_rows = dict(zip(added, range(len(self), size), strict=True))
        if added:
            changed.rows = _with_rows(self.rows, new_rows)
        held = {
            row: cells for item_id, cells in changes.cells.items() if (row := rows_by_id[item_id]) is not None
        }
        new_items = [changes.cells[item_id] for item_id in added]
        differing = {}  # rows, by column
        for name, column in columns.items():
            rows, cells = _differing(column, {row: own[name] for row, own in held.items() if name in own})
            new_cells = added if name == ITEM_ID else [own.get(name) for own in new_items]
            rows = np.r_[rows, len(self) : size]
            cells = pa.concat_arrays([cells, pa.array(new_cells, cells.type)])
            if not len(rows):
                continue
            columns[name] = column.with_rows(rows, cells, size)
            if name == ITEM_ID:
                changed.ids = patch(self.ids, rows, cells.to_numpy(zero_copy_only=False), size, size)
            elif name == TITLE:
                changed.titles = patch(self.titles, rows, cells.to_numpy(zero_copy_only=False), size, size)
            differing[name] = rows
        rows_by_id |= new_rows
        listed = {
            row: flag for item_id, flag in changes.listed.items() if (row := rows_by_id[item_id]) is not None
        }
        changed.columns, changed.listed = columns, np.pad(self.listed, (0, len(added)))
        changed.listed[list(listed)] = list(listed.values())
        changed._settle()
        described = [differing[name] for name in (ITEM_ID, TITLE, *changed.described) if name in differing]
        for name in set(changes.removed).intersection(self.described):
            described.append(np.flatnonzero(self.columns[name].whole().is_valid()))
        return changed, np.unique(np.concatenate([np.empty(0, int), *described]))


def _differing(column: Patched, given: Mapping[int, Any]) -> tuple[np.ndarray, pa.Array]:
    """The rows and cells, of those given, that the column does not hold yet."""
    rows, cells = np.array(list(given), int), pa.array(given.values(), column.base.type)
    pairs = zip(column.take(rows).to_pylist(), cells.to_pylist(), strict=True)
    differ = np.array([old != new for old, new in pairs], bool)
    return rows[differ], cells.filter(differ)


class _Rows(Mapping[str, int]):
    """Of a large catalogue: those that it began with, which are not copied, and those added since."""

    def __init__(self, first: Mapping[str, int], added: dict[str, int]) -> None:
        self.first, self.added = first, added

    def __getitem__(self, item_id: str) -> int:
        return self.first[item_id] if item_id in self.first else self.added[item_id]

    def __contains__(self, item_id: object) -> bool:
        return item_id in self.first or item_id in self.added

    def get(self, item_id: str, default: Any = None) -> Any:
        row = self.first.get(item_id)
        return self.added.get(item_id, default) if row is None else row

    def __iter__(self) -> Iterator[str]:
        yield from self.first
        yield from self.added

    def __len__(self) -> int:
        return len(self.first) + len(self.added)


def _with_rows(rows: Mapping[str, int], added: dict[str, int]) -> Mapping[str, int]:
    if isinstance(rows, _Rows):
        return _Rows(rows.first, rows.added | added)
    return _Rows(rows, added) if len(rows) > LARGE else {**rows, **added}
