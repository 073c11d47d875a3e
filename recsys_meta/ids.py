"""The one rule for user and item ids. `ingest.values.as_id` is the same rule in SQL."""

import re
from numbers import Integral, Real

from recsys_meta.errors import UserError

SPACES = " \t\r\n\u00a0\u202f\ufeff"  # trimmed
NO_BREAK = "[\u00a0\u202f]"  # a plain space inside an id
# As exports keep a spreadsheet from reading digits as a number: ="012" or '012.
GUARDED = r"""^="([^"]*)"$|^'([0-9][-0-9.]*)$"""
DECIMAL = r"^(-?[0-9]+)\.0$"  # as pandas writes whole numbers in a column with a gap
ROUNDED = r"^-?[0-9](\.[0-9]+)?[eE]\+[0-9]+$"
PLAIN = re.compile(r"\w([-\w #/:]*\w)?", re.ASCII)  # as most ids are: none of these patterns can match one
# What databases, spreadsheets, programs and analytics tools write where there is no id.
PLACEHOLDERS = (
    *("", "NULL", "null", "Null", "\\N", "#N/A", "N/A", "n/a", "NaN", "nan", "<NA>", "None", "undefined"),
    *("(not set)", "(none)", "(null)", "(unknown)", "(other)", "(blank)", "<null>", "[object Object]"),
)


def read_id(value: object, field: str | None = None) -> str:
    """An id as every dataset holds it: `7`, `" 7"` and `"7.0"` are `"7"`, and `"007"` stays as it is."""
    if isinstance(value, bool) or not isinstance(value, (str, Real)):
        raise UserError(f"an id is text or a whole number, not {value!r}", field)
    lost_digits = not isinstance(value, (str, Integral)) and abs(float(value)) >= 2**53
    text = f"{value:e}" if lost_digits else str(value)
    if (text.isalnum() or PLAIN.fullmatch(text)) and text not in PLACEHOLDERS:
        return text
    text = re.sub(GUARDED, r"\1\2", text.strip(SPACES)).strip(SPACES)
    text = re.sub(DECIMAL, r"\1", re.sub(NO_BREAK, " ", text))
    if text in PLACEHOLDERS:
        raise UserError(f"{value!r} stands for a missing id: give the real one", field)
    if re.match(ROUNDED, text):
        raise UserError(f"the id {text} was rounded to a number: give it as text", field)
    if re.search("[\0\ud800-\udfff]", text):
        raise UserError(f"the id {value!r} is not valid text: write it in UTF-8", field)
    return text
