"""A large table with a few rows changed, which shares the others with the table that it came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

LARGE = 50_000  # items, from which a catalogue's tables are patched rather than copied, and have an index
MOST_PATCHED = 2_000  # rows, beyond which a patch is folded into a copy of its table

Table = Any  # a NumPy array, a sparse matrix, an Arrow array, or one of those patched


@dataclass(frozen=True, eq=False)
class Patched:
    """Never changes, and is read by row as an array is. A new row without a value is the base's last."""

    base: Table
    size: int
    rows: np.ndarray  # ascending
    values: Table  # of those rows
    _of_base: dict[Any, Any] = field(default_factory=dict)  # what was prepared, which later patches share
    _of_values: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table) -> Self:
        return table if isinstance(table, cls) else cls(table, _length(table), np.empty(0, int), table[:0])

    def __len__(self) -> int:
        return self.size

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size, *self.base.shape[1:]

    def take(self, rows: Any, axis: int = 0) -> Table:
        rows = np.asarray(rows)
        if not rows.ndim:
            return self.take(rows[None])[0]
        taken, is_patched = _take(self.base, np.minimum(rows, _length(self.base) - 1)), self._is_patched[rows]
        if not is_patched.any():
            return taken
        values = _take(self.values, self.rows.searchsorted(rows[is_patched]))
        if not isinstance(taken, np.ndarray):
            return _overlaid(taken, len(rows), np.flatnonzero(is_patched), values)
        taken[is_patched] = values
        return taken

    __getitem__ = take

    def locate(self, row: int) -> tuple[Table, int]:
        """The part that holds a row, and its place there. SciPy takes far longer to copy a sparse row."""
        if self._is_patched[row]:
            return self.values, int(self.rows.searchsorted(row))
        return self.base, min(row, _length(self.base) - 1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.whole(), dtype, copy=copy)

    def whole(self) -> Table:
        return self.map(lambda part: part)

    def map(self, function: Callable[[Any], Table], prepare: Callable[[Table], Any] | None = None) -> Table:
        """A result for each row, from a function of the base and of the patch, or of what is `prepared`."""
        base, values = self.prepared(prepare) if prepare else (self.base, self.values)
        if not len(self.rows) and self.size == _length(self.base):
            return function(base)
        return _overlaid(function(base), self.size, self.rows, function(values))

    def prepared(self, prepare: Callable[[Table], Any]) -> tuple[Any, Any]:
        """Such as an index, of the base and of the patch. The base's is made once for all its patches."""
        for known, part in (self._of_base, self.base), (self._of_values, self.values):
            if prepare not in known:
                known[prepare] = prepare(part)
        return self._of_base[prepare], self._of_values[prepare]

    def with_rows(self, rows: np.ndarray, values: Table, size: int) -> "Patched":
        """The rows must differ from each other."""
        joined, places = np.unique(np.r_[self.rows, rows], return_inverse=True)
        merged = _scattered(len(joined), np.split(places, [len(self.rows)]), [self.values, values])
        patched = Patched(self.base, size, joined, merged, self._of_base)
        if len(joined) == size:  # nothing is left of the base, which may have been empty
            return Patched.of(patched.values)
        # Each change copies the patch, and a fold the table. For such changes, this limit copies least.
        is_small = len(joined) <= max(MOST_PATCHED, min((2 * size * len(rows)) ** 0.5, size // 8))
        return patched if is_small else Patched.of(patched.whole())

    @cached_property
    def _is_patched(self) -> np.ndarray:
        mask = np.zeros(self.size, bool)
        mask[self.rows] = True
        return mask


def patch(table: Table, rows: np.ndarray, values: Table, size: int, item_count: int) -> Table:
    """A copy of `size` rows with these replaced. A small catalogue's stays plain, for quicker reading."""
    patched = Patched.of(table).with_rows(rows, values, size)
    return patched if item_count > LARGE else patched.whole()


def grown(table: Table, size: int, item_count: int) -> Table:
    """With its last row repeated."""
    return patch(table, np.empty(0, int), Patched.of(table).base[:0], size, item_count)


def _length(table: Table) -> int:
    return len(table) if isinstance(table, pa.Array) else table.shape[0]


def _take(table: Table, rows: np.ndarray) -> Table:
    if isinstance(table, np.ndarray):
        return table.take(rows, 0)
    return table.take(rows) if isinstance(table, pa.Array) else table[rows]


def _stacked(*tables: Table) -> Table:
    return pa.concat_arrays(tables) if isinstance(tables[0], pa.Array) else sparse.vstack(tables, "csr")


def _scattered(size: int, places: list[np.ndarray], parts: list[Table]) -> Table:
    """A table with each part's rows at its places. They fill it, and a later part wins."""
    if isinstance(parts[0], np.ndarray):
        table = np.empty((size, *parts[0].shape[1:]), np.result_type(*parts))
        for own_places, part in zip(places, parts, strict=True):
            table[own_places] = part
        return table
    order, first = np.empty(size, int), 0
    for own_places in places:
        order[own_places] = first + np.arange(len(own_places))
        first += len(own_places)
    return _take(_stacked(*parts), order)


def _overlaid(base: Table, size: int, rows: np.ndarray, values: Table) -> Table:
    if isinstance(base, np.ndarray):
        table = np.concatenate([base, base[-1:].repeat(size - len(base), 0)])
        table[rows] = values
        return table
    order = np.minimum(np.arange(size), _length(base) - 1)
    order[rows] = _length(base) + np.arange(len(rows))
    return _take(_stacked(base, values), order)
