"""`where`: which items have the wanted values, and which values there are to want."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from recsys_meta.data.features import folded, spellings
from recsys_meta.data.patched import Patched
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.changes import as_text, read_flag
from recsys_meta.inference.request import read_number
from recsys_meta.schema import ITEM_ID, by_field

REMEMBERED = 64  # conditions whose masks are kept, at a byte an item
MOST_TABLES = 256  # that placements' filters and rules need, at up to a few bytes an item
SYNONYMS = {"true": ("yes", "1"), "false": ("no", "0"), "yes": ("true",), "no": ("false",)}


class Range(NamedTuple):
    low: float
    high: float


Table = TypeVar("Table")
Condition = Range | frozenset[str | float]


class FieldFilter:
    """An item passes a condition if it has any of its values, however they are `folded`."""

    def __init__(self, columns: Mapping[str, Patched], kinds: Mapping[str, str]) -> None:
        self._columns, self._kinds = columns, kinds
        self._passing = lru_cache(REMEMBERED)(partial(_passing, columns))
        self._tables: dict[object, Any] = {}

    def masks(self, where: Mapping[str, Any]) -> list[np.ndarray]:
        """bool [items] for each condition."""
        return [self._passing(*condition) for condition in read_where(where, self._kinds)]

    def matching(self, where: Mapping[str, Any]) -> np.ndarray:
        """bool [items], not to be changed: those that pass every condition. For a placement, which lasts."""
        return self.remember(("matching", repr(where)), lambda: self._matching(where))

    def _matching(self, where: Mapping[str, Any]) -> np.ndarray:
        masks = self.masks(where) or [np.ones(len(self._columns[ITEM_ID]), bool)]
        return masks[0] if len(masks) == 1 else np.logical_and.reduce(masks)

    def numbers(self, name: str) -> np.ndarray:
        """[items]: a numeric field's values, or NaN."""
        [name] = by_field({name: None}, self._kinds, "items", "field")
        if self._kinds[name] != "numeric":
            raise UserError(f"{name} is not numeric", "field")
        return self._columns[name].whole().to_numpy(zero_copy_only=False)

    def codes(self, name: str) -> "ValueCodes":
        if (codes := self._tables.get((ValueCodes, name))) is not None:
            return codes
        [column] = by_field({name: None}, self._kinds, "items", "field")
        if self._kinds[column] in ("text", "vector"):
            raise UserError(
                f"{column} is a {self._kinds[column]} field, which has no values to count", "field"
            )
        return self.remember((ValueCodes, name), lambda: ValueCodes(self._columns[column].whole()))

    def remember(self, key: object, work_out: Callable[[], Table]) -> Table:
        """A table that follows from the fields is worked out once, and kept until an item changes."""
        if (table := self._tables.get(key)) is None:
            if len(self._tables) >= MOST_TABLES:
                self._tables = {}
            table = self._tables[key] = work_out()
        return table

    def values(self, name: str, allowed: np.ndarray | None) -> Counter[str]:
        """How many of the allowed items have each value of a field, in its commonest spelling."""
        [name] = by_field({name: None}, self._kinds, "items", "field")
        if self._kinds[name] not in ("single", "multi", "flag"):
            raise UserError(f"{name} is a {self._kinds[name]} field, which has no values to list", "field")
        cells = self._columns[name].whole()
        return count_values(cells if allowed is None else cells.filter(allowed))

    def range(self, name: str, allowed: np.ndarray | None) -> tuple[float | None, float | None]:
        """Of a numeric field, among the allowed items."""
        cells = self._columns[name].whole()
        ends = pc.min_max(cells if allowed is None else cells.filter(allowed)).as_py()
        return ends["min"], ends["max"]


class ValueCodes:
    """Each item's values of one field, as numbers that the spellings of one value share."""

    def __init__(self, cells: pa.Array) -> None:
        coded = _flat(cells).dictionary_encode()
        _, by_spelling = np.unique(
            [folded(value) for value in coded.dictionary.to_pylist()], return_inverse=True
        )
        is_list = pa.types.is_list(cells.type)
        items = pc.list_parent_indices(cells).to_numpy() if is_list else np.arange(len(cells))
        has_value = coded.is_valid().to_numpy(zero_copy_only=False)
        codes = by_spelling[coded.indices.drop_null().to_numpy()]
        entries = np.ones(len(codes), bool), (items[has_value], codes)
        self._matrix = sparse.csr_array(entries, (len(cells), len(by_spelling) + 1))  # [items, codes]
        self._codes, self._offsets = self._matrix.indices.data, self._matrix.indptr.data  # quick to slice

    def of(self, item: int) -> Sequence[int]:
        return self._codes[self._offsets[item] : self._offsets[item + 1]]

    def having(self, codes: Sequence[int]) -> np.ndarray:
        """bool [items]: those with any of these values."""
        is_wanted = np.zeros(self._matrix.shape[1], bool)
        is_wanted[list(codes)] = True
        return self._matrix @ is_wanted


def read_where(where: Mapping[str, Any], kinds: Mapping[str, str]) -> list[tuple[str, Condition, bool]]:
    """For each field that it names: the field, its condition, and whether that is negated."""
    if not isinstance(where, Mapping):
        raise UserError("where must be {field: values}, such as {'genres': ['Comedy']}", "where")
    conditions = []
    for name, wanted in by_field(where, kinds, "items", "where").items():
        negated = isinstance(wanted, Mapping) and wanted.keys() == {"not"}
        condition = _read_condition(name, kinds[name], wanted["not"] if negated else wanted)
        conditions.append((name, condition, negated))
    return conditions


def count_values(cells: pa.Array) -> Counter[str]:
    counts = _flat(cells).drop_null().value_counts()
    return spellings(dict(zip(*(column.to_pylist() for column in counts.flatten()), strict=True)))


def _read_condition(name: str, kind: str, wanted: Any) -> Condition:
    if kind in ("text", "vector"):
        raise UserError(f"{name} is a {kind} field, which has no values to filter by", "where")
    if not isinstance(wanted, Mapping):
        values = wanted if isinstance(wanted, list | tuple | set | frozenset) else [wanted]
        if kind == "numeric":
            return frozenset(read_number(value, "where") for value in values)
        texts = (as_text(read_flag(value, "where") if kind == "flag" else value, "where") for value in values)
        return frozenset(texts)
    if kind != "numeric":
        raise UserError(f"{name} is not numeric and takes no range: give a list of values", "where")
    if not wanted or set(wanted) - {"min", "max"}:
        raise UserError(f"a range of {name} has 'min', 'max' or both", "where")
    ends = {end: read_number(value, "where") for end, value in wanted.items() if value is not None}
    bounds = Range(ends.get("min", -math.inf), ends.get("max", math.inf))
    if bounds.low > bounds.high:
        raise UserError(f"the range of {name} has its min above its max: swap them", "where")
    return bounds


def _passing(columns: Mapping[str, Patched], name: str, condition: Condition, negated: bool) -> np.ndarray:
    passing = columns[name].map(lambda cells: cells.passing(condition), _Cells)
    return ~passing if negated else passing


class _Cells:
    """Part of a column, ready to be tested."""

    def __init__(self, cells: pa.Array) -> None:
        self._cells = cells

    def passing(self, condition: Condition) -> np.ndarray:
        if pa.types.is_floating(self._cells.type):
            if isinstance(condition, Range):
                return (self._numbers >= condition.low) & (self._numbers <= condition.high)
            return np.isin(self._numbers, list(condition))
        wanted = {folded(value) for value in condition}
        wanted.update([synonym for value in wanted for synonym in SYNONYMS.get(value, ())])
        values, codes = self._values
        found = np.append(pc.is_in(values, pa.array(wanted, pa.string())), False).take(codes)
        if not pa.types.is_list(self._cells.type):
            return found
        passing = np.zeros(len(self._cells), bool)
        passing[self._owners[found]] = True
        return passing

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self._cells.to_numpy(zero_copy_only=False)  # NaN where missing

    @cached_property
    def _values(self) -> tuple[pa.Array, np.ndarray]:
        """The different ones, folded, and the place among them of each value in turn, or -1."""
        coded = _flat(self._cells).dictionary_encode()
        values = pa.array((folded(value.as_py()) for value in coded.dictionary), pa.string())
        return values, coded.indices.fill_null(-1).to_numpy()

    @cached_property
    def _owners(self) -> np.ndarray:
        return pc.list_parent_indices(self._cells).to_numpy()


def _flat(cells: pa.Array) -> pa.Array:
    return cells.flatten() if pa.types.is_list(cells.type) else cells.cast(pa.string())
