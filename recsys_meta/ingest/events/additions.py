"""Joins what the service has stored to the rows of the files. Nothing that it stored can stop a job."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.ids import ROUNDED
from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.items.field_values import as_ids
from recsys_meta.schema import (
    AMOUNT,
    EVENT,
    ITEM_ID,
    RATING,
    TIMESTAMP,
    USER_ID,
    Scale,
    is_negative,
    kind_name,
)

SOURCE = "stored event"


class Additions(NamedTuple):
    erased: Sequence[str] = ()  # users
    # For the files' scale, oldest first: user_id, item_id, and any of rating, timestamp, event and amount.
    # Without a scale, a rating of 0 marks a negative event.
    events: Callable[[Scale | None], pa.Table | None] = lambda _scale: None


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
    given = [name for name in events.column_names if events[name].null_count < len(events)]
    wanted = [name for name in (USER_ID, ITEM_ID, RATING, TIMESTAMP, EVENT, AMOUNT) if name in given]
    raw = cleaning.positioned(events.select(wanted), np.arange(len(events)) + 1, source)
    without_erased(database, cleaning.typed(database.from_arrow(raw), None), erased).to_table("stored")
    rows.to_view("filed")
    database.register("listed", pa.table({ITEM_ID: described}))
    [(timed,)] = rows.aggregate("count(timestamp) > 0 OR count(*) = 0").fetchall()
    kinds = _with_kind_names(database) if EVENT in wanted else []
    if scale:
        against = [f"event = '{kind}'" for kind in kinds if is_negative(kind, ())]
        against += ["amount < 0"] if AMOUNT in wanted else []
        database.execute(f"""UPDATE stored SET rating = '{scale.low}'::FLOAT
            WHERE rating IS NULL AND ({" OR ".join([*against, "false"])})""")
    database.execute(f"""UPDATE stored SET problem = CASE
        WHEN regexp_matches(user_id, '{ROUNDED}') OR regexp_matches(item_id, '{ROUNDED}') THEN 'rounded id'
        WHEN item_id NOT IN (FROM (SELECT item_id FROM filed UNION FROM listed) WHERE item_id NOTNULL)
            THEN 'unknown item'
        WHEN {timed} AND timestamp IS NULL THEN '{cleaning.NO_TIME}'
        END WHERE problem IS NULL""")
    _mark_filed(database, scale, EVENT in wanted and EVENT in rows.columns)
    stored = database.table("stored").select(f"* REPLACE (if({timed}, timestamp, NULL) AS timestamp)")
    cleaning.on_scale(stored, scale).to_view("added")
    return database.sql("FROM filed UNION ALL BY NAME FROM added")


def _with_kind_names(database: DuckDBPyConnection) -> list[str]:
    """Write the stored kinds as their names, and return those."""
    spellings = [text for (text,) in database.sql("SELECT DISTINCT event FROM stored").fetchall() if text]
    names = [kind_name(text) for text in spellings]
    database.register(
        "names", pa.table([pa.array(spellings, "str"), pa.array(names, "str")], ["text", "name"])
    )
    database.execute("UPDATE stored SET event = name FROM names WHERE event = text")
    return names


def _mark_filed(database: DuckDBPyConnection, scale: Scale | None, by_kind: bool) -> None:
    """A team that posts its events also exports them, and each counts once."""
    letters = r"lower(regexp_replace({}.event, '[^\pL\pN]', '', 'g'))"
    same_kind = f"coalesce({letters.format('stored')} = {letters.format('filed')}, true)"
    database.execute(f"""UPDATE stored SET problem = 'already in the files' FROM filed
        WHERE stored.problem IS NULL AND filed.problem IS NULL
        AND stored.user_id = filed.user_id AND stored.item_id = filed.item_id
        AND date_trunc('second', stored.timestamp) = date_trunc('second', filed.timestamp)
        AND {"stored.rating = filed.rating" if scale else "true"} AND {same_kind if by_kind else "true"}""")
