"""What the service has learnt since the last dataset: ratings, items, and who asked to be erased."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.ingest import cleaning
from recsys_meta.ingest.field_values import as_cells
from recsys_meta.ingest.fields import SideTable, describe
from recsys_meta.schema import ITEM_ID, TITLE, USER_ID
from recsys_store.home import Home

SOURCE = "stored rating"


@dataclass(frozen=True)
class Stored:
    erased: Sequence[str] = ()
    ratings: pa.Table | None = None
    items: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # title and fields, by id

    @classmethod
    def of(cls, home: Home, dataset: str, with_stored: bool) -> Self:
        erased = home.users.erased(dataset)
        return (
            cls(erased, home.users.export(dataset), home.items.contents(dataset))
            if with_stored
            else cls(erased)
        )

    @property
    def notes(self) -> list[str]:
        if self.ratings is None:
            return []
        return [f"Taken from the service: {len(self.ratings):,} ratings and {len(self.items):,} items."]

    def apply_to_rows(
        self, database: DuckDBPyConnection, rows: DuckDBPyRelation, columns: Sequence[str], source: int
    ) -> DuckDBPyRelation:
        """Add the stored ratings, with the `columns` that the files have, and mark the erased users' rows."""
        if self.ratings is not None:
            raw = cleaning.positioned(self.ratings.select(columns), np.arange(len(self.ratings)) + 1, source)
            rows = rows.union(cleaning.typed(database.from_arrow(raw), None))
        if not self.erased:
            return rows
        database.register("erased", pa.table({USER_ID: [user_id.strip() for user_id in self.erased]}))
        return rows.select(
            f"* REPLACE (if(user_id IN (FROM erased), '{cleaning.ERASED}', problem) AS problem)"
        )

    def apply_to_items(self, items: SideTable) -> SideTable:
        """A stored item replaces the one of its id. Its fields are read as the kinds that the files gave."""
        if not self.items:
            return items
        kinds = {field.name: field.kind for field in items.fields}
        columns = {
            name: as_cells([item.get(name) for item in self.items.values()]) for name in (TITLE, *kinds)
        }
        added = describe(pa.table({ITEM_ID: list(self.items)} | columns), ITEM_ID, kinds)
        return items._replace(table=pa.concat_tables([items.table, added.table], promote_options="default"))
