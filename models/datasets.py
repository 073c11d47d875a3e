"""Datasets by name."""

from dataclasses import dataclass, replace

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from models.database import Database
from models.store import Store, new_key
from models.tables import ModelVersion, StoredDataset
from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import NotFoundError


@dataclass(frozen=True)
class Datasets:
    database: Database
    store: Store

    def publish(self, dataset: Dataset, name: str) -> StoredDataset:
        """Replace the dataset of this name. The old one stays for as long as a model trained on it does."""
        key = new_key("dataset", name)
        manifest = dataset.manifest.model_copy(update={"name": name})
        self.store.save(key, replace(dataset, manifest=manifest).save)
        stored = StoredDataset(
            key=key, name=name, hash=manifest.hash, current=True, manifest=manifest.model_dump(mode="json")
        )
        named = StoredDataset.name == name
        with self.database.locked() as session:
            same = delete(StoredDataset).where(named, StoredDataset.hash == manifest.hash)
            unused = list(session.scalars(same.returning(StoredDataset.key)))
            session.execute(update(StoredDataset).where(named).values(current=False))
            session.add(stored)
            unused += drop_unused(session)
        self.store.delete(*unused)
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
        return self.store.load(self.get(name).key, Dataset.load)

    def trained_on(self, version: ModelVersion) -> Dataset | None:
        """The very dataset that this version learned from, unless it was deleted."""
        query = select(StoredDataset.key).filter_by(name=version.dataset, hash=version.dataset_hash)
        with self.database.session() as session:
            key = session.scalar(query)
        return self.store.load(key, Dataset.load) if key else None

    def delete(self, name: str) -> None:
        """With its earlier copies. Models, stored ratings and the record of erased users stay."""
        self.get(name)
        with self.database.locked() as session:
            keys = list(
                session.scalars(delete(StoredDataset).filter_by(name=name).returning(StoredDataset.key))
            )
        self.store.delete(*keys)


def drop_unused(session: Session) -> list[str]:
    """Forget the replaced datasets that no model was trained on, and return their keys."""
    used = exists().where(
        ModelVersion.dataset == StoredDataset.name, ModelVersion.dataset_hash == StoredDataset.hash
    )
    unused = delete(StoredDataset).where(~StoredDataset.current, ~used)
    return list(session.scalars(unused.returning(StoredDataset.key)))
