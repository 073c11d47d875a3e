"""Decides which columns of an item or user table are features, and of which kind."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.addresses import ADDRESSES
from recsys_meta.errors import UserError
from recsys_meta.ids import PLACEHOLDERS
from recsys_meta.ingest.columns.names import ID_LIKE
from recsys_meta.ingest.columns.numbers import Mark, table_mark
from recsys_meta.ingest.items import field_values
from recsys_meta.ingest.items.address_columns import find_addresses, read_addresses
from recsys_meta.ingest.items.drafts import without_drafts
from recsys_meta.schema import ITEM_ID, TITLE, USER_ID, Field, field_name

KINDS = ("single", "multi", "numeric", "text", "vector", *ADDRESSES, "ignore")
ENOUGH = 20  # cells below which all-different values are no sign of an id
MOSTLY = 0.9
LONG_TEXT = 6  # words in a value
SHORTEST_VECTOR = 2
NO_TITLES = [text for text in PLACEHOLDERS if text not in ("None", "Null")]  # real titles

CODE_NAME = re.compile(
    r"(^|_)(id|code|no|nr|sku|isbn|ean|upc|gtin|mpn|barcode|phone|occupation|category|department|(sub)?class)$"
    r"|zip|postal|postcode|(db|user|item|category)id$"
)
PROSE_NAME = re.compile(
    r"(^|_)(desc|description|summary|synopsis|overview|plot|abstract|body|text|blurb|tagline|beschreibung)(_|$)"
)
DATE_NAME = re.compile(
    r"(^|[\W_])(year|date|datum|timestamp|released?|published|launch(ed)?|created|added|born|dob|birth(day)?)"
    r"([\W_](at|on|ts|date|time|year|of[\W_]\w+))?$|^date[\W_]|(release|birth|publication)date$|_(at|on|since)$"
)
RATING_NAME = re.compile(
    r"(^|_|avg|average|mean|num|total|user)"
    r"(ratings?|stars|scores?|reviews?|votes?|likes|popularity|clicks|views|purchases"
    r"|sold|orders|plays|downloads|sales_?rank)(_|$|count|average)"
)
VECTOR = re.compile(r"[\[{(]\s*-?[\d.]")
CODE = re.compile(r"0\d+|true|false", re.IGNORECASE)
LINK = re.compile(r"^(\w+://|www\.)|\.(jpe?g|png|gif|webp|html?)$|^\S+@\S+\.\w+$", re.IGNORECASE)
CONVERTERS: dict[str, Any] = {
    "single": lambda cells: cells,
    "multi": field_values.as_lists,
    "text": field_values.as_prose,
    "vector": field_values.as_vectors,
}


class SideTable(NamedTuple):
    """Items or users: an id column, maybe a title, a link and a picture, and a column per field."""

    table: pa.Table
    fields: tuple[Field, ...] = ()
    notes: tuple[str, ...] = ()
    whole: bool = False  # a team's own table, which lists all that is on offer
    left_out: Mapping[str, str] = {}  # why, by column

    @classmethod
    def nothing(cls, key: str) -> "SideTable":
        return cls(pa.table({key: pa.array([], pa.string())}))

    @property
    def addresses(self) -> list[str]:
        """Its columns of links and pictures. A field may have such a name too."""
        fields = [field.name for field in self.fields]
        return [name for name in ADDRESSES if name in self.table.column_names and name not in fields]


def describe(
    table: pa.Table, key: str, kinds: Mapping[str, str] | None = None, mark: Mark | None = "."
) -> SideTable:
    """Keep `key`, the title, addresses and features. `kinds` overrules the guess for the columns it names.

    `mark` is the table's decimal one, for the columns that do not show theirs.
    """
    columns = {key: field_values.as_ids(table[key])}
    fields, notes, left_out = [], [], {}
    addresses = find_addresses(table, kinds or {}) if key == ITEM_ID else {}
    for name in table.column_names:
        if name == key or name in addresses:
            continue
        if name == TITLE:
            titles = field_values.as_text(table[TITLE])
            columns[TITLE] = pc.if_else(pc.is_in(titles, pa.array(NO_TITLES)), None, titles)
            continue
        kind = (kinds or {}).get(name) or ("vector" if _holds_vectors(table[name]) else None)
        cells = table[name] if kind == "vector" else field_values.known_text(table[name])
        kind = "empty" if cells.null_count == len(cells) else kind or _guess(name, cells)
        if kind == "text" and key == USER_ID:
            kind = "free text"
        if kind in CONVERTERS:
            columns[name] = CONVERTERS[kind](cells)
        elif kind != "numeric":
            left_out[name] = kind.replace("ignore", "as asked")
            continue
        elif DATE_NAME.search(name):
            columns[name] = field_values.as_years(cells)
        else:
            columns[name] = field_values.as_numbers(
                cells, mark if pa.types.is_string(table[name].type) else "."
            )
        fields.append(Field.model_validate({"name": name, "kind": kind}))
        if kind == "numeric" and (lost := pc.filter(cells, columns[name].is_null()).drop_null()):
            notes.append(f"Read as missing: {len(lost):,} values of {name}, such as {lost[0].as_py()!r}.")
    for name, address in addresses.items():
        if address in columns:
            left_out[name] = f"a field is called {address}"
            continue
        columns[address], remarks = read_addresses(name, table[name])
        notes += remarks
    if left_out:
        reasons = ", ".join(f"{name} ({reason})" for name, reason in left_out.items())
        notes.append(f"Left out of the {key.removesuffix('_id')} fields: {reasons}.")
    return SideTable(pa.table(columns), tuple(fields), tuple(notes), left_out=left_out)


def describe_posted(table: pa.Table) -> SideTable:
    """Of items that were sent to the service. Their cells stay as they are, since filters read them too."""
    fields = []
    for name in sorted(set(table.column_names) - {ITEM_ID, TITLE, *ADDRESSES}):
        if table[name].null_count < len(table) and (kind := _posted_kind(name, table[name])):
            fields.append(Field.model_validate({"name": name, "kind": kind}))
    addresses = [name for name in ADDRESSES if name in table.column_names and table[name].type == pa.string()]
    return SideTable(
        table.select([ITEM_ID, TITLE, *(field.name for field in fields), *addresses]), tuple(fields)
    )


def _posted_kind(name: str, cells: pa.ChunkedArray) -> str | None:
    """None for a column that a model should not read."""
    if pa.types.is_list(cells.type):
        return "multi"
    if pa.types.is_floating(cells.type):
        return None if RATING_NAME.search(name) or CODE_NAME.search(name) else "numeric"
    kind = _guess(name, cells)
    if kind == "multi":  # only a bar surely parts values
        return "multi" if pc.any(pc.match_substring(cells, "|")).as_py() else "text"
    return {"text": "text", "single": "single", "numeric": "single"}.get(kind)


def describe_sides(tables: Mapping[str, pa.Table], kinds: Mapping[str, str]) -> list[SideTable]:
    """A team's items and users, from the tables that it gave, by their id column."""
    kinds = {field_name(name): kind for name, kind in kinds.items()}
    check_kinds(kinds, [name for table in tables.values() for name in table.column_names[1:]])
    sides = {key: SideTable.nothing(key) for key in (ITEM_ID, USER_ID)}
    for key, table in tables.items():
        table, notes = without_drafts(table, kinds) if key == ITEM_ID else (table, [])
        side = describe_own(table, key, kinds, table_mark(table))
        sides[key] = side._replace(notes=(*notes, *side.notes))
    return list(sides.values())


def describe_own(table: pa.Table, key: str, kinds: Mapping[str, str], mark: Mark | None) -> SideTable:
    """As `describe`, of a team's own table, in which an id may have several rows."""
    side = describe(table, key, kinds, mark)
    labels = [
        field.name for field in side.fields if field.kind == "single" and not ID_LIKE.search(field.name)
    ]
    columns = dict(zip(side.table.column_names, side.table.columns, strict=True))
    columns |= {name: field_values.with_one_spelling(columns[name]) for name in labels}
    side = _gathered(side._replace(table=pa.table(columns)), key, kinds)
    if not side.table[key].drop_null():
        raise UserError(f"the {key.removesuffix('_id')} table holds no ids: export it again")
    field_values.refuse_rounded(side.table[key], key)
    return side


def _gathered(side: SideTable, key: str, kinds: Mapping[str, str]) -> SideTable:
    """Where ids usually have several rows, each adds values. Where few do, the last replaces the others."""
    table = side.table.filter(side.table[key].is_valid())
    rows = table.append_column(" row", pa.array(np.arange(len(table))))
    groups = rows.group_by(key, use_threads=False).aggregate([(" row", "list")])[" row_list"].combine_chunks()
    repeated = (groups.value_lengths().to_numpy() > 1).sum()
    described = [name for name in table.column_names[1:] if name not in side.addresses]
    values_a_row = sum(table[name].is_valid().to_numpy().astype(int) for name in described)
    is_long = np.max(values_a_row, initial=0) == 1 and described != [TITLE]
    if repeated < (1 if is_long else max(2, len(groups) / 10)):
        return side._replace(whole=True)
    table, owners = table.take(groups.flatten()), groups.value_parent_indices().to_numpy()
    columns, fields = {}, {field.name: field for field in side.fields}
    for name in table.column_names:
        cells, kind = table[name].combine_chunks(), fields[name].kind if name in fields else None
        filled = np.flatnonzero(cells.is_valid())
        if name in side.addresses:  # the first picture is the main one
            filled = filled[::-1]
        last = np.full(len(groups), -1)
        last[owners[filled]] = filled
        columns[name] = cells.take(pa.array(last, mask=last < 0))
        if kind == "multi" or (kind == "single" and name not in kinds and not is_flag(cells)):
            lists = _distinct(cells, owners, len(groups))
            if kind == "multi" or pc.max(lists.value_lengths()).as_py() > 1:
                columns[name], fields[name] = lists, Field(name=name, kind="multi")
    note = f"{repeated:,} {key.removesuffix('_id')}s have several rows, whose values are gathered."
    return SideTable(pa.table(columns), tuple(fields.values()), (*side.notes, note), True, side.left_out)


def is_flag(cells: pa.Array) -> bool:
    return {cell.lower() for cell in cells.unique().drop_null().to_pylist()} <= {"true", "false", "yes", "no"}


def is_prose(name: str, column: pa.ChunkedArray) -> bool:
    cells = field_values.known_text(column)
    return cells.null_count < len(cells) and _guess(name, cells) == "text"


def _distinct(cells: pa.Array, owners: np.ndarray, count: int) -> pa.ListArray:
    """For each of `count` ascending owners, the different values in its cells; null if there is none."""
    if pa.types.is_list(cells.type):
        cells, owners = cells.flatten(), owners[pc.list_parent_indices(cells).to_numpy()]
    pairs = pa.table({"owner": owners, "value": cells}).drop_null()
    pairs = pairs.group_by(["owner", "value"], use_threads=False).aggregate([]).sort_by("owner")
    offsets = np.searchsorted(pairs["owner"].to_numpy(), np.arange(count + 1))
    return pa.ListArray.from_arrays(
        offsets, pairs["value"].combine_chunks(), mask=pa.array(np.diff(offsets) == 0)
    )


def check_kinds(kinds: Mapping[str, str], columns: list[str]) -> None:
    for name, kind in kinds.items():
        if name not in columns:
            raise UserError(
                f"no item or user column is called {name!r}; there are: {', '.join(columns)}", "fields"
            )
        if kind not in KINDS:
            raise UserError(f"{name} cannot be {kind!r}: choose from {', '.join(KINDS)}", "fields")


def _holds_vectors(column: pa.ChunkedArray) -> bool:
    """Whether the cells are equally long lists of numbers, some with fractions. Whole numbers may be ids."""
    first = field_values.known_text(column.drop_null()[:ENOUGH]).drop_null()
    if not first or not all(VECTOR.match(cell) for cell in first.to_pylist()):
        return False
    vectors = field_values.as_vectors(first).drop_null()
    return (
        len(vectors) >= MOSTLY * len(first)
        and len(vectors[0]) >= SHORTEST_VECTOR
        and (pc.list_flatten(vectors).to_numpy() % 1).any()
    )


def _guess(name: str, cells: pa.ChunkedArray) -> str:
    """A kind of field, or why the column is none."""
    cells = cells.drop_null()
    picked = cells.take(np.unique(np.linspace(0, len(cells) - 1, field_values.SAMPLE).astype(int)))
    sample, words = picked.to_pylist(), re.sub(r"\W+", "_", name.lower())
    numbers = field_values.as_numbers(picked).drop_null().to_numpy()
    all_differ = len(cells) >= ENOUGH and len(cells.unique()) >= 0.98 * len(cells)
    mostly_numbers = len(numbers) >= max(int(MOSTLY * len(sample)), len(sample) // 2 + 1)
    if mostly_numbers and not CODE_NAME.search(words) and not any(map(CODE.fullmatch, sample)):
        if RATING_NAME.search(words):
            return "sums up ratings, so it would leak"
        counts_rows = (
            all_differ and numbers.min() in (0, 1) and numbers.max() == numbers.min() + len(cells) - 1
        )
        return "row number" if counts_rows else "numeric"
    if np.mean([bool(LINK.search(cell)) for cell in sample]) > 0.5:
        return "links"
    if sample[0].startswith("{"):
        return "nested records"
    separator = field_values.find_separator(sample)
    values = [value for cell in sample for value in field_values.split(cell, separator or "|")]
    if values and np.mean([len(value.split()) + len(value) // 40 for value in values]) > LONG_TEXT:
        return "text"
    if PROSE_NAME.search(words) and len(set(sample)) > len(sample) / 4:  # however short, or without spaces
        return "text"
    if separator:
        return "multi"
    return "differs in every row" if all_differ else "single"
