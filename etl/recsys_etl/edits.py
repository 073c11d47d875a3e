"""Merges a source's item table with the edits that were made through the service.

An edit stands until the table changes in its place. The dataset then holds the table's new value, and
since a model takes from the database only the edits made after its dataset, the outdated one is gone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from recsys_etl.item_table import UNKNOWN, LastTable, is_news, rows_by_id, same
from recsys_meta.data.provenance import Overlaid
from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.inference.catalogue.changes import Cells
from recsys_meta.ingest.items.field_values import as_cells
from recsys_meta.ingest.items.fields import SideTable, describe
from recsys_meta.schema import ITEM_ID, TITLE
from recsys_store.edit import Edit
from recsys_store.home import Home


class Merged(NamedTuple):
    items: SideTable
    as_of: datetime | None  # the edits up to this moment are settled in `items`
    overlaid: Overlaid
    changes: list[str]  # as sentences


@dataclass(frozen=True)
class Edits:
    standing: Sequence[Edit] = ()
    as_of: datetime | None = None
    last: LastTable | None = None

    @classmethod
    def of(cls, home: Home, dataset: str) -> Self:
        # First, so that no edit up to then is missed.
        as_of = datetime.fromtimestamp(home.items.state(dataset).edited_at, UTC)
        edits = sorted(home.items.all(dataset))
        last = LastTable.of(home, dataset)
        return cls(last.standing(edits) if last else edits, as_of, last)

    def merged_with(self, side: SideTable) -> Merged:
        edits = [edit for edit in self.standing if _follows_rule(edit.item_id)]
        rows = rows_by_id(side.table, [edit.item_id for edit in edits])
        if not side.whole:  # then it has no say on what is offered, and every edit stands
            return Merged(_laid_over(side, edits, rows), None, {}, list(self._unusable()))
        before = self.last.values(edits) if self.last else {}
        columns = set(side.table.column_names)
        overlaid: Overlaid = {}
        outdated: dict[str, list[str]] = defaultdict(list)  # item ids, by name
        standing = []
        for edit in edits:
            row = rows.get(edit.item_id, {ITEM_ID: False})
            hidden, lost = _settle(edit, row, before.get(edit.item_id, {}), columns)
            if hidden:
                overlaid[edit.item_id] = hidden
                standing.append(edit.only(hidden))
            for name in lost:
                outdated[name].append(edit.item_id)
        changes = list(self.last.compared_with(side.table, edits)) if self.last else []
        changes += _summary(standing, outdated)
        unlisted = pa.array([edit.item_id for edit in standing if edit.withdrawn_by_sync], pa.string())
        items = _laid_over(side, standing, rows)
        items = items._replace(table=items.table.filter(~pc.field(ITEM_ID).isin(unlisted)))
        return Merged(items, self.as_of, overlaid, [*changes, *self._unusable()])

    def _unusable(self) -> Iterator[str]:
        if others := [edit.item_id for edit in self.standing if not _follows_rule(edit.item_id)]:
            yield f"Stored items whose id a dataset cannot hold, such as {others[0]!r}: {len(others):,}."


def _settle(edit: Edit, row: Cells, before: Cells, columns: set[str]) -> tuple[Cells, list[str]]:
    """The table's values where the edit stands, and the names at which the table overrules it."""
    hidden, lost = {}, []
    for name, value in sorted(edit.values.items()):
        earlier = before.get(name, UNKNOWN)
        if name not in row:  # a missing row or column says nothing, so what it last said is kept in mind
            if earlier not in (None, UNKNOWN) or name in columns or name == TITLE:
                hidden[name] = None if earlier is UNKNOWN else earlier
        elif name == ITEM_ID and edit.withdrawn_by_hand:
            hidden[name] = row[name]
        elif same(row[name], value):
            continue  # the table has caught up
        elif is_news(row[name], name, edit, earlier):
            lost.append(name)
        else:
            hidden[name] = row[name]
    return hidden, lost


def _summary(standing: list[Edit], outdated: dict[str, list[str]]) -> Iterator[str]:
    for name, ids in outdated.items():
        what = "Items added or withdrawn" if name == ITEM_ID else f"Edits of {name}"
        yield f"{what} that a change in the item table outdates: {len(ids):,}, such as {ids[0]!r}."
    if standing:
        yield f"Items that stay as they were set through the service: {len(standing):,}."


def _laid_over(side: SideTable, edits: list[Edit], filed: dict[str, Cells]) -> SideTable:
    """An edited cell replaces the table's, and is read as the kind that the table gave."""
    edits = [edit for edit in edits if edit.item_id in filed or edit.adds]
    if not edits:
        return side
    kinds = {field.name: field.kind for field in side.fields} | {name: name for name in side.addresses}
    ids = pa.array([edit.item_id for edit in edits], pa.string())
    texts = {name: as_cells([edit.content.get(name) for edit in edits]) for name in (TITLE, *kinds)}
    edited = describe(pa.table({ITEM_ID: ids} | texts), ITEM_ID, kinds).table
    both = pa.concat_tables([side.table, edited], promote_options="default")
    places = {item_id: row for row, item_id in enumerate(side.table[ITEM_ID].to_pylist())}
    untouched = sorted(set(range(len(side.table))) - {places.get(edit.item_id) for edit in edits})

    def column(name: str) -> pa.ChunkedArray:
        rows = [
            row if name == ITEM_ID or name in edit.content else places.get(edit.item_id)
            for row, edit in enumerate(edits, len(side.table))
        ]
        return both[name].take(pa.array([*untouched, *rows], pa.int64()))

    return side._replace(table=pa.table({name: column(name) for name in both.column_names}))


def _follows_rule(item_id: str) -> bool:
    """An earlier release stored " 5" as an item of its own, which must not take the place of item 5."""
    with suppress(UserError):
        return read_id(item_id) == item_id
    return False
