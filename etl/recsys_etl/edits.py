"""Lays the items that were added or changed through the service over a source's item table."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import pyarrow as pa

from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.ingest.items.field_values import as_cells
from recsys_meta.ingest.items.fields import SideTable, describe
from recsys_meta.schema import ITEM_ID, TITLE
from recsys_store.home import Home
from recsys_store.items import StoredItem


@dataclass(frozen=True)
class Edits:
    items: Sequence[StoredItem] = ()

    @classmethod
    def of(cls, home: Home, dataset: str, with_stored: bool) -> Self:
        return cls(home.items.all(dataset) if with_stored else ())

    def after(self, as_of: datetime | None) -> Self:
        """Without the changes that an item table of that time outdates."""
        newer = (item.after(as_of) for item in self.items)
        return replace(self, items=[item for item in newer if item.content])

    def notes(self) -> Iterator[str]:
        others = [item.item_id for item in self.items if not _follows_rule(item.item_id)]
        if count := len(self.items) - len(others):
            yield f"Items that were added or changed through the service: {count:,}."
        if others:
            yield f"Stored items whose id a dataset cannot hold, such as {others[0]!r}: {len(others):,}."

    def apply_to_items(self, side: SideTable) -> SideTable:
        """A stored cell replaces that of the files, and is read as the kind that they gave."""
        if not self.items:
            return side
        kinds = {field.name: field.kind for field in side.fields}
        filed = {item_id: row for row, item_id in enumerate(side.table[ITEM_ID].to_pylist())}
        items = [
            item
            for item in self.items
            if _follows_rule(item.item_id) and (item.listed_at or item.item_id in filed)
        ]
        ids = pa.array([item.item_id for item in items], pa.string())
        texts = {name: as_cells([item.content.get(name) for item in items]) for name in (TITLE, *kinds)}
        stored = describe(pa.table({ITEM_ID: ids} | texts), ITEM_ID, kinds).table
        both = pa.concat_tables([side.table, stored], promote_options="default")

        def sources(name: str) -> pa.Array:
            rows = (
                row if name in (ITEM_ID, *item.content) else filed.get(item.item_id)
                for row, item in enumerate(items, len(side.table))
            )
            return pa.array([*range(len(side.table)), *rows], pa.int64())

        return side._replace(
            table=pa.table({name: both[name].take(sources(name)) for name in both.column_names})
        )


def _follows_rule(item_id: str) -> bool:
    """An earlier release stored " 5" as an item of its own, which must not take the place of item 5."""
    with suppress(UserError):
        return read_id(item_id) == item_id
    return False
