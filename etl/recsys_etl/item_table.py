"""A source's item table as the last job read it. Only what differs from that is news."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.changes import Cells
from recsys_meta.schema import ITEM_ID, TITLE
from recsys_store.edit import Edit
from recsys_store.home import Home

UNKNOWN = object()  # in place of a value that the table once had


class LastTable:
    """That of a dataset, without the edits that were laid over it."""

    def __init__(self, dataset: Dataset, made_at: datetime, attributes: Container[str]) -> None:
        self.items = dataset.items.filter(~pc.field(ITEM_ID).isin(pa.array(dataset.unlisted, pa.string())))
        self.overlaid = dataset.provenance.overlaid if dataset.provenance else {}
        self._as_of = dataset.manifest.items_as_of
        self._attributes = attributes
        # Without an item table, and in release 0.2.0, a job kept no note of what the edits of its day hid.
        self._unnoted = dataset.plan.get("with_stored") if dataset.provenance is None else not self._as_of
        self.made_at = made_at
        self.export = dataset.provenance.export if dataset.provenance else None

    @classmethod
    def of(cls, home: Home, name: str) -> Self | None:
        """None without such a dataset, or with a damaged one, which a new job must be able to replace."""
        if stored := home.datasets.find(name):
            with suppress(UserError):
                dataset = home.store.load(stored.key, Dataset.load_without_events)
                return cls(dataset, stored.created_at, home.items.state(name).attributes)
        return None

    def standing(self, edits: Iterable[Edit]) -> list[Edit]:
        """The parts of these edits that no table has outdated so far."""
        columns = set(self.items.column_names)
        standing = []
        for edit in edits:
            unsaid = {name for name in edit.content if name in self._attributes and name not in columns}
            standing.append(edit.after(self._as_of, unsaid.union(self.overlaid.get(edit.item_id, ()))))
        return [edit for edit in standing if edit.values]

    def values(self, edits: list[Edit]) -> dict[str, Cells]:
        """For each edit's item, what the table said in the places of the edit's `values`."""
        rows = rows_by_id(self.items, [edit.item_id for edit in edits])
        said = {}
        for edit in edits:
            row = rows.get(edit.item_id, {ITEM_ID: False}) | self.overlaid.get(edit.item_id, {})
            said[edit.item_id] = {
                name: UNKNOWN if self._may_hide(edit, name) else row.get(name) for name in edit.values
            }
        return said

    def _may_hide(self, edit: Edit, name: str) -> bool:
        return bool(self._unnoted) and (name == ITEM_ID or edit.times[name] < self.made_at.timestamp())

    def compared_with(self, table: pa.Table, edits: list[Edit]) -> Iterator[str]:
        """In sentences, what a newer table adds, lacks and changes among the items without edits."""
        item_ids = [edit.item_id for edit in edits] if self._unnoted else list(self.overlaid)
        edited = pc.field(ITEM_ID).isin(pa.array(item_ids, pa.string()))
        old, new = self.items.filter(~edited), table.filter(~edited)
        places = pc.index_in(old[ITEM_ID], new[ITEM_ID].combine_chunks())
        kept, renewed = old.filter(places.is_valid()), new.take(places.drop_null())
        found = {
            "Items new in the item table": new[ITEM_ID].filter(
                pc.invert(pc.is_in(new[ITEM_ID], old[ITEM_ID]))
            ),
            "Items gone from the item table": old[ITEM_ID].filter(places.is_null()),
        }
        for name in old.column_names[1:]:
            if name in new.column_names and old[name].type == new[name].type:
                found[f"Items with another {name}"] = kept[ITEM_ID].filter(_differ(kept[name], renewed[name]))
        for what, ids in found.items():
            if len(ids):
                yield f"{what}: {len(ids):,}, such as {ids[0].as_py()!r}."


def is_news(value: Any, name: str, edit: Edit, before: Any) -> bool:
    """Whether a file says something new in an edit's place: no job or sync last read that there."""
    if before is UNKNOWN or (name == TITLE and value in (None, edit.item_id)):
        return False
    return not same(value, before) and not (name in edit.synced and same(value, edit.synced[name]))


def same(first: Any, second: Any) -> bool:
    """Also where a column was read as another kind, so that 9.5 has become "9.50" or ["9.50"]."""
    if type(first) is type(second) or first is None or second is None:
        return bool(first == second)
    return _plain(first) == _plain(second)


def rows_by_id(table: pa.Table, item_ids: list[str]) -> dict[str, Cells]:
    """The rows of these items, with True in place of the id. Of an id's rows the last counts."""
    rows = table.filter(pc.field(ITEM_ID).isin(pa.array(item_ids, pa.string()))).to_pylist()
    return {row[ITEM_ID]: row | {ITEM_ID: True} for row in rows}


def _plain(cell: Any) -> Any:
    if isinstance(cell, list):
        return _plain(cell[0]) if len(cell) == 1 else cell
    with suppress(ValueError):
        return float(cell)
    return cell


def _differ(old: pa.ChunkedArray, new: pa.ChunkedArray) -> pa.ChunkedArray:
    """Where both have a value, and not the same. Vectors are not compared."""
    if old.type == pa.list_(pa.string()):
        old, new = pc.binary_join(old, "|"), pc.binary_join(new, "|")
    return pa.nulls(len(old), pa.bool_()) if pa.types.is_nested(old.type) else pc.not_equal(old, new)
