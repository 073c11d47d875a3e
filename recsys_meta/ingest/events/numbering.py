"""Gives each user and item its row, in an order that depends on the ids alone."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys_meta.errors import UserError
from recsys_meta.ingest.items.field_values import refuse_rounded
from recsys_meta.ingest.items.fields import SideTable
from recsys_meta.schema import ITEM_ID, TITLE, USER_ID


def number(database: DuckDBPyConnection, key: str, described: SideTable) -> tuple[pa.Table, list[str]]:
    """Create the table `<key>s` of ids and numbers from the view `usable`; return the rows, and notes.

    Every known item has a row, but only the users who rated. Of an id described twice, the last counts.
    """
    table, noun = described.table, key.removesuffix("_id")
    database.register("described", pa.table({"id": table[key], "place": np.arange(len(table))}))
    database.execute(f"""
        CREATE TABLE {key}s AS
        SELECT id, place, (row_number() OVER (ORDER BY strlen(id), id) - 1)::INTEGER AS number
        FROM (SELECT DISTINCT {key} AS id FROM usable) {"LEFT" if key == USER_ID else "FULL"} JOIN
            (SELECT id, max(place) AS place FROM described WHERE id IS NOT NULL GROUP BY id) USING (id)
    """)
    ids, places = database.table(f"{key}s").order("number").select("id, place").to_arrow_table().columns
    refuse_rounded(ids.filter(places.is_null()), key)

    columns = {key: ids}
    if key == ITEM_ID:
        columns[TITLE] = pc.coalesce(table[TITLE].take(places), ids) if TITLE in table.column_names else ids
    for name in [*(field.name for field in described.fields), *described.addresses]:
        columns[name] = table[name].take(places)
    notes = []
    if (described.whole or described.fields) and places.null_count:
        example = ids.filter(places.is_null())[0].as_py()
        notes.append(
            f"{noun.title()}s in the ratings but not the {noun} table: {places.null_count:,}, "
            f"such as {example!r}. Their ratings are kept"
            + (", but they are not recommended." if described.whole and key == ITEM_ID else ".")
        )
    if surplus := len(table) - pc.count_distinct(table[key]).as_py():
        notes.append(f"Rows of the {noun} table with no id, or one that a later row repeats: {surplus:,}.")
    return pa.table(columns), notes


def refuse_unmatched(key: str, rows: pa.Table, used: pa.ChunkedArray, side: SideTable) -> None:
    """A table that has none of the ratings' ids was joined by the wrong column, or writes ids another way."""
    known, rated, noun = side.table[key].drop_null(), rows[key].take(used.unique()), key.removesuffix("_id")
    if known and not pc.any(pc.is_in(rated, known)).as_py():
        raise UserError(
            f"the {noun} table has none of the ratings' {noun}s: its ids are like {known[0].as_py()!r}, "
            f"and theirs like {rated[0].as_py()!r}. Give both the same ids, "
            f"or name its column with --{noun}s-id-col"
        )
