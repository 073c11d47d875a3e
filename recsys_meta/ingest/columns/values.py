"""SQL that reads ids, ratings and times however they are typed or spelled. What cannot be read is NULL."""

import re

from duckdb import ConstantExpression, DuckDBPyRelation

from recsys_meta.errors import UserError
from recsys_meta.ids import DECIMAL, GUARDED, NO_BREAK, PLACEHOLDERS, SPACES
from recsys_meta.ingest.columns.numbers import MINUS, Mark, as_quantity, decimal_mark
from recsys_meta.ingest.settings import TIME_UNITS

FIRST_CELLS = 1_000  # of a column, which show how it is written
EXACT_BELOW = {"float": 2**24, "double": 2**53}  # larger whole numbers are rounded
GUARDED_IN_SQL = GUARDED.replace("'", "''")
NO_ID = ", ".join(str(ConstantExpression(text)) for text in PLACEHOLDERS)
THUMBS_UP = "yes|y|ja|oui|s[ií]|(thumbs?.?)?up|liked?|positive|👍"
THUMBS_DOWN = "no|n|nein|non|(thumbs?.?)?down|disliked?|negative|👎"
SPELLED = rf"^({THUMBS_UP}|{THUMBS_DOWN})$|\d ?(/|out of|star|%|- )|[★⭐]"
OUT_OF = r" ?(?:/|out of) ?(\d+)"
NUMBERED_DATE = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
NAMED_DATES = ("%Y %m %d", "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y")
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M%p", " %I:%M:%S %p")
WITH_OFFSETS = ["%a, %d %b %Y %H:%M:%S %z", "%a %b %d %H:%M:%S %z %Y"]
DAYS, MOSTLY = "days", 0.95  # the share of numbers that must fit a form
DIGIT_DATES = {"%Y%m%d": 1, "%Y%m%d%H%M": 10**4, "%Y%m%d%H%M%S": 10**6}  # and what their clock multiplies by


def as_id(rows: DuckDBPyRelation, column: str) -> str:
    """As `ids.read_id`. A float that has lost digits comes in exponent form, to be seen as rounded."""
    text = f"{column}::VARCHAR"
    if "int" in _type(rows, column):
        return text
    if _type(rows, column) == "decimal":
        return rf"regexp_replace({text}, '\.0+$', '')"
    if exact_below := EXACT_BELOW.get(_type(rows, column)):
        exact = f"if(abs({column}) < {exact_below}, {text}, printf('%e', {column}))"
        return rf"if(isfinite({column}), regexp_replace({exact}, '\.0$', ''), NULL)"
    bare = rf"trim(regexp_replace(trim({text}, '{SPACES}'), '{GUARDED_IN_SQL}', '\1\2'), '{SPACES}')"
    tidy = rf"regexp_replace(regexp_replace({bare}, '{NO_BREAK}', ' ', 'g'), '{DECIMAL}', '\1')"
    # Tidying is slow, and most ids plainly need none.
    ends = " OR ".join(f"ends_with({text}, '{end}')" for end in (*' \t\r\n"', ".0"))
    return rf"""CASE WHEN {text} >= '(' AND strlen({text}) = length({text}) AND NOT ({ends})
            THEN if(list_contains([{NO_ID}], {text}), NULL, {text})
        WHEN regexp_full_match({text}, '[0-9]+\.0') THEN ({text})[:-3]
        WHEN NOT list_contains([{NO_ID}], {tidy}) THEN {tidy} END"""


def as_rating(rows: DuckDBPyRelation, column: str) -> str:
    """Also reads "4 stars", "4/5", "80%", "4 - Good" and "★★★★☆", and a column of thumbs as 1 and 0."""
    bare = f"lower(trim({column}::VARCHAR, '{SPACES}'))"
    first = _first_cells(rows, bare)
    if not any(re.search(SPELLED, cell) for cell in first):  # plain numbers are read far quicker
        return as_number(column)
    if sum(bool(re.fullmatch(f"{THUMBS_UP}|{THUMBS_DOWN}", cell)) for cell in first) > len(first) / 2:
        return f"""CASE WHEN regexp_full_match({bare}, '{THUMBS_UP}|true') THEN 1
            WHEN regexp_full_match({bare}, '{THUMBS_DOWN}|false') THEN 0 END"""
    tops = sorted({found[1] for cell in first if (found := re.search(f"^[^/]*{OUT_OF}[^/]*$", cell))})
    if len(tops) > 1:
        raise UserError(f"some ratings are out of {tops[0]} and some out of {tops[1]}: use one scale for all")
    out_of = OUT_OF.replace(r"(\d+)", tops[0]) if tops else ""
    number = rf"regexp_extract({bare}, '^([\d.,]+)(?:{out_of})?(?: ?(?:stars?|%|★)| - \pL.*)?$', 1)"
    drawn = f"if(regexp_full_match({bare}, '[★⭐]+☆*'), length(rtrim({bare}, '☆')), NULL)"
    return f"coalesce({as_number(column)}, {as_number(number)}, {drawn})"


def as_number(column: str) -> str:
    """Also reads 4,5 and true, but not 1,299, whose comma may be of either kind."""
    bare = f"lower(replace(trim({column}::VARCHAR, '{SPACES}'), '{MINUS}', '-'))"
    spelled = rf"""try_cast(CASE
        WHEN regexp_full_match({bare}, '-?[1-9]\d{{0,2}},\d{{3}}') THEN NULL
        WHEN {bare} IN ('true', 'false') THEN ({bare} = 'true')::INTEGER::VARCHAR
        ELSE replace({bare}, ',', '.')
    END AS DOUBLE)"""
    return _first(f"try_cast({column} AS DOUBLE)", spelled)


def as_amount(rows: DuckDBPyRelation, column: str, mark_in_table: Mark | None) -> str:
    """A duration counts in seconds."""
    if _type(rows, column) == "interval":
        return f"epoch({column})"
    if _type(rows, column) != "varchar":
        return f"try_cast({column} AS DOUBLE)"
    marked = rows.filter(f"contains({column}, '.') OR contains({column}, ',')")
    cells = [*_first_cells(rows, column), *_first_cells(marked, column)]
    return as_quantity(column, decimal_mark(cells, mark_in_table))


def as_time(rows: DuckDBPyRelation, column: str, day_first: bool | None, unit: str | None = None) -> str:
    """In UTC. The whole column decides whether day or month comes first, and any unit not given."""
    if unit:
        return f"try(make_timestamp(({as_number(f'{column}::VARCHAR')} * {TIME_UNITS[unit]} * 1e6)::BIGINT))"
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
    forms = {DAYS: (10_000, 80_000)} | {
        form: (1900_01_01 * clock, 2101_00_00 * clock) for form, clock in DIGIT_DATES.items()
    }
    shares = ", ".join(
        f"avg((nullif(number, 0) BETWEEN {low} AND {high})::INTEGER)" for low, high in forms.values()
    )
    [(largest, spelled, *fits)] = (
        rows.select(f"{number} AS number, {text} AS text")
        .aggregate(f"max(abs(number)), count(*) FILTER (regexp_matches({odd}, '{NUMBERED_DATE}')), {shares}")
        .fetchall()
    )
    form = next((form for form, share in zip(forms, fits, strict=True) if (share or 0) > MOSTLY), None)
    if spelled and day_first is None:
        day_first = _is_day_first(rows.select(f"{bare} AS text"))
    order = "%d %m" if day_first else "%m %d"
    formats = [date + clock for date in (f"{order} %y", f"{order} %Y", *NAMED_DATES) for clock in CLOCKS]
    words = f"regexp_replace(regexp_replace({bare}, '( GMT| UTC|日)$', ''), '[-./, \u202f年月日]+', ' ', 'g')"
    counted = _counted(f"try_cast({column} AS DOUBLE)", form, largest)
    ways = [
        plain,
        _counted(number, form, largest),
        zoned,
        f"try_strptime({words}, {[*formats, '%Y %m']})",
        f"try_strptime({bare}, {WITH_OFFSETS})::TIMESTAMP",
    ]
    return _first(counted if largest else plain, f"coalesce({', '.join(ways)})")


def _counted(number: str, form: str | None, largest: float | None) -> str:
    """A time from a number: a spreadsheet's days, digits as in 20240131, or seconds to nanoseconds."""
    if largest is None:
        return "NULL"
    if form == DAYS:  # among which 0 stands for no date
        return f"try(make_timestamp(round((nullif({number}, 0) - 25569) * 86400)::BIGINT * 1000000))"
    if form:
        return f"try_strptime(try_cast({number} AS BIGINT)::VARCHAR, '{form}')"
    units = ((1e11, 1e6), (1e14, 1e3), (1e17, 1), (1e20, 1e-3))
    if largest < units[0][0]:
        return f"make_timestamp(({number} * 1e6)::BIGINT)"
    cases = (f"WHEN abs({number}) < {below} THEN {number} * {factor}" for below, factor in units)
    return f"make_timestamp((CASE {' '.join(cases)} END)::BIGINT)"


def _is_day_first(texts: DuckDBPyRelation) -> bool:
    first, second, third = (
        f"try_cast(regexp_extract(text, '{NUMBERED_DATE}', {part}) AS INTEGER)" for part in (1, 2, 3)
    )
    day_first, month_first, unclear, year_first = texts.aggregate(
        f"min(text) FILTER ({first} > 12 AND {second} <= 12),"
        f"min(text) FILTER ({second} > 12 AND {first} <= 12),"
        f"min(text) FILTER ({first} != {second}),"
        f"max({third}) <= 31 AND count(DISTINCT {third}) > 2 * count(DISTINCT {first})"
    ).fetchall()[0]
    if day_first and year_first:
        raise UserError(f"dates such as {day_first} seem to start with the year: write it with four digits")
    if day_first and month_first:
        raise UserError(f"the dates mix two orders, as in {day_first} and {month_first}: write all in one")
    if unclear and not day_first and not month_first:
        raise UserError(
            f"day and month cannot be told apart in dates such as {unclear}: "
            "give --day-first or --month-first (in Python, day_first=True or False)",
            "day_first",
        )
    return bool(day_first)


def _first(quick: str, thorough: str) -> str:
    """As `coalesce`, of whose later arguments DuckDB works out the shared parts for every row."""
    return f"CASE WHEN {quick} IS NOT NULL THEN {quick} ELSE {thorough} END"


def _first_cells(rows: DuckDBPyRelation, text: str) -> list[str]:
    return [cell for (cell,) in rows.limit(FIRST_CELLS).select(text).fetchall() if cell]


def _type(rows: DuckDBPyRelation, column: str) -> str:
    return rows.select(column).types[0].id
