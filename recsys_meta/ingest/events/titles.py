"""Items' titles from a column of the ratings, as order lines and reading lists have one."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyRelation

from recsys_meta.ingest.columns.values import as_id
from recsys_meta.ingest.items.field_values import known_text
from recsys_meta.schema import ITEM_ID, TITLE


def find_titles(raw: Sequence[DuckDBPyRelation]) -> list[pa.Table]:
    """Tables of item_id and title, of which the first that has an item counts."""
    return [_usual_titles(rows) for rows in raw if TITLE in rows.columns]


def with_titles(items: pa.Table, found: Sequence[pa.Table]) -> pa.Table:
    """Fill in the titles of the items that show their id."""
    for table in found:
        titles = table[TITLE].take(pc.index_in(items[ITEM_ID], table[ITEM_ID]))
        missing = pc.and_(pc.equal(items[TITLE], items[ITEM_ID]), titles.is_valid())
        items = items.set_column(1, TITLE, pc.if_else(missing, titles, items[TITLE]))
    return items


def _usual_titles(rows: DuckDBPyRelation) -> pa.Table:
    """item_id and title, from raw rows. The commonest counts, since some lines hold a remark instead."""
    pairs = rows.filter("problem IS NULL").aggregate("item_id, title::VARCHAR AS title, count(*) AS count")
    found = pairs.select(f"{as_id(pairs, ITEM_ID)} AS item_id, title, count").to_arrow_table()
    found = found.set_column(1, TITLE, known_text(found[TITLE])).drop_null()
    found = found.sort_by([("count", "descending"), (TITLE, "ascending")])
    return (
        found.group_by(ITEM_ID, use_threads=False)
        .aggregate([(TITLE, "first")])
        .rename_columns([ITEM_ID, TITLE])
    )
