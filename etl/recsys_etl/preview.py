"""What each column of a team's tables would become, judged by their first rows."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from recsys_etl.sources import Source
from recsys_meta.ingest.columns.names import FIELD
from recsys_meta.ingest.columns.picking import OPTIONS
from recsys_meta.ingest.events.kind_roles import Roles, are_orders
from recsys_meta.ingest.items.field_values import known_text
from recsys_meta.ingest.items.fields import SideTable, describe
from recsys_meta.ingest.settings import Settings
from recsys_meta.schema import EVENT, ITEM_ID, RATING, TITLE, USER_ID, kind_name

SAMPLES, LONGEST_SAMPLE = 3, 30
MOST_KINDS = 30


class Column(NamedTuple):
    table: str  # ratings, items or users; or kinds, whose "columns" are the kinds of event
    name: str
    becomes: str
    samples: list[str]
    option: str  # that changes it


def preview(source: Source, settings: Settings) -> list[Column]:
    rows = source.seen["ratings"]
    columns = [*_of_ratings(rows, source), *_kinds(rows, source, settings)]
    for key, side in (ITEM_ID, source.items), (USER_ID, source.users):
        if key in source.seen:
            columns += _of_side(source.seen[key], side, key)
    return columns


def _of_ratings(rows: pa.Table, source: Source) -> Iterator[Column]:
    layout = source.pick(rows.column_names)
    for place, cells in enumerate(rows.columns):
        name = rows.column_names[place] if layout.has_header else str(place + 1)
        roles = [role for role, at in layout.places.items() if at == place]
        if not roles:
            becomes, option = "ignored", ""
        elif roles[0].startswith(FIELD):
            field = roles[0].removeprefix(FIELD)
            by_item = pa.table({ITEM_ID: rows[layout.places[ITEM_ID]], field: known_text(cells)})
            by_item = by_item.group_by(by_item.column_names, use_threads=False).aggregate([])
            side = describe(by_item, ITEM_ID, source.findings.field_kinds, source.findings.decimal_mark)
            becomes, option = _as_field(side, field, "item"), f"--field {field}=KIND"
        else:
            becomes, option = " and ".join(roles), ", ".join(OPTIONS[role] for role in roles)
        yield Column("ratings", name, becomes, _samples(cells), option)


def _kinds(rows: pa.Table, source: Source, settings: Settings) -> Iterator[Column]:
    places = source.pick(rows.column_names).places
    spellings = known_text(rows[places[EVENT]]).unique().drop_null().to_pylist() if EVENT in places else []
    names = {kind_name(spelling): spelling for spelling in spellings}
    is_order_log = source.findings.has_order_columns and RATING not in places and are_orders(names, settings)
    roles = Roles.of(names, settings, is_order_log)
    for name in sorted(names)[:MOST_KINDS]:
        yield Column("kinds", name, roles.role(name), [names[name]], f"--role {name}=ROLE")


def _of_side(table: pa.Table, side: SideTable, key: str) -> Iterator[Column]:
    noun = key.removesuffix("_id")
    own = {key: f"--{noun}s-id-col", TITLE: "--title-col"}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        becomes = name if name in own else _as_field(side, name, noun)
        written = table.schema.metadata.get(name.encode(), name.encode()).decode()
        yield Column(f"{noun}s", written, becomes, _samples(cells), own.get(name, f"--field {name}=KIND"))


def _as_field(side: SideTable, name: str, noun: str) -> str:
    kinds = {field.name: field.kind for field in side.fields}
    if name in kinds:
        return f"{noun} field ({kinds[name]})"
    return f"ignored ({side.left_out[name]})" if name in side.left_out else f"{noun}'s link or picture"


def _samples(cells: pa.ChunkedArray) -> list[str]:
    values = known_text(cells.drop_null()[:1_000]).unique().drop_null()[:SAMPLES].to_pylist()
    return [value if len(value) <= LONGEST_SAMPLE else f"{value[:LONGEST_SAMPLE]}..." for value in values]
