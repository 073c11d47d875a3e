"""Turns the fields of users or items into fixed-width lists of embedding rows."""

import math
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, Self

import numpy as np
import pyarrow as pa

from recsys_meta.schema import Field
from recsys_meta.storage import Record

MISSING = 0
MOST_VALUES = 10_000  # per field; rarer values count as missing
MOST_SLOTS = 8  # values read from one multi-valued cell
NUMERIC_BINS = 16


class FieldCodes(Record):
    """One field's values as written, numbered from 0. Numbers are cut into quantile bins at `edges`."""

    field: Field
    values: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    slots: int = 1

    @classmethod
    def fit(cls, field: Field, column: Sequence[Any]) -> Self:
        """Values that fewer than two rows share are left out: they would only stand in for an id."""
        cells = [cell for cell in column if cell is not None]
        if field.kind == "numeric":
            shares = np.arange(1, NUMERIC_BINS) / NUMERIC_BINS
            numbers = [cell for cell in cells if math.isfinite(cell)] or [0.0]
            return cls(field=field, edges=tuple(np.unique(np.quantile(numbers, shares)).tolist()))
        counts = spellings(Counter(value for cell in cells for value in _values(field, cell).values()))
        shared = sorted((value for value, count in counts.most_common(MOST_VALUES) if count > 1), key=folded)
        longest = max((len(_values(field, cell)) for cell in cells), default=1)
        return cls(field=field, values=tuple(shared), slots=min(max(longest, 1), MOST_SLOTS))

    @property
    def size(self) -> int:
        return len(self.edges) + 1 if self.field.kind == "numeric" else len(self.values)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {folded(value): code for code, value in enumerate(self.values)}

    def encode(self, cell: Any) -> list[int]:
        """The codes of a cell's known values, at most `slots` of them."""
        if cell is None:
            return []
        if self.field.kind == "numeric":
            try:
                number = float(cell)
            except (TypeError, ValueError, OverflowError):
                return []
            return [bisect_right(self.edges, number)] if math.isfinite(number) else []
        known = (self._codes[value] for value in _values(self.field, cell) if value in self._codes)
        return list(islice(known, self.slots))

    def table_rows(self, cell: Any, first: int) -> list[int]:
        """For each slot, in a table where this field's codes begin at the row `first`."""
        known = [first + code for code in self.encode(cell)]
        return known + [MISSING] * (self.slots - len(known))


class Vocabulary(Record):
    """All fields side by side in `slots` columns, with codes that index one table of `size` rows."""

    fields: tuple[FieldCodes, ...] = ()

    @classmethod
    def fit(cls, fields: Iterable[Field], table: pa.Table) -> Self:
        coded = [field for field in fields if not field.is_content]
        return cls(fields=tuple(FieldCodes.fit(field, table[field.name].to_pylist()) for field in coded))

    @cached_property
    def size(self) -> int:
        return 1 + sum(codes.size for codes in self.fields)

    @cached_property
    def slots(self) -> int:
        """At least one, always missing where there is no field, so that no tensor is empty."""
        return max(1, sum(codes.slots for codes in self.fields))

    @property
    def owners(self) -> list[int]:
        """The number of the field that each slot belongs to."""
        return [field for field, codes in enumerate(self.fields) for _ in range(codes.slots)] or [0]

    @cached_property
    def _first_rows(self) -> list[int]:
        return list(accumulate((codes.size for codes in self.fields), initial=1))

    def encode(self, row: Mapping[str, Any]) -> list[int]:
        """`slots` table rows for one user or item. Absent and unseen values are `MISSING`."""
        encoded: list[int] = []
        for codes, first in zip(self.fields, self._first_rows, strict=False):
            encoded += codes.table_rows(row.get(codes.field.name), first)
        return encoded or [MISSING]

    def encode_all(self, rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """[rows, slots]: `encode` for each."""
        return self._encode_columns(len(rows), lambda name: [row.get(name) for row in rows])

    def encode_table(self, table: pa.Table) -> np.ndarray:
        """[rows, slots]"""
        return self._encode_columns(len(table), lambda name: table[name].to_pylist())

    def _encode_columns(self, count: int, column_of: Callable[[str], list[Any]]) -> np.ndarray:
        """Most cells of a column are repeats, and each different one is encoded once."""
        if not self.fields or not count:
            return np.full((count, self.slots), MISSING, np.int64)
        blocks = []
        for codes, first in zip(self.fields, self._first_rows, strict=False):
            cells = column_of(codes.field.name)
            spelt = list(map(repr, cells))
            different = dict(zip(spelt, cells, strict=True))
            table = np.array([codes.table_rows(cell, first) for cell in different.values()], np.int64)
            places = {spelling: place for place, spelling in enumerate(different)}
            blocks.append(table[[places[spelling] for spelling in spelt]])
        return np.hstack(blocks)


def folded(value: Any) -> str:
    """What two values share if they differ only in letter case, spaces or the encoding of a letter.

    >>> folded(" Fußball ") == folded("FUSSBALL"), folded("İzmir")
    (True, 'izmir')
    """
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize(
            "NFC", unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")
        )
    return " ".join(text.casefold().split())


def spellings(counts: Mapping[str, int]) -> Counter[str]:
    """The counts of values that fold alike, summed under the commonest spelling."""
    commonest = {folded(value): value for value in sorted(counts, key=lambda value: (counts[value], value))}
    totals: Counter[str] = Counter()
    for value, count in counts.items():
        totals[commonest[folded(value)]] += count
    return totals


def _values(field: Field, cell: Any) -> dict[str, str]:
    """A cell's distinct values, folded and as written."""
    if field.kind == "multi" and isinstance(cell, str):  # a list that was posted as "a|b"
        cell = cell.split("|")
    values = cell if isinstance(cell, list | tuple) else [cell]
    return {folded(value): str(value).strip() for value in values if value is not None}
