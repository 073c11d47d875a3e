"""Changes to a catalogue, read from what a caller gives and checked against its fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from recsys_meta.addresses import ADDRESSES, is_safe
from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.inference.request import read_number, read_text
from recsys_meta.schema import ITEM_ID, TITLE, by_field, field_name

if TYPE_CHECKING:
    from recsys_meta.inference.catalogue.catalogue import Catalogue

MOST_ATTRIBUTES, LONGEST_NAME = 100, 100
# The kinds of attribute, and their columns.
TYPES = {"flag": pa.bool_(), "numeric": pa.float64(), "single": pa.string(), "multi": pa.list_(pa.string())}
FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

Cells = dict[str, Any]  # an item's title, fields and attributes, by name


@dataclass
class Changes:
    cells: dict[str, Cells] = field(default_factory=dict)  # by item id: those to set; the others stay
    listed: dict[str, bool] = field(default_factory=dict)  # by item id: True adds or offers, False withdraws
    attributes: dict[str, str] = field(default_factory=dict)  # the kinds of new ones, by name
    unknown: list[str] = field(default_factory=list)  # ids that were passed over
    removed: list[str] = field(default_factory=list)  # attributes, which go before any new ones come
    where: Mapping[str, Any] | None = None  # the filter from now on, or {} for none
    public: Iterable[str] | None = None  # the fields that anyone may see from now on


def read_changes(
    catalogue: "Catalogue",
    items: Iterable[tuple[Any, Mapping[str, Any]]],
    withdrawn: Iterable[Any] = (),
    partial: bool = False,
) -> Changes:
    """See `Recommender.with_items`. Of an item that is given twice, the later entry is applied last."""
    changes, given = Changes(), list(items)
    if not all(issubclass(kind, Mapping) for kind in {type(cells) for _, cells in given}):
        raise UserError("an item needs an id, and a dict of its title and fields", "fields")
    names = _names(catalogue, dict.fromkeys(name for _, cells in given for name in cells if name != ITEM_ID))
    for written, name in names.items():
        if name not in catalogue.kinds and (kind := _kind(cells.get(written) for _, cells in given)):
            changes.attributes[name] = kind
    check_attributes([*catalogue.attributes, *changes.attributes])
    kinds, described = catalogue.kinds | changes.attributes, dict.fromkeys([TITLE, *catalogue.learned])
    for written_id, written_cells in given:
        item_id = catalogue.own_id(written_id, ITEM_ID)
        is_known = item_id in catalogue.rows
        item_id = item_id if is_known else read_id(item_id, ITEM_ID)
        try:
            cells = {
                names[written]: read_cell(catalogue, names[written], kinds[names[written]], cell)
                for written, cell in written_cells.items()
                if names.get(written) in kinds
            }
        except UserError as error:
            raise UserError(f"item {item_id!r}: {error}", "fields") from None
        if partial and not is_known:
            changes.unknown.append(item_id)
            continue
        if not partial:
            changes.listed[item_id] = True
            only_attributes = described.keys().isdisjoint(cells) and written_cells.keys() - {ITEM_ID}
            cells = cells if only_attributes else described | cells
        changes.cells[item_id] = changes.cells.get(item_id, {}) | cells
    for item_id in catalogue.own_ids(withdrawn, "withdrawn"):
        if item_id in catalogue.rows or item_id in changes.listed:
            changes.listed[item_id] = False
        else:
            changes.unknown.append(item_id)
    return changes


def read_removal(catalogue: "Catalogue", names: Iterable[str]) -> Changes:
    """See `Recommender.without_attributes`."""
    given = dict.fromkeys([names] if isinstance(names, str) else names)
    removed = list(by_field(given, catalogue.fields, "items", "attribute"))
    filtered = {field_name(name) for name in catalogue.where or ()}
    for name in removed:
        if name in catalogue.learned:
            raise UserError(
                f"the model reads {name}: to remove it, take it out of the item table", "attribute"
            )
        if name in catalogue.tabled:
            raise UserError(f"{name} is from the item table: to remove it, take it out of that", "attribute")
        if name in filtered:
            raise UserError(f"the filter needs {name}: change or lift the filter first", "attribute")
    return Changes(removed=removed)


def check_attributes(names: list[str]) -> None:
    if len(names) > MOST_ATTRIBUTES:
        raise UserError(f"items can have {MOST_ATTRIBUTES} attributes: {names[-1]!r} is too many", "fields")


def read_cell(catalogue: "Catalogue", name: str, kind: str, cell: Any) -> Any:
    """As its column holds it."""
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return None
    try:
        if kind == "multi":
            return [as_text(value) for value in (cell if isinstance(cell, list | tuple) else [cell])]
        if kind == "vector":
            if not isinstance(cell, list | tuple | np.ndarray) or len(cell) != catalogue.width(name):
                raise UserError(f"give a list of {catalogue.width(name)} numbers")
            return [read_number(value, "fields") for value in cell]
        if kind == "flag":
            return read_flag(cell)
        if kind == "single" and name in ADDRESSES and name not in catalogue.learned:
            return _read_address(cell)
        return read_number(cell, "fields") if kind == "numeric" else as_text(cell)
    except UserError as error:
        raise UserError(f"{name}: {error}", "fields") from None


def _read_address(cell: Any) -> str | None:
    address = as_text(cell).strip()
    if address and not is_safe(address):
        raise UserError(f"give an http(s) or a relative address, not {address[:80]!r}")
    return address or None


def read_flag(value: Any, field: str = "fields") -> bool:
    if (flag := FLAGS.get(str(value).strip().lower().removesuffix(".0"))) is None:
        raise UserError(f"expected true or false, not {value!r}", field)
    return flag


def as_text(value: Any, field: str = "fields") -> str:
    if type(value) is str and value.isascii():
        return value
    return str(value).lower() if isinstance(value, bool | np.bool_) else read_text(value, field)


def _names(catalogue: "Catalogue", written: Iterable[Any]) -> dict[Any, str]:
    """The column for each name, whether it is written "In Stock" or "in_stock"."""
    known, names = {field_name(name): name for name in catalogue.kinds}, {}
    for name in written:
        plain = field_name(read_text(name, "fields"))
        names[name] = name if name in catalogue.kinds else known.get(plain, plain)
        is_usable = 0 < len(plain) <= LONGEST_NAME and plain.isprintable() and plain != ITEM_ID
        if names[name] not in catalogue.kinds and not is_usable:
            raise UserError(f"{name!r} cannot be the name of an attribute", "fields")
    return names


def _kind(cells: Iterable[Any]) -> str | None:
    """Of a new attribute, if it has any value."""
    types = {type(cell) for cell in cells if cell is not None and (cell == cell) is not False}
    if not types:
        return None
    if types <= {bool, np.bool_}:
        return "flag"
    if all(issubclass(each, Real) for each in types):
        return "numeric"
    return "multi" if types & {list, tuple} else "single"
