"""What an ETL job notes beside its dataset, so that the next job can tell what has changed in the sources."""

from datetime import datetime
from typing import Any

from recsys_meta.storage import Record

# By item id and then by name: what the item table said where an edit took its place.
# The name `item_id` stands for the item itself, and its value says whether the table listed it.
Overlaid = dict[str, dict[str, Any]]


class Export(Record):
    """The events in the sources, without those that the service stored."""

    digest: str
    unchanged_since: datetime | None = None  # None if the job before this one read other events
    is_final: bool = False  # a night was forced while it stood still, so it is not expected to change


class Provenance(Record):
    overlaid: Overlaid = {}
    item_changes: tuple[str, ...] = ()  # since the dataset that this one replaces, as sentences
    export: Export | None = None
