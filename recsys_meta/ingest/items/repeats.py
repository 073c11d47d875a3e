"""Tables in which an id has many rows, of which not all count: logs, and dated values."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.ingest.columns.dependence import belongs_to, commonest, count_pairs
from recsys_meta.ingest.columns.names import CHANGED_AT, FEATURE, VISITOR_IDS, fitting, plain
from recsys_meta.ingest.columns.values import as_time
from recsys_meta.ingest.engine import select
from recsys_meta.ingest.items.field_values import as_ids, known_text
from recsys_meta.schema import ITEM_ID, TIMESTAMP, USER_ID, field_name


def without_repeats(
    table: pa.Table, key: str, other_name: str, asked: Collection[str], day_first: bool | None
) -> pa.Table:
    """The first column holds the ids of items or users, as `key` says. `other_name` is the log's other id.

    The fields that were `asked` for by name keep all their values.
    """
    if pa.types.is_nested(table[0].type) or pc.count_distinct(table[0]).as_py() == len(table[0].drop_null()):
        return table
    ids, header = as_ids(table[0]), table.column_names
    flat = [place for place in range(1, len(header)) if not pa.types.is_nested(table[place].type)]
    is_asked = {place: field_name(header[place]) in asked for place in flat}

    def varies(place: int) -> bool:
        return len(pairs := count_pairs(ids, known_text(table[place]))) > len(pairs["id"].unique())

    others = [place for place in flat if _names_other_id(header[place], key, other_name) and varies(place)]
    if others:
        return _without_events(table, ids, pc.coalesce(*(known_text(table[at]) for at in others)), is_asked)
    dates = [
        place
        for place in flat
        if fitting([header[place]], TIMESTAMP) or CHANGED_AT.fullmatch(plain(header[place]))
    ]
    is_list = len(header) == 3 and any(is_asked.values())
    if not is_list and (date := next(filter(varies, dates), None)) is not None:
        return _newest(table, ids, date, day_first)
    return table


def _names_other_id(name: str, key: str, other_name: str) -> bool:
    if plain(name) == plain(other_name):
        return True
    if key == USER_ID:
        return bool(fitting([name], ITEM_ID))
    is_id = plain(name).endswith(("id", "user", "email"))  # unlike a game's "player" or a book's "reader"
    return is_id and bool(fitting([name], USER_ID) or re.fullmatch(VISITOR_IDS[0], plain(name)))


def _without_events(
    log: pa.Table, ids: pa.ChunkedArray, others: pa.ChunkedArray, is_asked: dict[int, bool]
) -> pa.Table:
    """Only the columns that describe the id, each with its commonest value."""
    columns = {log.column_names[0]: log[0]}
    for place in is_asked:
        name, cells = log.column_names[place], known_text(log[place])
        if is_asked[place]:
            columns[name] = cells
        elif belongs_to(cells, ids, others):
            usual = commonest(count_pairs(ids, cells))
            columns[name] = usual["cell"].take(pc.index_in(ids, usual["id"]))
    table = pa.table(columns)
    return table.group_by(table.column_names, use_threads=False).aggregate([])


def _newest(table: pa.Table, ids: pa.ChunkedArray, date: int, day_first: bool | None) -> pa.Table:
    """The rows of each id's newest date, without the dates. In long form, those of each of its features."""
    times = select(table[date], lambda rows: f"epoch_us({as_time(rows, 'cell', day_first)})")
    times = times.fill_null(np.iinfo(np.int64).min).to_numpy()
    table = table.remove_column(date)
    if place := long_form(table.column_names[1:]):
        ids = pc.binary_join_element_wise(ids, known_text(table[1 + place[0]]), "\0")
    groups = ids.fill_null("").combine_chunks().dictionary_encode().indices.to_numpy()
    newest = np.full(groups.max() + 1, times.min())
    np.maximum.at(newest, groups, times)
    return table.filter(times == newest[groups])


def long_form(header: list[str]) -> tuple[int, int] | None:
    """The places of the columns of features and of their values, among those beside the id."""
    names = [plain(name) for name in header]
    features = [place for place, name in enumerate(names) if FEATURE.fullmatch(name)]
    values = [place for place, name in enumerate(names) if re.fullmatch(f"({FEATURE.pattern})?values?", name)]
    return (features[0], values[0]) if features and values and len(names) <= 4 else None
