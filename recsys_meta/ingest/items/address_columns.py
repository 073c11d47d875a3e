"""Finds and reads the columns of an item table that hold each item's link and picture."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.addresses import IMAGE, SAFE, URL
from recsys_meta.ingest.columns.names import THINGS, plain
from recsys_meta.ingest.items.field_values import known_text

OWNER = f"({THINGS}|page|canonical|main|primary|featured)?"
SOURCE = "(ur[li]|link|src|path)"
# Of plain names. The first pattern that fits a column wins.
USUAL = {
    URL: ("url", f"{OWNER}(ur[li]|link|href)|permalink|onlinestoreurl"),
    IMAGE: (
        "image",
        f"{OWNER}(image|img)s?{SOURCE}?s?",
        f"{OWNER}(photo|picture|thumbnail|thumb|poster|cover|bild)(image)?s?{SOURCE}?|variantimage",
    ),
}
LIKE_AN_ADDRESS = r"(?i)^(https?://|\.{0,2}/)|\.(jpe?g|png|gif|webp|avif|svg|html?|php)($|\?)"
# A JSON list, or addresses with a bar or a comma between. A comma alone may be part of an address.
FIRST_OF_SEVERAL = r"""^\[["']([^"']*)["'].*|^(.*?)\s*(?:\||,\s|,https?://).*"""
SAMPLE = 200  # cells


def find_addresses(table: pa.Table, kinds: Mapping[str, str]) -> dict[str, str]:
    """By column, `URL` or `IMAGE`: where `kinds` says so, or else by a usual name and by its cells."""
    found = {}
    for address, patterns in USUAL.items():
        named = [name for name in table.column_names if kinds.get(name) == address]
        usual = (
            name
            for pattern in patterns
            for name in table.column_names
            if name not in kinds and re.fullmatch(pattern, plain(name)) and _holds_addresses(table[name])
        )
        if column := next(iter(named or usual), None):
            found[column] = address
    return found


def read_addresses(name: str, column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, list[str]]:
    """Each cell's first address if it is safe, and notes."""
    cells = _first(column)
    is_safe = pc.match_substring_regex(cells, SAFE)
    notes = []
    if unsafe := cells.filter(pc.invert(is_safe)):
        notes.append(
            f"Left out, as neither http(s) nor relative: {len(unsafe):,} values of {name}, "
            f"such as {unsafe[0].as_py()[:80]!r}."
        )
    return pc.if_else(is_safe, cells, None), notes


def _first(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(known_text(column), FIRST_OF_SEVERAL, r"\1\2")


def _holds_addresses(column: pa.ChunkedArray) -> bool:
    filled = column.drop_null() if pa.types.is_nested(column.type) else known_text(column).drop_null()
    like_one = pc.match_substring_regex(_first(filled[:SAMPLE]), LIKE_AN_ADDRESS)
    return bool((pc.mean(like_one).as_py() or 0) > 0.5)
