"""The one rule for amounts, prices and other numbers, in events and in tables of items and users.

Whether 1.500 and 1,500 are thousands is told by the column's other cells, or else by the table's.
"""

import re
from collections.abc import Iterable
from typing import Literal

import pyarrow as pa

from recsys_meta.ids import SPACES

Mark = Literal[".", ","]  # the decimal one

MINUS = "\u2212"
TELLING_CELLS = 1_000  # of a column
CURRENCIES = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|CAD|AUD|NZD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|TRY|RUB|UAH|INR|PKR|BDT|BRL|MXN"
    "|ARS|CLP|COP|PEN|ZAR|NGN|KES|EGP|MAD|AED|SAR|ILS|KRW|SGD|HKD|TWD|THB|IDR|MYR|PHP|VND"
    r"|(?:US|CA|AU|NZ|HK|[ACR])?\$|[€£¥₹₩₽₺₪₫฿円元]|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?"
)
UNIT = f"^([-({MINUS}]?)(?:{CURRENCIES})|(?:{CURRENCIES}|%)(\\)?)$"  # around it, a sign stays
SPACING = f"['\u2019{SPACES}]"
CLOCK = r"\d+:\d\d:\d\d(\.\d+)?"
NUMERAL = re.compile(r"[-(]?\d[\d.,]*[-)]?")


def as_quantity(column: str, mark: Mark) -> str:
    """SQL that also reads 12.50 USD, $1,200, a duration as 0:03:20, and a return as (2) or 2-."""
    text = f"trim({column}::VARCHAR, '{SPACES}')"
    bare = rf"replace(regexp_replace({text}, '{UNIT}', '\1\2', 'g'), '{MINUS}', '-')"
    signed = rf"regexp_replace(trim({bare}, '{SPACES}'), '^\((.+)\)$|^([^-]+)-$|^- +(.+)$', '-\1\2\3')"
    groups = SPACING.replace("'", "''").replace("]", ",]" if mark == "." else ".]")
    grouped = rf"-?[1-9]\d{{0,2}}({groups}\d{{2,3}})*{groups}\d{{3}}(\{mark}\d+)?"
    ungrouped = f"regexp_replace({signed}, '{groups}', '', 'g')"
    digits = f"if(regexp_full_match({signed}, '{grouped}'), {ungrouped}, {signed})"
    spelled = f"""CASE WHEN regexp_full_match({text}, '{CLOCK}') THEN epoch(try_cast({text} AS INTERVAL))
        WHEN lower({text}) IN ('true', 'false') THEN (lower({text}) = 'true')::DOUBLE
        ELSE try_cast(replace({digits}, ',', '.') AS DOUBLE) END"""
    plain = f"try_cast({column} AS DOUBLE)"
    is_plain = f"{plain} IS NOT NULL" + (f" AND NOT contains({column}::VARCHAR, '.')" if mark == "," else "")
    return f"CASE WHEN {is_plain} THEN {plain} ELSE {spelled} END"


def decimal_mark(cells: Iterable[str], in_table: Mark | None = None) -> Mark:
    """Of a column with these cells."""
    numerals = _numerals(cells)
    if mark := _shown_mark(numerals) or in_table:
        return mark
    # Whoever writes 150 beside 1.500 does not pad fractions with zeros.
    is_padded = any(re.search(r"^\W?[1-9]\d{0,2}\.\d\d0\W?$", numeral) for numeral in numerals)
    return "," if is_padded and any(numeral.isdigit() for numeral in numerals) else "."


def table_mark(table: pa.Table) -> Mark | None:
    """That of all its columns of numbers which show one."""
    marks = set()
    for column in table[:TELLING_CELLS].columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            cells = [cell for cell in column.unique().to_pylist() if cell]
            if len(numerals := _numerals(cells)) > len(cells) / 2:
                marks.add(_shown_mark(numerals))
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None


def _numerals(cells: Iterable[str]) -> list[str]:
    bare = (re.sub(SPACING, "", re.sub(UNIT, "", cell.strip())) for cell in cells if len(cell) < 30)
    return [cell for cell in bare if NUMERAL.fullmatch(cell)]


def _shown_mark(numerals: list[str]) -> Mark | None:
    """Unless no numeral shows it, or some show one and some the other."""
    shown: list[Mark] = []
    for mark, other in (".", ","), (",", "."):
        fraction = rf"[\d{other}]+\{mark}(\d\d?|\d{{4,}})|(0|\d{{4,}}|\d+\{other}[\d{other}]+)\{mark}\d{{3}}"
        millions = rf"\d{{1,3}}(\{other}\d{{3}}){{2,}}"
        if any(re.fullmatch(f"{fraction}|{millions}", numeral.strip("-()")) for numeral in numerals):
            shown.append("." if mark == "." else ",")
    return shown[0] if len(shown) == 1 else None
