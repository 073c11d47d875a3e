"""Amazon reviews (McAuley et al.): the 2014, 2018 and 2023 releases."""

import html
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recsys_etl.files import find, named, required
from recsys_etl.sources import Source, read_whole
from recsys_meta.ingest.columns.picking import RATINGS_ONLY, Layout, Named, NoHeaderError
from recsys_meta.ingest.items.field_values import mend
from recsys_meta.ingest.items.fields import describe
from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, TITLE, USER_ID

PRODUCTS = Named(
    {
        ITEM_ID: ("parent_asin", "asin"),
        TITLE: ("title",),
        "brand": ("brand", "store"),
        "category": ("category", "categories"),
    }
)
ASIN = re.compile(r"[B\d][\dA-Z]{9}")


def read(sources: Sequence[str]) -> Source:
    files = find(sources)
    ratings = required(files, r"(?!meta).*\.(csv|jsonl?|parquet)", "Amazon ratings or reviews")
    if not (metadata := named(files, r"meta.*\.(jsonl?|parquet)")):
        return Source(ratings, _rating_columns, notes=["There is no meta_ file, so items have no fields."])
    products, notes = read_whole(metadata, PRODUCTS)
    columns = {name: _without_markup(products[name], name) for name in products.column_names[1:]}
    products = pa.table({ITEM_ID: products[ITEM_ID]} | columns)
    items = describe(products, ITEM_ID, {"brand": "single", "category": "multi"})
    return Source(ratings, _rating_columns, items, notes=notes)


def _rating_columns(row: Sequence[str]) -> Layout:
    """The CSV files of 2014 and 2018 have no header. One starts with the user, one with the product."""
    if len(row) < 4 or not row[3][:1].isdigit():
        return RATINGS_ONLY(row)
    products = [place for place in (0, 1) if ASIN.fullmatch(row[place])]
    if len(products) != 1:
        raise NoHeaderError(
            f"it is unclear which of {row[0]!r} and {row[1]!r} is the product: use `etl table`"
        )
    return Layout({USER_ID: 1 - products[0], ITEM_ID: products[0], RATING: 2, TIMESTAMP: 3}, has_header=False)


def _without_markup(cells: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """The pages were scraped: entities are left in the text, and some titles are a piece of the page."""
    if not pa.types.is_string(cells.type):
        return cells
    if name != "category":
        cells = pc.if_else(pc.match_substring_regex(cells, r"^\s*(<\w+ |var \w+ =)"), None, cells)
    else:
        cells = pc.replace_substring(cells, "&quot;", "'")  # the list is still JSON
    return mend(cells, pc.match_substring_regex(cells, r"&#?\w+;"), html.unescape)
