"""What the service has learnt since the last dataset: events, items, and who asked to be erased."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import pyarrow as pa

from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.ingest.field_values import as_cells
from recsys_meta.ingest.fields import SideTable, describe
from recsys_meta.schema import ITEM_ID, TITLE, Scale
from recsys_store.home import Home


@dataclass(frozen=True)
class Stored:
    erased: Sequence[str] = ()
    events: Callable[[Scale | None], pa.Table | None] = lambda _scale: None  # as ratings on a scale
    items: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # title and fields, by id
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, home: Home, dataset: str, with_stored: bool) -> Self:
        erased = home.users.erased(dataset)
        if not with_stored:
            return cls(erased)
        contents = home.items.contents(dataset)
        items = {item_id: content for item_id, content in contents.items() if _follows_rule(item_id)}
        notes = [f"Taken from the service: {home.users.count(dataset):,} events and {len(items):,} items."]
        if others := [repr(item_id) for item_id in contents if item_id not in items]:
            notes.append(
                f"Stored items whose id a dataset cannot hold, such as {others[0]}: {len(others):,}."
            )
        return cls(erased, partial(home.users.export, dataset), items, notes)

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


def _follows_rule(item_id: str) -> bool:
    """An earlier release stored " 5" as an item of its own, which must not take the place of item 5."""
    with suppress(UserError):
        return read_id(item_id) == item_id
    return False
