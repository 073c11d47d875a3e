"""Datasets by name."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock
from sqlalchemy import ColumnElement, delete, exists, select, update
from sqlalchemy.orm import Session

from recsys_meta.data.dataset import Dataset
from recsys_meta.data.removal import without_users
from recsys_meta.data.user_index import UserIndex, read_user_ids
from recsys_meta.errors import ConflictError, NotFoundError
from recsys_meta.schema import STORED_ID, USER_ID
from recsys_store.database import Database
from recsys_store.folders import Folders, discard, discard_unrecorded
from recsys_store.items import ItemChanges
from recsys_store.tables import ModelVersion, StoredDataset, StoredRenewal, StoredSchedule
from recsys_store.users import erased_users

INDEX_PATIENCE = 600  # seconds to wait for another process that writes a user index


@dataclass(frozen=True)
class Datasets:
    database: Database
    folders: Folders
    indexes: Path  # a local folder, for the user index of each current dataset

    def publish(self, dataset: Dataset, name: str, is_new: bool = False) -> Dataset:
        """Replace the dataset of this name. The old one stays for as long as a model trained on it does.

        Returns what was published, which lacks any user who was erased while it was made or written.
        With `is_new`, a name that is taken is refused.
        """
        dataset = replace(dataset, manifest=dataset.manifest.model_copy(update={"name": name}))
        while erased := self._publish(dataset, is_new):
            dataset = without_users(dataset, erased)
        self.sweep_indexes()
        ItemChanges(self.database).fold(name, dataset.provenance.overlaid if dataset.provenance else {})
        return dataset

    def _publish(self, dataset: Dataset, is_new: bool) -> list[str]:
        """Or else return the erased users that it holds."""
        manifest, name = dataset.manifest, dataset.manifest.name
        named = StoredDataset.name == name
        with (
            self.folders.adding("dataset", name, dataset.save) as key,
            self.database.revising() as (session, _),
        ):
            if is_new and session.scalar(select(exists().where(named))):
                raise ConflictError(f"there is a dataset {name} already: choose another name", "name")
            erased = pa.array(session.scalars(erased_users(name)), pa.string())
            if len(erased) and (held := dataset.users.filter(pc.field(USER_ID).isin(erased))):
                return held[USER_ID].to_pylist()
            self.folders.keep(session, key)
            _drop(session, named, StoredDataset.hash == manifest.hash)
            session.execute(update(StoredDataset).where(named).values(current=False))
            stored = StoredDataset(key=key, name=name, hash=manifest.hash, current=True)
            stored.manifest = manifest.model_dump(mode="json")
            if STORED_ID in dataset.ratings.column_names:
                stored.last_event = pc.max(dataset.ratings[STORED_ID]).as_py() or 0
            session.add(stored)
            drop_unused(session)
        return []

    def remove_erased(self, name: str) -> None:
        """Write the current dataset and the earlier ones anew, where they hold a user who was erased."""
        with self.database.session() as session:
            erased = pa.array(session.scalars(erased_users(name)), pa.string())
            copies = session.scalars(select(StoredDataset).filter_by(name=name)).all()
        for stored in copies if len(erased) else ():
            user_ids = self.folders.store.load(stored.key, read_user_ids)
            held = user_ids.filter(pc.is_in(user_ids, erased))
            if len(held) == len(user_ids):
                with self.database.revising() as (session, _):
                    _drop(session, StoredDataset.key == stored.key)
            elif len(held):
                self._rewrite(stored, held.to_pylist())
        self.folders.sweep()
        self.sweep_indexes()

    def _rewrite(self, stored: StoredDataset, erased: list[str]) -> None:
        """It keeps its hash, by which the models that learned from it know it."""
        dataset = without_users(self.folders.store.load(stored.key, Dataset.load), erased)
        dataset = replace(dataset, manifest=dataset.manifest.model_copy(update={"hash": stored.hash}))
        with (
            self.folders.adding("dataset", stored.name, dataset.save) as key,
            self.database.revising() as (session, _),
        ):
            if record := session.get(StoredDataset, stored.key):  # unless it was deleted meanwhile
                self.folders.keep(session, key)
                discard(session, [stored.key])
                record.key = key
                record.manifest = dataset.manifest.model_dump(mode="json")

    def all(self) -> list[StoredDataset]:
        with self.database.session() as session:
            current = select(StoredDataset).where(StoredDataset.current)
            return list(session.scalars(current.order_by(StoredDataset.name)))

    def get(self, name: str) -> StoredDataset:
        datasets = {stored.name: stored for stored in self.all()}
        if name not in datasets:
            fix = (
                f"choose from {', '.join(datasets)}"
                if datasets
                else "make one with `recsys-meta init` or `etl`"
            )
            raise NotFoundError(f"there is no dataset {name!r}: {fix}", "dataset")
        return datasets[name]

    def find(self, name: str) -> StoredDataset | None:
        with self.database.session() as session:
            return session.scalar(select(StoredDataset).filter_by(name=name, current=True))

    def user_ids(self, key: str) -> list[str]:
        return self.folders.store.load(key, read_user_ids).to_pylist()

    def user_index(self, key: str) -> UserIndex:
        """The first process on a machine to need it writes it, and one that finds it damaged."""
        folder = self.indexes / Path(key).name
        with FileLock(f"{folder}.lock", INDEX_PATIENCE):
            with suppress(OSError, ValueError):  # it is missing or damaged
                return UserIndex.open(folder)
            shutil.rmtree(folder, ignore_errors=True)
            return self.folders.store.load(key, partial(UserIndex.write, folder=folder))

    def sweep_indexes(self) -> None:
        """Remove what this machine has of datasets that were replaced or deleted."""
        paths = list(self.indexes.glob("*"))
        current = [Path(stored.key).name for stored in self.all()] if paths else []
        for path in paths:
            if not any(name in path.name for name in current):
                with suppress(OSError):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def load(self, name: str) -> Dataset:
        return self.folders.store.load(self.get(name).key, Dataset.load)

    def trained_on(self, version: ModelVersion) -> Dataset | None:
        """The very dataset that this version learned from, unless it was deleted."""
        query = select(StoredDataset.key).filter_by(name=version.dataset, hash=version.dataset_hash)
        with self.database.session() as session:
            key = session.scalar(query)
        return self.folders.store.load(key, Dataset.load) if key else None

    def delete(self, name: str) -> None:
        """With its earlier copies and renewals. Models, stored events and the record of erased users stay."""
        self.get(name)
        with self.database.revising() as (session, _):
            _drop(session, StoredDataset.name == name)
            for table in StoredRenewal, StoredSchedule:
                session.execute(delete(table).filter_by(dataset=name))
            discard_unrecorded(session, "dataset", name)
        self.folders.sweep()
        self.sweep_indexes()


def drop_unused(session: Session) -> None:
    """The replaced datasets that no model was trained on."""
    used = exists().where(
        ModelVersion.dataset == StoredDataset.name, ModelVersion.dataset_hash == StoredDataset.hash
    )
    _drop(session, ~StoredDataset.current, ~used)


def _drop(session: Session, *conditions: ColumnElement[bool]) -> None:
    discard(session, session.scalars(select(StoredDataset.key).where(*conditions)))
    session.execute(delete(StoredDataset).where(*conditions))
