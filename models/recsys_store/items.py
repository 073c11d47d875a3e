"""The live catalogue: items added, changed or withdrawn since training. They belong to a dataset's name.

Each cell of an edit has its time. A dataset has settled the edits up to its `items_as_of`, so its models
take only the later ones from here.
"""

import json
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Text, cast, delete, select, tuple_
from sqlalchemy.orm import Session

from recsys_meta.data.provenance import Overlaid
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.catalogue.changes import Cells, Changes, check_attributes, read_cell, read_removal
from recsys_meta.inference.catalogue.filters import read_where
from recsys_meta.inference.recommender import Recommender
from recsys_meta.schema import ITEM_ID, Manifest, by_field
from recsys_store.database import Database, insert_rows
from recsys_store.edit import Edit
from recsys_store.tables import CatalogueState, ItemChange, Model, ModelVersion, State, StoredDataset

log = logging.getLogger(__name__)

BATCH = 10_000  # items that are read or written at once
APPLIED_AT_ONCE = 10  # batches: a model takes one large change more cheaply than many small ones
LAST_REVISION = 2**31 - 1
# As `Edit` has them. The JSON is read as text, since it is far quicker to parse many rows' at once.
COLUMNS = (
    ItemChange.item_id,
    *(cast(column, Text) for column in (ItemChange.content, ItemChange.times, ItemChange.synced)),
    ItemChange.withdrawn,
    ItemChange.listed_at,
    ItemChange.revision,
)


@dataclass(frozen=True)
class ItemChanges:
    database: Database

    def put(self, dataset: str, item_id: str, content: Cells) -> None:
        """Add or offer an item, and set these of its title and fields."""
        self.store(dataset, Changes({item_id: content}, {item_id: True}))

    def withdraw(self, dataset: str, item_id: str) -> None:
        self.store(dataset, Changes(listed={item_id: False}))

    def store(self, dataset: str, changes: Changes, synced: Mapping[str, Cells] | None = None) -> None:
        """All or none. `read_changes` checks them. `synced` is what a file said of items, by their ids."""
        synced = synced or {}
        if not (item_ids := list({**changes.cells, **changes.listed, **synced})):
            return
        with self.database.revising() as (session, state):
            catalogue = _revised(session, dataset, state)
            # Whichever machine's clock is read, each change is dated after the one before it.
            now = catalogue.edited_at = round(max(time.time(), catalogue.edited_at + 0.001), 3)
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
                items = [earlier.get(item_id) or Edit(item_id, {}, {}, {}) for item_id in some]
                changed = [_changed(item, changes, synced, now, state.revision) for item in items]
                _replace(self.database, session, dataset, list(earlier), changed)

    def remove_attribute(self, dataset: str, catalogue: Catalogue, name: str) -> str:
        """With its values and its kind, so that the name is free again. Returns the name as it was stored."""
        with self.database.revising() as (session, state):
            stored = _revised(session, dataset, state)
            [name] = read_removal(catalogue.changed(Changes(where=stored.filter or {}))[0], name).removed
            stored.attributes = {other: kind for other, kind in stored.attributes.items() if other != name}
            stored.public_fields = [other for other in stored.public_fields if other != name]
            last_id = ""
            while items := _select(session, dataset, ItemChange.item_id > last_id, [ItemChange.item_id]):
                # Cleared, not dropped: a worker may see the name come back before it sees it go.
                cleared = [
                    item._replace(content=item.content | {name: None}, revision=state.revision)
                    for item in items
                    if item.content.get(name) is not None
                ]
                for item in cleared:
                    item.synced.pop(name, None)
                _replace(self.database, session, dataset, [item.item_id for item in cleared], cleared)
                last_id = items[-1].item_id
        return name

    def set_filter(self, dataset: str, catalogue: Catalogue, where: Mapping[str, Any]) -> Catalogue:
        """For every list of the dataset's models; {} lifts it. Returns what it makes of a live catalogue."""
        catalogue.filter.masks(where)
        filtered = catalogue.with_filter(where)
        if where and not filtered.offered:
            raise UserError(
                "no item passes this filter, so every list would be empty: set the items first", "where"
            )
        with self.database.revising() as (session, state):
            stored = _revised(session, dataset, state)
            _check_live_versions(session, stored, where)
            stored.filter = dict(where) or None
        return filtered

    def set_public_fields(self, dataset: str, model: Recommender, names: Iterable[str]) -> list[str]:
        """The fields of items and users, and the attributes, that the public key sees from now on."""
        known = [*model.catalogue.fields, *(field.name for field in model.card.dataset.user_fields)]
        public = sorted(by_field(dict.fromkeys(names), known, "items and users", "fields"))
        with self.database.revising() as (session, state):
            _revised(session, dataset, state).public_fields = public
        return public

    def state(self, dataset: str) -> CatalogueState:
        with self.database.session() as session:
            return session.get(CatalogueState, dataset) or _blank_state(dataset)

    def count_offered(self, dataset: str) -> int:
        """Of the items that were put, and not withdrawn."""
        with self.database.session() as session:
            put = session.query(ItemChange).filter(ItemChange.listed_at.is_not(None))
            return put.filter_by(dataset=dataset, withdrawn=False).count()

    def revisions(self) -> dict[str, int]:
        """The revision of each dataset's latest change."""
        with self.database.session() as session:
            return dict(session.execute(select(CatalogueState.dataset, CatalogueState.revision)).all())

    def all(self, dataset: str) -> list[Edit]:
        """The latest state of each item that was changed. One that changes meanwhile is read again."""
        batches = self._batches(dataset, 0, LAST_REVISION)
        return list({item.item_id: item for items in batches for item in items}.values())

    def _batches(self, dataset: str, since: int, until: int) -> Iterator[list[Edit]]:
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
        if (state := self.state(manifest.name)).revision == since:
            return model, since
        if removed := _removed_attributes(model.catalogue, state):
            model = model.with_changes(Changes(removed=removed))
        batches = self._batches(manifest.name, since, state.revision)
        for first in batches:
            items = chain(first, chain.from_iterable(islice(batches, APPLIED_AT_ONCE - 1)))
            model = model.with_changes(_as_changes(items, state, model.catalogue, manifest))
        if fault := model.catalogue.filter_fault:
            log.error(
                "a model of %s offers nothing, since it cannot apply the filter: %s", manifest.name, fault
            )
        return model, state.revision

    def catalogue(self, manifest: Manifest, trained: Catalogue) -> Catalogue:
        """What `apply` would make of a model's catalogue, without the model."""
        state = self.state(manifest.name)
        if not state.revision:
            return trained
        catalogue = trained.changed(Changes(removed=_removed_attributes(trained, state)))[0]
        for items in self._batches(manifest.name, 0, state.revision):
            catalogue = catalogue.changed(_as_changes(items, state, catalogue, manifest))[0]
        return catalogue

    def fold(self, dataset: str, standing: Overlaid) -> None:
        """Forget the edits that every stored dataset and version has settled, unless they still stand."""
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
        state, oldest = self.state(dataset), min(moments)
        in_all = set.intersection(*({field.name for field in each.item_fields} for each in manifests))
        kept = state.attributes.keys() - in_all

        def remainder(item: Edit) -> Edit:
            return item.after(oldest, kept.union(standing.get(item.item_id, ())))

        for items in self._batches(dataset, 0, state.revision):
            if outdated := [item.item_id for item in items if remainder(item) != item]:
                with self.database.locked() as session:
                    latest = map(remainder, _select(session, dataset, ItemChange.item_id.in_(outdated)))
                    _replace(
                        self.database, session, dataset, outdated, [item for item in latest if item.values]
                    )


def _check_live_versions(session: Session, state: CatalogueState, where: Mapping[str, Any]) -> None:
    """One that has other fields than the rest may be unable to apply a filter, and would offer nothing."""
    live = (ModelVersion.dataset == state.dataset) & (ModelVersion.version == Model.live_version)
    query = select(ModelVersion.name, ModelVersion.card["dataset"]).join(Model).where(live)
    for name, manifest in session.execute(query):
        learned = [] if manifest.get("is_posted") else manifest["item_fields"]
        kinds = state.attributes | {field["name"]: field["kind"] for field in learned}
        try:
            read_where(where, kinds)
        except UserError as error:
            message = f"the model {name} cannot apply this filter ({error}): train it again, or delete it"
            raise UserError(message, "where") from None


def _removed_attributes(catalogue: Catalogue, state: CatalogueState) -> list[str]:
    """Also those that have come back with another kind."""
    had = {name: kind for name, kind in catalogue.attributes.items() if name not in catalogue.tabled}
    return [name for name, kind in had.items() if state.attributes.get(name) != kind]


def _as_changes(
    items: Iterable[Edit], state: CatalogueState, catalogue: Catalogue, manifest: Manifest
) -> Changes:
    """For one model: less what its dataset has settled or set aside, and fields that it does not read so."""
    attributes = {name: kind for name, kind in state.attributes.items() if name not in catalogue.tabled}
    changes = Changes(attributes=attributes, where=state.filter or {}, public=state.public_fields)
    kinds = attributes | catalogue.kinds
    for stored in items:
        if stored.item_id in manifest.not_products:
            continue
        item, cells = stored.after(manifest.items_as_of, attributes), {}
        for name in item.content.keys() & kinds.keys():
            try:
                cells[name] = read_cell(catalogue, name, kinds[name], item.content[name])
            except UserError:
                continue
        if item.listed_at:
            changes.listed[item.item_id] = not item.withdrawn
        if cells or not item.withdrawn:
            changes.cells[item.item_id] = cells
    return changes


def _changed(item: Edit, changes: Changes, synced: Mapping[str, Cells], now: float, revision: int) -> Edit:
    cells, listed = changes.cells.get(item.item_id, {}), changes.listed.get(item.item_id)
    read = item.synced
    if listed is False:  # by hand, unless `synced` says otherwise
        read = {name: cell for name, cell in read.items() if name != ITEM_ID}
    return Edit(
        item_id=item.item_id,
        content=item.content | cells,
        times=item.times | dict.fromkeys(cells, now),
        synced=read | synced.get(item.item_id, {}),
        withdrawn=item.withdrawn if listed is None else not listed,
        listed_at=item.listed_at if listed is None else now,
        revision=revision,
    )


def _blank_state(dataset: str) -> CatalogueState:
    return CatalogueState(dataset=dataset, attributes={}, public_fields=[], edited_at=0.0, revision=0)


def _revised(session: Session, dataset: str, state: State) -> CatalogueState:
    catalogue = session.get(CatalogueState, dataset) or _blank_state(dataset)
    catalogue.revision = state.revision
    session.add(catalogue)
    return catalogue


def _select(session: Session, dataset: str, condition: Any, order: Any = ()) -> list[Edit]:
    query = select(*COLUMNS).where(ItemChange.dataset == dataset, condition).order_by(*order).limit(BATCH)
    rows = session.connection().execute(query).all()
    if not rows:
        return []
    item_ids, contents, times, synced, withdrawn, listed_at, revisions = zip(*rows, strict=True)
    cells = _parsed(contents)
    all_times = [
        dict.fromkeys(content, at) | own
        for content, at, own in zip(cells, listed_at, _parsed(times), strict=True)
    ]
    return list(map(Edit, item_ids, cells, all_times, _parsed(synced), withdrawn, listed_at, revisions))


def _parsed(texts: Iterable[str | None]) -> list[dict[str, Any]]:
    return [each or {} for each in json.loads(f"[{','.join(text or 'null' for text in texts)}]")]


def _replace(
    database: Database, session: Session, dataset: str, item_ids: list[str], items: list[Edit]
) -> None:
    session.connection().execute(
        delete(ItemChange).where(ItemChange.dataset == dataset, ItemChange.item_id.in_(item_ids))
    )
    rows = [_row(dataset, item) for item in items]
    insert_rows(database.executor(session), "item_changes", ("dataset", *Edit._fields), rows)


def _row(dataset: str, item: Edit) -> tuple[Any, ...]:
    times = {name: at for name, at in item.times.items() if at != item.listed_at}
    texts = (_json(item.content), _json(times), _json(item.synced))
    return dataset, item.item_id, *texts, item.withdrawn, item.listed_at, item.revision


def _json(cells: Mapping[str, Any]) -> str | None:
    return to_json(cells, inf_nan_mode="null").decode() if cells else None
