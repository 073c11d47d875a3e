"""Gives an item or user table its id and title, and evens out how exports lay such tables out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.names import ID_LIKE, NO_TITLE, PARENT, fitting, key_places, plain
from recsys_meta.ingest.columns.picking import NONE, Layout, NoHeaderError, is_number, locate, shown
from recsys_meta.ingest.items.field_values import as_ids, as_text, known_text
from recsys_meta.ingest.items.repeats import long_form, without_repeats
from recsys_meta.schema import ITEM_ID, TITLE, USER_ID, field_name

MOST_FEATURES = 50  # of a table in long form; rarer ones are left out
ATOMIC_TYPE = re.compile(r":(token|float)(_seq)?$")  # of RecBole's columns


@dataclass(frozen=True)
class Side:
    """How to read an item or user table. As a `Picker` it takes every named column."""

    key: str
    key_name: str  # as the ratings call it
    rated: pa.Array  # some of the ratings' ids
    id_column: str | None = None
    title_column: str | None = None
    any_header: bool = False  # and not only one that names an id
    other_name: str = USER_ID  # what the ratings call their other id
    asked: tuple[str, ...] = ()  # the fields that the user has named
    day_first: bool | None = None

    @property
    def noun(self) -> str:
        return self.key.removesuffix("_id")

    def __call__(self, row: Sequence[str]) -> Layout:
        filled = [cell for cell in row if cell]
        is_data = bool(filled) and (
            filled[0].isdigit() or pc.is_in(pa.array(filled), self.rated).true_count > 0
        )
        if self.id_column and not is_number(self.id_column):
            found = plain(self.id_column) in map(plain, row)
        elif self.any_header:
            found = len(filled) > 1
        else:
            found = bool(key_places(row, self.key, self.key_name)) and not is_data
        if not found:
            raise NoHeaderError(self._unclear(row))
        if is_data and self.any_header:
            return Layout({f"column_{place + 1}": place for place in range(len(row))}, has_header=False)
        places: dict[str, int] = {}
        for place, name in enumerate(row):
            places[f"{name}_{place + 1}" if name in places else name or f"column_{place + 1}"] = place
        return Layout(places)

    def arrange(self, table: pa.Table) -> pa.Table:
        """The id, maybe a title, and the other columns named as fields. An id may have many rows.

        The metadata say what the table called the first two.
        """
        if not len(table):
            raise UserError(f"the {self.noun} table has no rows: export it again")
        key = self._key_place(table)
        title = self.title_column
        if is_number(title):
            title = table.column_names[min(int(str(title)), table.num_columns) - 1]
        table = table.select([key, *(place for place in range(table.num_columns) if place != key)])
        table = without_repeats(table, self.key, self.other_name, self.asked, self.day_first)
        ids = table[0]
        others = _from_parents(ids, _widened(table.remove_column(0)))
        columns, written_names = {self.key: ids}, {self.key: table.column_names[0]}
        place = self._title_place(others, title) if self.key == ITEM_ID else None
        if place is not None:
            columns[TITLE], written_names[TITLE] = others[place], others.column_names[place]
        for at, (written, cells) in enumerate(zip(others.column_names, others.columns, strict=True)):
            name = field_name(ATOMIC_TYPE.sub("", written))
            if at == place or (name.startswith("column_") and not known_text(cells).drop_null()):
                continue
            if written.endswith("_seq") and ATOMIC_TYPE.search(written):
                cells = _spaced(as_text(cells), written.endswith("float_seq"))
            columns[f"{name}_{at + 1 + (at >= key)}" if name in (*columns, TITLE) else name] = cells
        return pa.table(columns, metadata=written_names)

    def _key_place(self, table: pa.Table) -> int:
        """The column that holds the ratings' ids. Names decide between columns that both do."""
        header = table.column_names
        if self.id_column:
            if not is_number(self.id_column):
                return list(map(plain, header)).index(plain(self.id_column))
            if int(self.id_column) > len(header):
                raise UserError(f"the {self.noun} table has only {len(header)} columns")
            return int(self.id_column) - 1
        named = key_places(header, self.key, self.key_name)
        if named and plain(header[named[0]]) == plain(self.key_name) and self._matches(table[named[0]]):
            return named[0]
        unique = [place for place in range(len(header)) if place not in named and _is_unique(table[place])]
        like_ids = [place for place in unique if ID_LIKE.search(plain(header[place]))]
        for places in [*named, *like_ids], unique, range(0 if named else 1):
            matches = {place: self._matches(table[place]) for place in places}
            best = [place for place in places if matches[place] > 0.8 * max(matches.values())]
            if len(best) > 1 and best[0] not in named and header[best[0]] != "column_1":
                break
            if best:
                return best[0]
        else:
            if named:
                return named[0]
        raise UserError(self._unclear(header))

    def _matches(self, column: pa.ChunkedArray) -> int:
        if pa.types.is_nested(column.type):
            return 0
        return int(pc.is_in(self.rated, as_ids(column).combine_chunks()).true_count)

    def _title_place(self, table: pa.Table, given: str | None) -> int | None:
        if given == NONE:
            return None
        if given or fitting(table.column_names, TITLE):
            return locate(table.column_names, TITLE, given)
        if not all(name.startswith("column_") for name in table.column_names):
            return title_place(table, len(table))
        words = (pc.mean(pc.match_substring_regex(as_text(cells), r"\pL")).as_py() for cells in table.columns)
        return next(
            (at for at, share in enumerate(words) if (share or 0) > 0.5 and _is_unique(table[at])), None
        )

    def _unclear(self, header: Sequence[str]) -> str:
        return (
            f"it is unclear which of {shown(header)} is the {self.id_column or self.key}: "
            f"name it with --{self.noun}s-id-col, or call it {self.key_name!r} as the ratings do"
        )


def title_place(table: pa.Table, items: int) -> int | None:
    """The column that is named like a title, or else the one of names that best tells so many items apart."""
    if named := fitting(table.column_names, TITLE):
        return named[0]
    counts = {
        place: len(known_text(table[place]).unique().drop_null())
        for place, name in enumerate(map(plain, table.column_names))
        if name.endswith(("name", "title")) and not NO_TITLE.search(name)
    }
    best = max(counts, key=counts.__getitem__, default=None)
    return best if best is not None and counts[best] > max(2, items / 4) else None


def _is_unique(column: pa.ChunkedArray) -> bool:
    cells = known_text(column[:20_000]).drop_null()
    return len(cells.unique()) > 0.8 * len(cells)


def _spaced(cells: pa.ChunkedArray, numbers: bool) -> pa.ChunkedArray:
    """Values that spaces part, as a list."""
    if numbers:
        return pc.replace_substring_regex(cells, "^(.+)$", r"[\1]")
    is_prose = (pc.mean(pc.count_substring(cells, " ")).as_py() or 0) > 10
    return cells if is_prose else pc.replace_substring_regex(cells, " +", "|")


def _widened(table: pa.Table) -> pa.Table:
    """From a column of features and one of values, to a column for each feature."""
    places = long_form(table.column_names)
    if places is None or _is_unique(table[places[0]]):
        return table
    feature, value = places
    features, values = known_text(table[feature]), as_text(table[value])
    counts = features.drop_null().value_counts().to_pylist()
    commonest = sorted(counts, key=lambda each: (-each["counts"], each["values"]))[:MOST_FEATURES]
    table = table.select([place for place in range(table.num_columns) if place not in places])
    columns = {
        each["values"]: pc.if_else(pc.equal(features, each["values"]), values, None) for each in commonest
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def _from_parents(ids: pa.ChunkedArray, table: pa.Table) -> pa.Table:
    """A variant takes what it lacks from its product: the first row with its handle, or its parent's row."""
    place = next((at for at, name in enumerate(table.column_names) if PARENT.fullmatch(plain(name))), None)
    if place is None or pa.types.is_nested(table[place].type):
        return table
    parents = as_ids(table[place])
    heads = pc.index_in(parents, parents.combine_chunks(), skip_nulls=True)
    has_parent_rows = plain(table.column_names[place]).startswith("parent")
    if has_parent_rows:
        heads = pc.coalesce(pc.index_in(parents, as_ids(ids).combine_chunks(), skip_nulls=True), heads)
    rows = np.arange(len(table), dtype=np.int32)
    heads = pc.coalesce(heads, pa.array(rows)).to_numpy()
    if not has_parent_rows and (titles := fitting(table.column_names, TITLE)):  # a row with a title is whole
        heads = np.where(known_text(table[titles[0]]).is_valid(), rows, heads)
    filled = []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        is_blank = known_text(cells).is_null().to_numpy()
        # A column that some variants fill, such as a sale price, is their own, unless it is a picture.
        is_of_product = has_parent_rows or is_blank[heads != rows].all() or "image" in plain(name)
        filled.append(cells.take(np.where(is_blank, heads, rows)) if is_of_product else cells)
    return pa.table(filled, table.column_names)
