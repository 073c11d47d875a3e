"""Gives the events of visitors, who were not logged in, to their customer or else to the visitor's own id."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.ingest.columns.names import VISITOR
from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.events.outliers import stand_ins
from recsys_meta.ingest.items.field_values import as_ids
from recsys_meta.schema import SESSION, USER_ID
from recsys_meta.visitors import Link, merge


class Customers:
    """Merges by the links that are given, and then by those of the rows that have both ids."""

    def __init__(self, database: DuckDBPyConnection, links: Sequence[Link], erased: Sequence[str]) -> None:
        self._database, self._erased = database, erased
        self._merged: Mapping[str, str] = merge(links)
        self._customers = [link.customer_id for link in links]
        self.notes: tuple[str, ...] = ()

    def of_rows(self, rows: DuckDBPyRelation) -> DuckDBPyRelation:
        """Typed rows, with one id for each person."""
        if VISITOR not in rows.columns and not self._merged:
            return rows
        rows.to_table("unmerged")
        rows = self._database.table("unmerged")
        if VISITOR in rows.columns:
            rows = self._with_visitors(rows)
        self._database.register("merged", self._table())
        session = ", if(session IS NULL, NULL, hash(coalesce(customer_id, user_id), session)) AS session"
        return rows.join(self._database.view("merged"), "user_id = visitor_id", "left").select(
            "* EXCLUDE (visitor_id, customer_id) "
            f"REPLACE (coalesce(customer_id, user_id) AS user_id{session * (SESSION in rows.columns)})"
        )

    def of_stored(self, events: pa.Table) -> pa.Table:
        if not self._merged:
            return events
        merged, ids = self._table(), as_ids(events[USER_ID])
        customers = merged["customer_id"].take(pc.index_in(ids, merged["visitor_id"]))
        return events.set_column(events.column_names.index(USER_ID), USER_ID, pc.coalesce(customers, ids))

    def _with_visitors(self, rows: DuckDBPyRelation) -> DuckDBPyRelation:
        for key in USER_ID, VISITOR:
            for name in stand_ins(rows, key):
                rows = rows.select(f"* REPLACE (nullif({key}, '{name}') AS {key})")
        rows.filter("user_id IS NOT NULL").select(USER_ID).distinct().to_table("customers")
        # Where both ids are numbered, visit 7 is not customer 7.
        is_taken = "regexp_full_match(visitor, '[0-9]+') AND visitor IN (FROM customers)"
        rows = rows.select(f"* REPLACE (if({is_taken}, 'visitor:' || visitor, visitor) AS visitor)")

        pairs = rows.filter("user_id != visitor").aggregate(
            "visitor, user_id, min(timestamp) AS time, min(position) AS place"
        )
        visitors, users = (
            pairs.order("time, place").select("visitor, user_id").to_arrow_table().to_pydict().values()
        )
        customers = self._database.table("customers").to_arrow_table()[USER_ID].to_pylist()
        self._merged = merge(map(Link, visitors, users), self._merged, [*self._customers, *customers])

        guests = rows.filter("user_id IS NULL AND visitor IS NOT NULL AND problem IS NULL")
        counts = guests.aggregate("visitor, count(*)").fetchall()
        if counts:
            joined = sum(count for visitor, count in counts if visitor in self._merged)
            self.notes = (
                f"Events of visitors who were not logged in: {sum(count for _, count in counts):,}, of which "
                f"{joined:,} go to the customer who first logged in under the same id.",
            )
        rows = rows.select("* EXCLUDE (visitor) REPLACE (coalesce(user_id, visitor) AS user_id)")
        return cleaning.flagged(rows, "user_id IS NULL", cleaning.NO_USER)

    def _table(self) -> pa.Table:
        """An erased visitor keeps their id, by which their events are then left out."""
        ids = {"visitor_id": list(self._merged), "customer_id": list(self._merged.values())}
        table = pa.table(ids, pa.schema([(name, pa.string()) for name in ids]))
        return table.filter(~pc.field("visitor_id").isin(pa.array(self._erased, pa.string())))
