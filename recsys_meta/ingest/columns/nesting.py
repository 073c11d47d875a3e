"""Turns nested records into a flat table, before anything else looks at them.

A record's values become columns named like `customer.id`. Where the wanted columns lie in a list, as in
`lines.sku`, each of its entries becomes a row.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.ingest.columns.picking import Layout, NoHeaderError, Picker
from recsys_meta.schema import ITEM_ID, USER_ID

MOST_KEYS = 100  # a record with more maps keys to values, and stays one cell

Shape = Any  # as DuckDB's `json_structure` gives it: a dict of shapes, a list of one shape, or a type's name
Path = tuple[str, ...]


class Flattening(NamedTuple):
    paths: list[Path]  # of the columns
    listed: Path | None = None  # the list whose entries are the rows

    @classmethod
    def of(cls, shape: Shape) -> "Flattening":
        """With a row for each record."""
        return cls(list(_leaves(shape)))

    @property
    def names(self) -> list[str]:
        return [".".join(path) for path in self.paths]

    def parted(self, places: Mapping[str, int]) -> tuple[dict[str, Path], dict[str, Path]]:
        """The paths of these columns: those in the whole record, and those within an entry of the list."""
        outer, inner = {}, {}
        for name, place in places.items():
            path = self.paths[place]
            if self.listed and path[: len(self.listed)] == self.listed:
                inner[name] = path[len(self.listed) :]
            else:
                outer[name] = path
        return outer, inner

    def flatten(self, records: pa.Table, places: Mapping[str, int]) -> tuple[pa.Table, np.ndarray]:
        """These columns of an Arrow table, and for each row the record that it is from."""
        outer, inner = self.parted(places)
        columns = {name: _within(records[path[0]], path[1:]) for name, path in outer.items()}
        if not self.listed:
            return pa.table(columns), np.arange(len(records))
        entries, rows = unnested(_within(records[self.listed[0]], self.listed[1:]))
        columns = {name: cells.take(rows) for name, cells in columns.items()}
        columns |= {name: _within(entries, path) for name, path in inner.items()}
        return pa.table({name: columns[name] for name in places}), rows


def choose(shape: Shape, pick: Picker) -> tuple[Flattening, Layout]:
    """The first way to flatten that gives the wanted columns: by record, or by one of its lists."""
    whole = _leaves(shape)
    ways: dict[Path | None, dict[Path, Shape]] = {None: whole}
    for path, held in whole.items():
        if isinstance(held, list) and isinstance(held[0], dict):
            ways[path] = {other: whole[other] for other in whole if other != path} | _leaves(held[0], path)
    complaints = []
    for listed, columns in ways.items():
        flattening = Flattening(list(columns), listed)
        try:
            layout = pick(flattening.names)
        except NoHeaderError as complaint:
            complaints.append((len(columns), complaint))
            continue
        ids = {key: flattening.paths[layout.places[key]] for key in layout.places.keys() & {USER_ID, ITEM_ID}}
        nested = {key: path for key, path in ids.items() if not isinstance(columns[path], str)}
        if not nested:
            return flattening, layout
        if not listed and list(nested) == [ITEM_ID] and _is_plain_list(columns[nested[ITEM_ID]]):
            return flattening._replace(listed=nested[ITEM_ID]), layout
        name = ".".join(min(nested.values()))
        complaints.append((0, NoHeaderError(f"{name!r} holds lists or records: name a column of single ids")))
    raise max(complaints, key=lambda complaint: complaint[0])[1]


def shape_of(held: pa.Schema | pa.DataType) -> Shape:
    if isinstance(held, pa.Schema) or pa.types.is_struct(held):
        return {field.name: shape_of(field.type) for field in held}
    if pa.types.is_list(held) or pa.types.is_large_list(held):
        return [shape_of(held.value_type)]
    return str(held)


def unnested(lists: pa.ChunkedArray | pa.Array) -> tuple[pa.ChunkedArray | pa.Array, np.ndarray]:
    """The entries end to end, with a null for an empty list; and the list that each is from."""
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    rows = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 1))
    is_entry = lengths[rows] > 0
    return pc.list_flatten(lists).take(pa.array(is_entry.cumsum() - 1, mask=~is_entry)), rows


def _leaves(record: dict[str, Shape], above: Path = ()) -> dict[Path, Shape]:
    leaves: dict[Path, Shape] = {}
    for key, held in record.items():
        if isinstance(held, dict) and 0 < len(held) <= MOST_KEYS:
            leaves |= _leaves(held, (*above, key))
        else:
            leaves[(*above, key)] = held
    return leaves


def _is_plain_list(shape: Shape) -> bool:
    return isinstance(shape, list) and isinstance(shape[0], str)


def _within(cells: pa.ChunkedArray | pa.Array, path: Path) -> pa.ChunkedArray | pa.Array:
    return pc.struct_field(cells, list(path)) if path else cells
