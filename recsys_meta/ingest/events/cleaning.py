"""Turns raw rows into typed ones, and accounts for each row that is left out.

Raw rows have the columns that `ColumnNames` picks, of any type, and:

- `position`: a number of its own, which orders them and holds the source and line of each;
- `problem`: NULL, or why a reader already knows that the row is of no use.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.names import CANCELLED, VISITOR
from recsys_meta.ingest.columns.numbers import Mark
from recsys_meta.ingest.columns.values import as_amount, as_id, as_rating, as_time
from recsys_meta.ingest.items.field_values import known_text
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, SESSION, TIMESTAMP, USER_ID, Dropped, Scale

LINES, ROWS_A_LINE = 2**32, 2**14  # at most, in one source
REPEATED, ERASED, HEADER = "repeated row", "erased user", "repeated header"
NOT_RATED, NO_ITEM, NO_EVENT = "not rated", "missing item", "no product event"
HARMLESS = (REPEATED, ERASED, HEADER, NOT_RATED, NO_EVENT)
NO_USER, NO_RATING, NO_TIME = "missing user", "missing or unreadable rating", "missing or unreadable time"
OFF_SCALE, STRAY_TIME = "rating off the scale", "time far from all others"
MOST_BAD_SHARE, FEW_BAD_ROWS = 0.05, 5
EXAMPLES = 5
UNMARKED = (
    *(
        "",
        "0",
        "0.0",
        "0.00",
        "false",
        "f",
        "no",
        "n",
        "nein",
        "null",
        "none",
        "nan",
        "nat",
        "n/a",
        "\\n",
        "-",
    ),
    *("0000-00-00", "0000-00-00 00:00:00", "\\0", "\\x00"),  # MySQL's missing date, and its BIT(1)
)


class Notation(NamedTuple):
    """What a column may not show by itself."""

    day_first: bool | None = None
    time_unit: str | None = None
    decimal_mark: Mark | None = None


def positioned(
    table: pa.Table, lines: np.ndarray, source: int = 0, problems: pa.Array | None = None
) -> pa.Table:
    """The table as raw rows. `lines` ascend, and repeat where a line holds several events."""
    for place, field in enumerate(table.schema):
        if pa.types.is_nested(field.type):
            raise UserError(f"the {field.name} column holds lists or records: give each rating a row")
        if pa.types.is_float16(field.type):  # which DuckDB lacks
            table = table.set_column(place, field.name, table[place].cast(pa.float32()))
    problems = pa.nulls(len(table), pa.string()) if problems is None else problems
    within = 0 if np.diff(lines).all() else np.arange(len(lines)) - lines.searchsorted(lines)
    if np.max(within) >= ROWS_A_LINE:
        raise UserError(f"a record holds over {ROWS_A_LINE:,} events: write them in several records")
    positions = (source * LINES + lines) * ROWS_A_LINE + within
    return table.append_column("position", pa.array(positions)).append_column("problem", problems)


def typed(rows: DuckDBPyRelation, notation: Notation) -> DuckDBPyRelation:
    """The same rows with text ids, float ratings, timestamps, and a problem where one cannot be read.

    A rating may still be NULL. A session becomes a hash of it and its user.
    """
    has = rows.columns
    time = as_time(rows, TIMESTAMP, notation.day_first, notation.time_unit) if TIMESTAMP in has else "NULL"
    columns = {
        USER_ID: as_id(rows, USER_ID) if USER_ID in has else "''",
        ITEM_ID: as_id(rows, ITEM_ID),
        RATING: f"try_cast({as_rating(rows, RATING) if RATING in has else 'NULL'} AS FLOAT)",
        TIMESTAMP: f"{time}::TIMESTAMP",
        EVENT: _kind(has),
        AMOUNT: AMOUNT in has and f"try_cast({as_amount(rows, AMOUNT, notation.decimal_mark)} AS FLOAT)",
        SESSION: SESSION in has and as_id(rows, SESSION),
        VISITOR: VISITOR in has and as_id(rows, VISITOR),
    }
    owner = "''" if VISITOR in has else USER_ID  # whom a visitor belongs to is known only later
    finished = {
        RATING: "if(isfinite(rating), rating, NULL)",
        AMOUNT: "if(isfinite(amount), amount, NULL)",
        SESSION: f"if(session IS NULL, NULL, hash({owner} || chr(0) || session))",
    }
    read = ", ".join(f"{sql} AS {name}" for name, sql in columns.items() if sql)
    problem = f"""CASE WHEN problem IS NOT NULL THEN problem
        WHEN user_id IS NULL AND {VISITOR not in has} THEN '{NO_USER}'
        WHEN item_id IS NULL THEN '{NO_ITEM}'
        WHEN {TIMESTAMP in has} AND (timestamp BETWEEN '1000-01-01' AND '9999-01-01') IS NOT TRUE
            THEN '{NO_TIME}' END"""
    replaced = ", ".join(f"{sql} AS {name}" for name, sql in finished.items() if columns[name])
    return rows.select(f"{read}, position, problem").select(f"* REPLACE ({problem} AS problem, {replaced})")


def _kind(columns: Sequence[str]) -> str | None:
    written = "event::VARCHAR" if EVENT in columns else None
    if CANCELLED not in columns:
        return written
    unmarked = ", ".join(f"'{word}'" for word in UNMARKED)
    return f"if(lower(trim(cancelled::VARCHAR)) NOT IN ({unmarked}), '{CANCELLED}', {written or 'NULL'})"


def joined(
    database: DuckDBPyConnection, raw: Sequence[DuckDBPyRelation], notation: Notation
) -> DuckDBPyRelation:
    """Raw rows of different types, as typed rows."""
    for number, rows in enumerate(raw):
        typed(rows, notation).to_view(f"part_{number}")
    return database.sql(" UNION ALL BY NAME ".join(f"FROM part_{number}" for number in range(len(raw))))


def flagged(rows: DuckDBPyRelation, condition: str, problem: str) -> DuckDBPyRelation:
    """With this problem in the rows that meet the condition and had none."""
    return rows.select(f"* REPLACE (coalesce(problem, if({condition}, '{problem}', NULL)) AS problem)")


def on_scale(rows: DuckDBPyRelation, scale: Scale | None) -> DuckDBPyRelation:
    if scale is None:
        return rows
    outside = f"rating NOT BETWEEN '{scale.low}'::FLOAT AND '{scale.high}'::FLOAT"
    return flagged(flagged(rows, "rating IS NULL", NO_RATING), outside, OFF_SCALE)


def tally(rows: DuckDBPyRelation, sources: Sequence[str]) -> dict[str, Dropped]:
    """The rows that have a problem, by problem. A source is named as in "ratings.csv line"."""
    found = rows.filter("problem IS NOT NULL").aggregate(f"problem, count(*), min(position, {EXAMPLES})")
    return {
        problem: Dropped(rows=count, examples=tuple(_place(at, sources) for at in first))
        for problem, count, first in sorted(found.fetchall())
    }


def _place(position: int, sources: Sequence[str]) -> str:
    source, line = divmod(position // ROWS_A_LINE, LINES)
    return f"{sources[source]} {line}"


def unreadable_amounts(raw: Sequence[DuckDBPyRelation], notation: Notation) -> Iterator[str]:
    """A note, if there are any."""
    cells = []
    for rows in raw:
        if AMOUNT in rows.columns:
            amount = as_amount(rows, AMOUNT, notation.decimal_mark)
            failed = rows.filter(f"problem IS NULL AND amount IS NOT NULL AND isfinite({amount}) IS NOT TRUE")
            cells += failed.select("amount::VARCHAR").to_arrow_table()[0].cast(pa.string()).chunks
    if lost := known_text(pa.chunked_array(cells, pa.string())).drop_null():
        example = lost[0].as_py()
        yield f"Amounts that are no numbers, and are read as missing: {len(lost):,}, such as {example!r}."


def is_many(bad: int, good: int) -> bool:
    """A few bad rows are slips. Many mean that the file was misread, and the rest cannot be trusted."""
    return bad > min(good, max(FEW_BAD_ROWS, MOST_BAD_SHARE * (good + bad)))


def refuse_many(rows: DuckDBPyRelation, dropped: dict[str, Dropped], scale: Scale | None) -> None:
    """Guests' orders and events without an item may be half of the rows, or any share of a log with kinds."""
    bad = {reason: found for reason, found in dropped.items() if reason not in HARMLESS}
    kept = len(rows) - sum(found.rows for found in dropped.values()) if bad else 0
    for reason in bad.keys() & {NO_USER, NO_ITEM}:
        if bad[reason].rows <= kept or (kept and EVENT in rows.columns):
            del bad[reason]
    count = sum(found.rows for found in bad.values())
    if is_many(count, kept):
        causes = "; ".join(
            f"{reason}: {found.rows:,} ({', '.join(found.examples[:3])})" for reason, found in bad.items()
        )
        fix = _fix(max(bad, key=lambda reason: bad[reason].rows), scale)
        raise UserError(
            f"{count:,} of {kept + count:,} rows cannot be used. {causes}. "
            f"Leave them out with --drop-bad-rows, or {fix}"
        )


def _fix(reason: str, scale: Scale | None) -> str:
    if reason == NO_RATING:
        return "write numbers there. --rating-col names another column, and with none every row is a like"
    if reason in (NO_TIME, STRAY_TIME):
        return "write times as in 2024-01-31 14:30. --time-col names another column, or none"
    if reason == OFF_SCALE and scale:
        return f"give the real --scale: it was taken as {scale.low:g} to {scale.high:g}"
    return "mend them. Check the choice of columns too"
