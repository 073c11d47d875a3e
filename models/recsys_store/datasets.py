"""Datasets by name."""

from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, delete, exists, select, update
from sqlalchemy.orm import Session

from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import NotFoundError
from recsys_store.database import Database
from recsys_store.folders import Folders, discard, discard_unrecorded
from recsys_store.tables import ModelVersion, StoredDataset


@dataclass(frozen=True)
class Datasets:
    database: Database
    folders: Folders

    def publish(self, dataset: Dataset, name: str) -> StoredDataset:
        """Replace the dataset of this name. The old one stays for as long as a model trained on it does."""
        manifest = dataset.manifest.model_copy(update={"name": name})
        save, named = replace(dataset, manifest=manifest).save, StoredDataset.name == name
        with self.folders.adding("dataset", name, save) as key, self.database.locked() as session:
            self.folders.keep(session, key)
            _drop(session, named, StoredDataset.hash == manifest.hash)
            session.execute(update(StoredDataset).where(named).values(current=False))
            stored = StoredDataset(key=key, name=name, hash=manifest.hash, current=True)
            stored.manifest = manifest.model_dump(mode="json")
            session.add(stored)
            drop_unused(session)
        return stored

    def all(self) -> list[StoredDataset]:
        with self.database.session() as session:
            current = select(StoredDataset).where(StoredDataset.current)
            return list(session.scalars(current.order_by(StoredDataset.name)))

    def get(self, name: str) -> StoredDataset:
        datasets = {stored.name: stored for stored in self.all()}
        if name not in datasets:
            fix = f"choose from {', '.join(datasets)}" if datasets else "make one with `recsys-meta etl`"
            raise NotFoundError(f"there is no dataset {name!r}: {fix}", "dataset")
        return datasets[name]

    def load(self, name: str) -> Dataset:
        return self.folders.store.load(self.get(name).key, Dataset.load)

    def trained_on(self, version: ModelVersion) -> Dataset | None:
        """The very dataset that this version learned from, unless it was deleted."""
        query = select(StoredDataset.key).filter_by(name=version.dataset, hash=version.dataset_hash)
        with self.database.session() as session:
            key = session.scalar(query)
        return self.folders.store.load(key, Dataset.load) if key else None

    def delete(self, name: str) -> None:
        """With its earlier copies. Models, stored ratings and the record of erased users stay."""
        self.get(name)
        with self.database.locked() as session:
            _drop(session, StoredDataset.name == name)
            discard_unrecorded(session, "dataset", name)
        self.folders.sweep()


def drop_unused(session: Session) -> None:
    """The replaced datasets that no model was trained on."""
    used = exists().where(
        ModelVersion.dataset == StoredDataset.name, ModelVersion.dataset_hash == StoredDataset.hash
    )
    _drop(session, ~StoredDataset.current, ~used)


def _drop(session: Session, *conditions: ColumnElement[bool]) -> None:
    discard(session, session.scalars(select(StoredDataset.key).where(*conditions)))
    session.execute(delete(StoredDataset).where(*conditions))
