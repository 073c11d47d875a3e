"""Builds a dataset that began empty, from nothing but the items and events that the service has stored."""

import pyarrow as pa

from recsys_etl.stored import Stored
from recsys_meta import storage
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.empty import empty_dataset
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.ingest.building import build
from recsys_meta.ingest.engine import connect
from recsys_meta.ingest.events.additions import Additions
from recsys_meta.ingest.items.fields import SideTable, describe_posted
from recsys_meta.ingest.settings import Settings
from recsys_meta.schema import USER_ID
from recsys_store.home import Home


def rebuild(home: Home, settings: Settings) -> Dataset:
    """The database stays the record of the items, so the dataset settles none of their edits."""
    empty = empty_dataset(settings)
    stored = Stored.of(home, settings.name, with_stored=True)
    catalogue = home.items.catalogue(empty.manifest, Catalogue.of(empty.manifest, empty.items))
    items = describe_posted(_without_flags(catalogue))
    additions = Additions(stored.erased, stored.events, stored.links)
    with storage.scratch(home.folder / "etl") as folder, connect(folder) as database:
        users = SideTable.nothing(USER_ID)
        tables = build(database, [], [], items, users, settings, list(stored.notes()), additions)
    return Dataset(*tables, plan=empty.plan)


def _without_flags(catalogue: Catalogue) -> pa.Table:
    """A flag, such as `in_stock`, tells of the moment and not of the item."""
    return catalogue.table.drop_columns(
        [name for name, kind in catalogue.attributes.items() if kind == "flag"]
    )
