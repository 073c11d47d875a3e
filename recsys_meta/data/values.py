"""SQL that reads ids, numbers and times however they are typed or spelled. What cannot be read is NULL."""

from duckdb import DuckDBPyRelation

from recsys_meta.errors import UserError

SPACES = " \t\u00a0\ufeff"
NUMBERED_DATE = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
NAMED_DATES = ("%Y %m %d", "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y")
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p")


def as_id(rows: DuckDBPyRelation, column: str) -> str:
    if _type(rows, column) in ("float", "double"):  # as pandas holds whole numbers with gaps among them
        return f"if(isfinite({column}), regexp_replace({column}::VARCHAR, '\\.0$', ''), NULL)"
    text = f"{column}::VARCHAR"
    # Trimming is slow, and most ids plainly need none.
    spaced = " OR ".join(f"contains({text}, '{space}')" for space in SPACES)
    return f"CASE WHEN {spaced} OR {text} = '' THEN nullif(trim({text}, '{SPACES}'), '') ELSE {text} END"


def as_number(column: str) -> str:
    """Also reads 4,5 and true, but not 1,299, whose comma may be of either kind."""
    bare = f"lower(replace(trim({column}::VARCHAR, '{SPACES}'), '\u2212', '-'))"
    return rf"""coalesce(try_cast({column} AS DOUBLE), try_cast(CASE
        WHEN regexp_full_match({bare}, '-?[1-9]\d{{0,2}},\d{{3}}') THEN NULL
        WHEN {bare} IN ('true', 'false') THEN ({bare} = 'true')::INTEGER::VARCHAR
        ELSE replace({bare}, ',', '.')
    END AS DOUBLE))"""


def as_time(rows: DuckDBPyRelation, column: str, day_first: bool | None) -> str:
    """In UTC. The whole column decides what its numbers count, and whether day or month comes first."""
    if _type(rows, column).startswith(("timestamp", "date")):
        return f"try_cast({column} AS TIMESTAMP)"
    text = f"{column}::VARCHAR"
    bare = f"trim({text}, '{SPACES}')"
    plain = (
        f"if(strlen({text}) IN (10, 19) AND {text} LIKE '____-__-__%', try_cast({text} AS TIMESTAMP), NULL)"
    )
    number = f"CASE WHEN {text} NOT LIKE '____-__-__%' THEN {as_number(column)} END"
    zoned = rf"if(regexp_matches({bare}, '^\d{{4}}[-/]'), try_cast({bare} AS TIMESTAMPTZ)::TIMESTAMP, NULL)"

    odd = f"CASE WHEN number IS NULL AND text NOT LIKE '____-__-__%' THEN trim(text, '{SPACES}') END"
    lowest, highest, spelled = (
        rows.select(f"{number} AS number, {text} AS text")
        .aggregate(f"min(number), max(number), count(*) FILTER (regexp_matches({odd}, '{NUMBERED_DATE}'))")
        .fetchall()[0]
    )
    if spelled and day_first is None:
        day_first = _is_day_first(rows.select(f"{bare} AS text"))
    order = "%d %m" if day_first else "%m %d"
    formats = [date + clock for date in (f"{order} %y", f"{order} %Y", *NAMED_DATES) for clock in CLOCKS]
    words = f"regexp_replace(regexp_replace({bare}, ' (GMT|UTC)$', ''), '[-./, \u202f]+', ' ', 'g')"
    ways = [plain, _counted(number, lowest, highest), zoned, f"try_strptime({words}, {formats})"]
    return f"coalesce({', '.join(ways)})"


def _counted(number: str, lowest: float | None, highest: float | None) -> str:
    """A time from a number: a spreadsheet's days, digits as in 20240131, or seconds to nanoseconds."""
    if lowest is None or highest is None:
        return "NULL"
    if lowest >= 10_000 and highest < 80_000:
        return f"make_timestamp(round(({number} - 25569) * 86400)::BIGINT * 1000000)"
    if lowest >= 1900_01_01 and highest <= 2100_12_31:
        return f"try_strptime(({number})::BIGINT::VARCHAR, '%Y%m%d')"
    if lowest >= 1900_01_01_000000 and highest <= 2100_12_31_000000:
        return f"try_strptime(({number})::BIGINT::VARCHAR, '%Y%m%d%H%M%S')"
    units = ((1e11, 1e6), (1e14, 1e3), (1e17, 1), (1e20, 1e-3))
    if lowest >= 0 and highest < units[0][0]:
        return f"make_timestamp(({number} * 1e6)::BIGINT)"
    cases = (f"WHEN abs({number}) < {below} THEN {number} * {factor}" for below, factor in units)
    return f"make_timestamp((CASE {' '.join(cases)} END)::BIGINT)"


def _is_day_first(texts: DuckDBPyRelation) -> bool:
    first, second = (
        f"try_cast(regexp_extract(text, '{NUMBERED_DATE}', {part}) AS INTEGER)" for part in (1, 2)
    )
    day_first, month_first, unclear = texts.aggregate(
        f"min(text) FILTER ({first} > 12 AND {second} <= 12),"
        f"min(text) FILTER ({second} > 12 AND {first} <= 12),"
        f"min(text) FILTER ({first} != {second})"
    ).fetchall()[0]
    if day_first and month_first:
        raise UserError(f"the dates mix two orders, as in {day_first} and {month_first}: write all in one")
    if unclear and not day_first and not month_first:
        raise UserError(
            f"day and month cannot be told apart in dates such as {unclear}: "
            "give --day-first or --month-first (in Python, day_first=True or False)",
            "day_first",
        )
    return bool(day_first)


def _type(rows: DuckDBPyRelation, column: str) -> str:
    return rows.select(column).types[0].id
