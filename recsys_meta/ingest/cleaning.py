"""Turns raw rows into typed ones, and accounts for each row that is left out.

Raw rows have `user_id`, `item_id`, maybe `rating` and `timestamp`, all of any type, and:

- `position`: `source * LINES + line`, which orders them and says where each came from;
- `problem`: NULL, or why a reader already knows that the row is of no use.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyRelation

from recsys_meta.errors import UserError
from recsys_meta.ingest.scale import infer_scale
from recsys_meta.ingest.settings import Settings
from recsys_meta.ingest.values import as_id, as_rating, as_time
from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, USER_ID, Dropped, Scale

LINES = 2**40
REPEATED, ERASED, HEADER = "repeated pair", "erased user", "repeated header"
HARMLESS = (REPEATED, ERASED, HEADER)
NO_USER, NO_RATING, NO_TIME = "missing user", "missing or unreadable rating", "missing or unreadable time"
OFF_SCALE = "rating off the scale"
MOST_BAD_SHARE, FEW_BAD_ROWS = 0.05, 5
EXAMPLES = 5


def positioned(
    table: pa.Table, lines: np.ndarray, source: int = 0, problems: pa.Array | None = None
) -> pa.Table:
    """The table as raw rows."""
    for place, field in enumerate(table.schema):
        if pa.types.is_nested(field.type):
            raise UserError(f"the {field.name} column holds lists or records: give each rating a row")
        if pa.types.is_float16(field.type):  # which DuckDB lacks
            table = table.set_column(place, field.name, table[place].cast(pa.float32()))
    problems = pa.nulls(len(table), pa.string()) if problems is None else problems
    return table.append_column("position", pa.array(lines + source * LINES)).append_column(
        "problem", problems
    )


def typed(rows: DuckDBPyRelation, day_first: bool | None) -> DuckDBPyRelation:
    """The same rows with text ids, float ratings, timestamps, and a problem where one cannot be read."""
    rated, timed = RATING in rows.columns, TIMESTAMP in rows.columns
    return rows.select(f"""
        {as_id(rows, USER_ID)} AS user_id,
        {as_id(rows, ITEM_ID)} AS item_id,
        try_cast({as_rating(rows, RATING) if rated else "NULL"} AS FLOAT) AS rating,
        {as_time(rows, TIMESTAMP, day_first) if timed else "NULL"}::TIMESTAMP AS timestamp,
        position, problem
    """).select(f"""* REPLACE (CASE
        WHEN problem IS NOT NULL THEN problem
        WHEN user_id IS NULL THEN '{NO_USER}'
        WHEN item_id IS NULL THEN 'missing item'
        WHEN {rated} AND isfinite(rating) IS NOT TRUE THEN '{NO_RATING}'
        WHEN {timed} AND (timestamp BETWEEN '1000-01-01' AND '9999-01-01') IS NOT TRUE
            THEN '{NO_TIME}'
    END AS problem)""")


def find_scale(rows: DuckDBPyRelation, settings: Settings) -> Scale | None:
    rated = rows.filter("problem IS NULL AND rating IS NOT NULL").aggregate("rating, count(*) AS count")
    given = rated.order("rating").fetchnumpy()
    if not len(given[RATING]):
        return None
    values = given[RATING].astype(str).astype(float)  # 0.1 as written, not as float32 holds it
    return infer_scale(values, given["count"], settings.scale, settings.liked_from)


def on_scale(rows: DuckDBPyRelation, scale: Scale | None) -> DuckDBPyRelation:
    if scale is None:
        return rows.select("* REPLACE (1::FLOAT AS rating)")
    inside = f"rating BETWEEN '{scale.low}'::FLOAT AND '{scale.high}'::FLOAT"
    return rows.select(f"* REPLACE (coalesce(problem, if({inside}, NULL, '{OFF_SCALE}')) AS problem)")


def tally(rows: DuckDBPyRelation, sources: Sequence[str]) -> dict[str, Dropped]:
    """The rows that have a problem, by problem. A source is named as in "ratings.csv line"."""
    found = rows.filter("problem IS NOT NULL").aggregate(f"problem, count(*), min(position, {EXAMPLES})")
    return {
        problem: Dropped(rows=count, examples=tuple(f"{sources[at // LINES]} {at % LINES}" for at in first))
        for problem, count, first in sorted(found.fetchall())
    }


def is_many(bad: int, good: int) -> bool:
    """A few bad rows are slips. Many mean that the file was misread, and the rest cannot be trusted."""
    return bad > min(good, max(FEW_BAD_ROWS, MOST_BAD_SHARE * (good + bad)))


def refuse_many(dropped: dict[str, Dropped], kept: int, scale: Scale | None) -> None:
    bad = {reason: found for reason, found in dropped.items() if reason not in HARMLESS}
    if NO_USER in bad and bad[NO_USER].rows <= kept:  # a shop's guests
        del bad[NO_USER]
    count = sum(found.rows for found in bad.values())
    if is_many(count, kept):
        causes = "; ".join(
            f"{reason}: {found.rows:,} ({', '.join(found.examples[:3])})" for reason, found in bad.items()
        )
        fix = _fix(max(bad, key=lambda reason: bad[reason].rows), scale)
        raise UserError(f"{count:,} of {kept + count:,} rows cannot be used. {causes}. Remove them, or {fix}")
    if not kept:
        raise UserError("there are no ratings to build a dataset from")


def _fix(reason: str, scale: Scale | None) -> str:
    if reason == NO_RATING:
        return "write numbers there. --rating-col names another column, and with none every row is a like"
    if reason == NO_TIME:
        return "write times as in 2024-01-31 14:30. --time-col names another column, or none"
    if reason == OFF_SCALE and scale:
        return f"give the real --scale: it was taken as {scale.low:g} to {scale.high:g}"
    return "mend them. Check the choice of columns too"
