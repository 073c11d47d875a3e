"""Items' titles and fields from columns of the log, as order lines and flat exports have them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyRelation

from recsys_meta.ingest.columns.dependence import commonest
from recsys_meta.ingest.columns.names import FIELD
from recsys_meta.ingest.columns.values import as_id
from recsys_meta.ingest.events.kinds import Impressions
from recsys_meta.ingest.items.field_values import known_text
from recsys_meta.ingest.items.fields import SideTable, check_kinds, describe
from recsys_meta.ingest.settings import Settings
from recsys_meta.ingest.survey import Findings
from recsys_meta.schema import ITEM_ID, TITLE


def with_fields(
    items: SideTable, raw: Sequence[DuckDBPyRelation], findings: Findings, settings: Settings
) -> SideTable:
    """The items as raw rows describe them, if they do."""
    columns = dict.fromkeys(name for rows in raw for name in rows.columns if name.startswith(FIELD))
    if not columns:
        return items
    raw = [Impressions(settings).without(rows) for rows in raw]
    found = {name.removeprefix(FIELD): _usual_values(raw, name) for name in columns}
    check_kinds(findings.field_kinds, list(found))
    ids = pa.concat_tables(table.select([ITEM_ID]) for table in found.values())[ITEM_ID].unique().sort()
    fields = {name: table[1].take(pc.index_in(ids, table[ITEM_ID])) for name, table in found.items()}
    return describe(pa.table({ITEM_ID: ids} | fields), ITEM_ID, findings.field_kinds, findings.decimal_mark)


def find_titles(raw: Sequence[DuckDBPyRelation]) -> list[pa.Table]:
    """A table of item_id and title, if the rows have titles."""
    return [_usual_values(raw, TITLE)] if any(TITLE in rows.columns for rows in raw) else []


def with_titles(items: pa.Table, found: Sequence[pa.Table]) -> pa.Table:
    """Fill in the titles of the items that show their id, from the first of these tables that has one."""
    for table in found:
        titles = table[TITLE].take(pc.index_in(items[ITEM_ID], table[ITEM_ID]))
        missing = pc.and_(pc.equal(items[TITLE], items[ITEM_ID]), titles.is_valid())
        items = items.set_column(1, TITLE, pc.if_else(missing, titles, items[TITLE]))
    return items


def _usual_values(raw: Sequence[DuckDBPyRelation], column: str) -> pa.Table:
    """item_id and this column. The commonest value counts, since some lines hold a remark instead."""
    quoted = '"{}"'.format(column.replace('"', '""'))
    parts = []
    for rows in raw:
        if column in rows.columns:
            cells = rows.filter("problem IS NULL").select(f"item_id, {quoted}::VARCHAR AS cell")
            pairs = cells.aggregate("item_id, cell, count(*) AS count")
            parts.append(pairs.select(f"{as_id(pairs, ITEM_ID)} AS item_id, cell, count").to_arrow_table())
    counted = pa.concat_tables(parts)
    return commonest(counted.set_column(1, column, known_text(counted["cell"])))
