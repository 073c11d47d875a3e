"""Joins what the service has stored to the rows of the files. Nothing that it stored can stop a job."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.ids import ROUNDED
from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.events.copies import find_copies, is_against
from recsys_meta.ingest.items.field_values import as_ids
from recsys_meta.schema import (
    AMOUNT,
    CLAIMED_TIME,
    EVENT,
    ITEM_ID,
    NOT_STORED,
    RATING,
    SESSION,
    STORED_ID,
    TIMESTAMP,
    UNKNOWN_ITEM,
    USER_ID,
    Scale,
    kind_name,
)
from recsys_meta.visitors import Link

SOURCE = "stored event"
IN_FILES = "already in the files"


class Additions(NamedTuple):
    erased: Sequence[str] = ()  # users
    # For the files' scale, oldest first: stored_id, user_id, item_id, and any of rating, timestamp,
    # claimed_time, event, amount and session. Without a scale, a rating of 0 marks a negative event.
    events: Callable[[Scale | None], pa.Table | None] = lambda _scale: None
    links: Sequence[Link] = ()  # by which it has merged visitors into customers, the oldest first


def without_erased(
    database: DuckDBPyConnection, rows: DuckDBPyRelation, erased: Sequence[str]
) -> DuckDBPyRelation:
    if not erased:
        return rows
    database.register("erased", pa.table({USER_ID: as_ids(pa.chunked_array([erased]))}))
    return rows.select(f"* REPLACE (if(user_id IN (FROM erased), '{cleaning.ERASED}', problem) AS problem)")


def with_stored(
    database: DuckDBPyConnection,
    rows: DuckDBPyRelation,
    events: pa.Table,
    erased: Sequence[str],
    scale: Scale | None,
    described: pa.ChunkedArray,
    source: int,
) -> DuckDBPyRelation:
    """The files' typed rows and then the stored events. `described` are the ids in the item table."""
    _create_stored(database, events, erased, source)
    rows.to_view("filed")
    database.register("listed", pa.table({ITEM_ID: described}))
    [(timed,)] = rows.aggregate("count(timestamp) > 0 OR count(*) = 0").fetchall()
    database.execute(f"""UPDATE stored SET problem = CASE
        WHEN regexp_matches(user_id, '{ROUNDED}') OR regexp_matches(item_id, '{ROUNDED}') THEN 'rounded id'
        WHEN item_id NOT IN (FROM (SELECT item_id FROM filed UNION FROM listed) WHERE item_id NOTNULL)
            THEN '{UNKNOWN_ITEM}'
        WHEN {timed} AND timestamp IS NULL THEN '{cleaning.NO_TIME}'
        END WHERE problem IS NULL""")
    if scale:
        database.execute(f"""UPDATE stored SET rating = '{scale.low}'::FLOAT
            WHERE rating IS NULL AND ({is_against(database.table("stored"))})""")
    find_copies(database, scale)
    database.execute(f"UPDATE stored SET problem = '{IN_FILES}' FROM copies WHERE position = stored_position")
    stored = database.table("stored").select(
        f"* EXCLUDE ({CLAIMED_TIME}) REPLACE (if({timed}, timestamp, NULL) AS timestamp)"
    )
    cleaning.on_scale(stored, scale).to_view("added")
    # A row that stands for a stored event takes its id, and its arrival in place of a time in the future.
    # It also takes its session, if the files have none.
    session = f", {SESSION}" if SESSION in stored.columns and SESSION not in rows.columns else ""
    return database.sql(f"""
        SELECT filed.* REPLACE (coalesce(arrival, timestamp) AS timestamp),
            coalesce({STORED_ID}, {NOT_STORED}) AS {STORED_ID} {session}
        FROM filed LEFT JOIN copies ON position = filed_position
        UNION ALL BY NAME FROM added""")


def _create_stored(
    database: DuckDBPyConnection, events: pa.Table, erased: Sequence[str], source: int
) -> None:
    """The table `stored`: typed rows with their ids and claimed times, and names for kinds."""
    given = [name for name in events.column_names if events[name].null_count < len(events)]
    wanted = [name for name in (USER_ID, ITEM_ID, RATING, TIMESTAMP, EVENT, AMOUNT, SESSION) if name in given]
    raw = cleaning.positioned(events.select(wanted), np.arange(len(events)) + 1, source)
    without_erased(database, cleaning.typed(database.from_arrow(raw), cleaning.Notation()), erased).to_view(
        "typed_events"
    )
    claimed = events[CLAIMED_TIME] if CLAIMED_TIME in given else pa.nulls(len(events))
    origins = {
        "position": raw["position"],
        STORED_ID: events[STORED_ID],
        CLAIMED_TIME: claimed.cast(pa.timestamp("us")),
    }
    database.register("origins", pa.table(origins))
    database.execute("CREATE TABLE stored AS FROM typed_events JOIN origins USING (position)")
    if EVENT in wanted:
        spellings = pc.unique(events[EVENT]).drop_null()
        names = pa.array(map(kind_name, spellings.to_pylist()), pa.string())
        database.register("names", pa.table({"spelling": spellings, "name": names}))
        database.execute("UPDATE stored SET event = name FROM names WHERE event = spelling")
