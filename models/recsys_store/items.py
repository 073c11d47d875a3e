"""The live catalogue: items added, changed or withdrawn since training. They belong to a dataset's name.

Each cell of a change has its time, so that a newer item table outdates it and an older one does not.
"""

import logging
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import delete, insert, select, tuple_
from sqlalchemy.orm import Session

from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.catalogue.changes import Cells, Changes, check_attributes, read_cell
from recsys_meta.inference.recommender import Recommender
from recsys_meta.schema import Manifest
from recsys_store.database import Database
from recsys_store.tables import CatalogueState, ItemChange, ModelVersion, State, StoredDataset

log = logging.getLogger(__name__)

BATCH = 10_000  # items that are read or written at once
LAST_REVISION = 2**31 - 1


class StoredItem(NamedTuple):
    """A row of `ItemChange`."""

    item_id: str
    content: Cells
    times: dict[str, float]
    withdrawn: bool = False
    listed_at: float | None = None
    revision: int = 0

    def after(self, as_of: datetime | None, kept: Container[str] = ()) -> "StoredItem":
        """What an item table of that time does not outdate. It says nothing of the `kept` names."""
        if as_of is None:
            return self
        moment = as_of.timestamp()
        times = {name: at for name, at in self.times.items() if at > moment or name in kept}
        newer = self._replace(content={name: self.content[name] for name in times}, times=times)
        return newer if (self.listed_at or 0) > moment else newer._replace(withdrawn=False, listed_at=None)


COLUMNS = [getattr(ItemChange, name) for name in StoredItem._fields]


@dataclass(frozen=True)
class ItemChanges:
    database: Database

    def put(self, dataset: str, item_id: str, content: Cells) -> None:
        """Add or offer an item, and set these of its title and fields."""
        self.store(dataset, Changes({item_id: content}, {item_id: True}))

    def withdraw(self, dataset: str, item_id: str) -> None:
        self.store(dataset, Changes(listed={item_id: False}))

    def store(self, dataset: str, changes: Changes) -> None:
        """All or none. `read_changes` checks them."""
        if not (item_ids := list(changes.cells | changes.listed)):
            return
        with self.database.revising() as (session, state):
            catalogue, now = _revised(session, dataset, state), time.time()
            for name, kind in changes.attributes.items():
                if catalogue.attributes.get(name, kind) != kind:
                    raise UserError(f"{name} holds {catalogue.attributes[name]} values", "fields")
            catalogue.attributes = catalogue.attributes | changes.attributes
            check_attributes(list(catalogue.attributes))
            for at in range(0, len(item_ids), BATCH):
                some = item_ids[at : at + BATCH]
                earlier = {
                    item.item_id: item for item in _select(session, dataset, ItemChange.item_id.in_(some))
                }
                items = [earlier.get(item_id) or StoredItem(item_id, {}, {}) for item_id in some]
                changed = [_changed(item, changes, now, state.revision) for item in items]
                _replace(session, dataset, list(earlier), changed)

    def set_filter(self, dataset: str, catalogue: Catalogue, where: Mapping[str, Any]) -> Catalogue:
        """For every list of the dataset's models; {} lifts it. Returns what it makes of a live catalogue."""
        catalogue.filter.masks(where)
        filtered = catalogue.with_filter(where)
        if where and not filtered.offered:
            raise UserError(
                "no item passes this filter, so every list would be empty: set the items first", "where"
            )
        with self.database.revising() as (session, state):
            _revised(session, dataset, state).filter = dict(where) or None
        return filtered

    def _state(self, dataset: str) -> CatalogueState:
        with self.database.session() as session:
            return session.get(CatalogueState, dataset) or CatalogueState(attributes={}, revision=0)

    def revisions(self) -> dict[str, int]:
        """The revision of each dataset's latest change."""
        with self.database.session() as session:
            return dict(session.execute(select(CatalogueState.dataset, CatalogueState.revision)).all())

    def all(self, dataset: str) -> list[StoredItem]:
        """The latest state of each item that was changed. One that changes meanwhile is read again."""
        batches = self._batches(dataset, 0, LAST_REVISION)
        return list({item.item_id: item for items in batches for item in items}.values())

    def _batches(self, dataset: str, since: int, until: int) -> Iterator[list[StoredItem]]:
        """The items whose latest change came after one revision, up to another."""
        unread, order = ItemChange.revision > since, (ItemChange.revision, ItemChange.item_id)
        while True:
            with self.database.session() as session:
                items = _select(session, dataset, unread & (ItemChange.revision <= until), order)
            yield items
            if len(items) < BATCH:
                return
            unread = tuple_(*order) > (items[-1].revision, items[-1].item_id)

    def apply(self, model: Recommender) -> Recommender:
        """A model as it was trained, with the changes to its dataset's catalogue."""
        return self.update(model, 0)[0]

    def update(self, model: Recommender, since: int) -> tuple[Recommender, int]:
        """A model that has the changes up to one revision, with the later ones; and the revision of those."""
        manifest = model.card.dataset
        if (state := self._state(manifest.name)).revision == since:
            return model, since
        for items in self._batches(manifest.name, since, state.revision):
            model = model.with_changes(_as_changes(items, state.attributes, model.catalogue, manifest))
        if state.filter != model.catalogue.where:
            model = model.with_filter(_usable(state.filter or {}, model.catalogue) or None)
        return model, state.revision

    def fold(self, dataset: str) -> None:
        """Forget the changes that are older than the item table of every stored dataset and version."""
        queries = (
            select(StoredDataset.manifest).where(StoredDataset.name == dataset),
            select(ModelVersion.card["dataset"]).where(ModelVersion.dataset == dataset),
        )
        with self.database.session() as session:
            manifests = [
                Manifest.model_validate(each) for query in queries for each in session.scalars(query)
            ]
        moments = [manifest.items_as_of for manifest in manifests if manifest.items_as_of]
        if not moments or len(moments) < len(manifests):
            return
        state, oldest = self._state(dataset), min(moments)
        in_all = set.intersection(*({field.name for field in each.item_fields} for each in manifests))
        kept = state.attributes.keys() - in_all
        for items in self._batches(dataset, 0, state.revision):
            if outdated := [item.item_id for item in items if item.after(oldest, kept) != item]:
                with self.database.locked() as session:
                    latest = _select(session, dataset, ItemChange.item_id.in_(outdated))
                    newer = (item.after(oldest, kept) for item in latest)
                    _replace(
                        session, dataset, outdated, [item for item in newer if item.times or item.listed_at]
                    )


def _as_changes(
    items: list[StoredItem], attributes: dict[str, str], catalogue: Catalogue, manifest: Manifest
) -> Changes:
    """For one model: less what its item table outdates, and fields that it lacks or reads otherwise."""
    changes = Changes(attributes={name: attributes[name] for name in attributes.keys() - catalogue.learned})
    kinds = changes.attributes | catalogue.kinds
    for stored in items:
        item, cells = stored.after(manifest.items_as_of, changes.attributes), {}
        for name in item.content.keys() & kinds.keys():
            with suppress(UserError):
                cells[name] = read_cell(catalogue, name, kinds[name], item.content[name])
        if item.listed_at:
            changes.listed[item.item_id] = not item.withdrawn
        if cells or not item.withdrawn:
            changes.cells[item.item_id] = cells
    return changes


def _usable(where: dict[str, Any], catalogue: Catalogue) -> dict[str, Any]:
    usable = {}
    for name, wanted in where.items():
        try:
            catalogue.filter.masks({name: wanted})
            usable[name] = wanted
        except UserError as error:
            log.error("a model cannot apply its dataset's filter on %s: %s", name, error)
    return usable


def _changed(item: StoredItem, changes: Changes, now: float, revision: int) -> StoredItem:
    cells, listed = changes.cells.get(item.item_id, {}), changes.listed.get(item.item_id)
    listing = (item.withdrawn, item.listed_at) if listed is None else (not listed, now)
    return StoredItem(
        item.item_id, item.content | cells, item.times | dict.fromkeys(cells, now), *listing, revision
    )


def _revised(session: Session, dataset: str, state: State) -> CatalogueState:
    catalogue = session.get(CatalogueState, dataset) or CatalogueState(dataset=dataset, attributes={})
    catalogue.revision = state.revision
    session.add(catalogue)
    return catalogue


def _select(session: Session, dataset: str, condition: Any, order: Any = ()) -> list[StoredItem]:
    query = select(*COLUMNS).where(ItemChange.dataset == dataset, condition).order_by(*order).limit(BATCH)
    return [
        StoredItem(
            item_id,
            content or {},
            dict.fromkeys(content or {}, listed_at) | (times or {}),
            withdrawn,
            listed_at,
            revision,
        )
        for item_id, content, times, withdrawn, listed_at, revision in session.execute(query)
    ]


def _replace(session: Session, dataset: str, item_ids: list[str], items: list[StoredItem]) -> None:
    connection = session.connection()
    connection.execute(
        delete(ItemChange).where(ItemChange.dataset == dataset, ItemChange.item_id.in_(item_ids))
    )
    if items:
        connection.execute(insert(ItemChange), [item._asdict() | {"dataset": dataset} for item in items])
