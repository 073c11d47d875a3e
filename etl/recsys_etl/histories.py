"""Reads a file of users' events, to recommend to each of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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
    TIMESTAMP: "epoch(timestamp)",
    EVENT: "nullif(trim(event), '')",
    AMOUNT: AS_WRITTEN.format(AMOUNT),
}
EVENTS_AT_ONCE = 16_384
MOST_REPEATS = 0.2  # of the rows of what is taken for one person


@dataclass(frozen=True)
class Histories:
    """Iterates over each user's id and events, oldest first, in the order in which users first appear.

    An event is a dict of item_id and, where the file has them, rating, timestamp, event and amount.
    """

    events: pa.Table  # by user
    user_ids: list[str]
    stops: np.ndarray  # where each user's events end
    dropped: dict[str, Dropped]

    def __len__(self) -> int:
        return len(self.user_ids)

    def __iter__(self) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        events = chain.from_iterable(map(_as_dicts, self.events.to_batches(EVENTS_AT_ONCE)))
        for user_id, count in zip(self.user_ids, np.diff(self.stops, prepend=0).tolist(), strict=True):
            yield user_id, list(islice(events, count))


def _as_dicts(events: pa.RecordBatch) -> list[dict[str, Any]]:
    """A column at a time, which is several times as quick as Arrow's own way."""
    dicts: list[dict[str, Any]] = [{} for _ in range(len(events))]
    for name, column in zip(events.column_names, events.columns, strict=True):
        given = compress(dicts, column.is_valid().to_numpy(zero_copy_only=False).tolist())
        for event, cell in zip(
            given, column.drop_null().to_numpy(zero_copy_only=False).tolist(), strict=True
        ):
            event[name] = cell
    return dicts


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
        table = ordered.select(f"user_id, {entry}").to_arrow_table()
    users = pc.run_end_encode(table[USER_ID].combine_chunks())
    return Histories(
        table.drop_columns(USER_ID), users.values.to_pylist(), users.run_ends.to_numpy(), dropped
    )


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
