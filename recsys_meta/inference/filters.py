"""`where`: which items have the wanted field values."""

import math
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import UserError
from recsys_meta.inference.request import read_number, read_text
from recsys_meta.schema import Field, by_field

REMEMBERED = 64  # conditions whose masks are kept, at a byte an item


class Range(NamedTuple):
    low: float
    high: float


class FieldFilter:
    """An item passes a condition if it has any of its values, whatever their letter case."""

    def __init__(self, table: pa.Table, fields: Mapping[str, Field]) -> None:
        self._fields = fields
        self._passing = lru_cache(REMEMBERED)(partial(_passing, table))

    def masks(self, where: Mapping[str, Any]) -> list[np.ndarray]:
        """bool [items] for each condition."""
        if not isinstance(where, Mapping):
            raise UserError("where must be {field: values}, such as {'genres': ['Comedy']}", "where")
        conditions = by_field(where, self._fields, "items", "where")
        fields = ((self._fields[name], wanted) for name, wanted in conditions.items())
        return [self._passing(field, _read_condition(field, wanted)) for field, wanted in fields]


def _read_condition(field: Field, wanted: Any) -> Range | frozenset[str | float]:
    if field.is_content:
        raise UserError(f"{field.name} is a {field.kind} field, which has no values to filter by", "where")
    if not isinstance(wanted, Mapping):
        read = read_number if field.kind == "numeric" else read_text
        values = wanted if isinstance(wanted, list | tuple | set | frozenset) else [wanted]
        return frozenset(read(value, "where") for value in values)
    if field.kind != "numeric":
        raise UserError(f"{field.name} is not numeric and takes no range: give a list of values", "where")
    if not wanted or set(wanted) - {"min", "max"}:
        raise UserError(f"a range of {field.name} has 'min', 'max' or both", "where")
    ends = {end: read_number(value, "where") for end, value in wanted.items() if value is not None}
    bounds = Range(ends.get("min", -math.inf), ends.get("max", math.inf))
    if bounds.low > bounds.high:
        raise UserError(f"the range of {field.name} has its min above its max: swap them", "where")
    return bounds


def _passing(table: pa.Table, field: Field, condition: Range | frozenset[str | float]) -> np.ndarray:
    column = table[field.name].combine_chunks()
    if field.kind == "numeric":
        numbers = column.to_numpy(zero_copy_only=False)  # NaN where missing
        if isinstance(condition, Range):
            return (numbers >= condition.low) & (numbers <= condition.high)
        return np.isin(numbers, list(condition))
    values = pc.list_flatten(column) if field.kind == "multi" else column
    found = np.asarray(pc.is_in(_folded(values), _folded(pa.array(list(condition), values.type))))
    if field.kind == "single":
        return found
    passing = np.zeros(len(column), bool)
    passing[np.asarray(pc.list_parent_indices(column))[found]] = True
    return passing


def _folded(values: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(values))
