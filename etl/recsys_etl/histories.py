"""Reads a file of users' events, to recommend to each of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyRelation

from recsys_etl.shards import raw_rows, read_shards
from recsys_etl.table import table_files
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.names import fitting
from recsys_meta.ingest.columns.picking import NONE, ColumnNames, Layout
from recsys_meta.ingest.engine import connect
from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.events.rating_column import without_unrated
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, TIMESTAMP, USER_ID, Dropped, Scale

AS_WRITTEN = "{}::VARCHAR::DOUBLE"  # 0.1, and not what float32 makes of it
ENTRY = {
    ITEM_ID: ITEM_ID,
    RATING: AS_WRITTEN.format(RATING),
    TIMESTAMP: TIMESTAMP,
    EVENT: "nullif(trim(event), '')",
    AMOUNT: AS_WRITTEN.format(AMOUNT),
}
MOST_REPEATS = 0.2  # of the rows of what is taken for one person


class Histories(NamedTuple):
    # Oldest first, for each user in the order in which they first appear: user_id, item_id and, where the
    # file has them, rating, timestamp, event and amount.
    events: pa.Table
    dropped: dict[str, Dropped]


def read_histories(
    sources: Sequence[str],
    scale: Scale | None,
    *,
    names: ColumnNames | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
) -> Histories:
    """Read as `etl table` does. A file without a user column is of one person, whose id is empty."""
    names = replace(names or ColumnNames(), session=NONE, title=NONE)
    names = names if scale else replace(names, rating=NONE)
    with TemporaryDirectory() as folder, connect() as database:
        parts = read_shards(table_files(sources, []), partial(_columns, names), encoding, Path(folder))
        places = parts[0].header.layout.places
        if scale and RATING not in places:
            raise UserError(f"{parts[0].file.name} has no rating column, and this model learns from ratings")
        rows = cleaning.joined(database, raw_rows(database, parts), cleaning.Notation(day_first))
        if scale:
            rows = cleaning.on_scale(without_unrated(rows, (), (scale.low, scale.high)), scale)
        dropped = cleaning.tally(rows, [part.source for part in parts])
        cleaning.refuse_many(rows, dropped, scale)
        usable = rows.filter("problem IS NULL")
        if USER_ID not in places and names.user != NONE:
            _refuse_a_crowd(usable, parts[0].file.name)
        entry = ", ".join(f"{sql} AS {name}" for name, sql in ENTRY.items() if name in rows.columns)
        first = "min(position) OVER (PARTITION BY user_id) AS first"
        ordered = usable.select(f"*, {first}").order("first, timestamp, position")
        return Histories(ordered.select(f"user_id, {entry}").to_arrow_table(), dropped)


def _columns(names: ColumnNames, header: Sequence[str]) -> Layout:
    alone = names.user == NONE or not (names.user or fitting(header, USER_ID))
    return replace(names, user=NONE).pick(header, [ITEM_ID]) if alone else names(header)


def _refuse_a_crowd(rows: DuckDBPyRelation, name: str) -> None:
    [(events, items)] = rows.aggregate("count(*), count(DISTINCT item_id)").fetchall()
    if events - items > max(cleaning.FEW_BAD_ROWS, MOST_REPEATS * events):
        raise UserError(
            f"{name} has no user column, yet its items recur as if many people gave them: "
            "name the column with --user-col, or give --user-col none if it is one person's"
        )
