"""Gives each user and item its row, in an order that depends on the ids alone."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys_meta.errors import UserError
from recsys_meta.ingest.fields import SideTable
from recsys_meta.ingest.values import DECIMAL_ID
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
    _refuse_damaged(pa.chunked_array(ids.chunks + table[key].chunks), noun)

    columns = {key: ids}
    if key == ITEM_ID:
        columns[TITLE] = pc.coalesce(table[TITLE].take(places), ids) if TITLE in table.column_names else ids
    columns |= {field.name: table[field.name].take(places) for field in described.fields}
    notes = []
    if len(table) and places.null_count:
        example = ids.filter(places.is_null())[0].as_py()
        notes.append(
            f"{noun.title()}s in the ratings but not the {noun} table: {places.null_count:,}, "
            f"such as {example!r}. Their ratings are kept."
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
            f"and theirs like {rated[0].as_py()!r}. Give both the same ids, under the same column name"
        )


def _refuse_damaged(ids: pa.ChunkedArray, noun: str) -> None:
    """Ids that went through a number type would silently merge, or fail to match."""
    if rounded := ids.filter(pc.match_substring_regex(ids, r"^\d(\.\d+)?[eE]\+\d+$")):
        raise UserError(f"the {noun} id {rounded[0]} was rounded to a number: export the ids as text")
    decimal = ids.filter(pc.match_substring_regex(ids, DECIMAL_ID))
    if decimal and (both := ids.filter(pc.is_in(ids, pc.utf8_slice_codeunits(decimal, 0, -2)))):
        raise UserError(f"the {noun} ids {both[0]} and {both[0]}.0 both occur: write the ids one way")
