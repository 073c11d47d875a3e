"""Old events move from the database to one compressed file for each dataset name. ETL reads both."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sqlalchemy import ColumnElement, exists, func, select

from recsys_meta import storage
from recsys_meta.data.scales import converted
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, TIMESTAMP, USER_ID, Scale
from recsys_store.database import Database
from recsys_store.folders import Folders, discard
from recsys_store.tables import Deletion, StoredArchive, StoredEvent

SCALE = "scale_low", "scale_high", "liked_from"
COLUMNS = pa.schema(
    dict.fromkeys([USER_ID, ITEM_ID, EVENT], pa.string())
    | dict.fromkeys([RATING, TIMESTAMP, AMOUNT, *SCALE], pa.float64())
)
FILE, PLACE = "events.parquet", "place"
ERASED = exists().where(
    Deletion.dataset == StoredEvent.dataset,
    Deletion.user_id == StoredEvent.user_id,
    Deletion.item_id.is_(None),
)


@dataclass(frozen=True)
class Archives:
    database: Database
    folders: Folders

    def find(self, dataset: str) -> StoredArchive:
        """One without a key if nothing has moved yet."""
        with self.database.session() as session:
            found = session.get(StoredArchive, dataset)
        return found or StoredArchive(dataset=dataset, events=0, last_event=0, last_deletion=0)

    def export(self, dataset: str, scale: Scale | None) -> pa.Table:
        """The events of all who were never erased, oldest first, as ratings on this scale.

        A view or the like has no stars, so it has no rating on a scale unless it is negative.
        """
        archive = self.find(dataset)
        events = _joined(self._archived(archive), self._stored(dataset, ~_moved_by(archive.last_event)))
        if self.find(dataset).key != archive.key:  # some moved between the two reads
            return self.export(dataset, scale)
        given_on, given = np.array([events[name].to_numpy() for name in SCALE]), events[RATING].to_numpy()
        described = pc.or_(events[EVENT].is_valid(), events[AMOUNT].is_valid()).to_numpy()
        starless = np.isnan(given_on[0]) & described & (given > 0) & (scale is not None)
        micros = (events[TIMESTAMP].to_numpy() * 1e6).round().astype(np.int64)
        return pa.table(
            {name: events[name] for name in (USER_ID, ITEM_ID)}
            | {RATING: pa.array(converted(given, given_on, scale), pa.float32(), mask=starless)}
            | {TIMESTAMP: pa.array(micros, pa.timestamp("us", "UTC"))}
            | {name: events[name] for name in (EVENT, AMOUNT)}
        )

    def update(self, dataset: str, received_before: float = 0, forget_before: float = -np.inf) -> int:
        """Move the events that came before a time, and drop deleted ones. Returns how many moved.

        Bare ratings stay in the database, which has one at most for each user and item. Archived events
        from before `forget_before` are dropped too. Both times are seconds since 1970.
        """
        archive = self.find(dataset)
        old = select(func.max(StoredEvent.id)).filter_by(dataset=dataset)
        with self.database.session() as session:
            last_deletion = session.scalar(select(func.max(Deletion.id))) or 0
            last_event = session.scalar(old.where(StoredEvent.received_at < received_before)) or 0
        last_event = max(last_event, archive.last_event)
        kept = self._archived(archive).filter(pc.field(TIMESTAMP) >= forget_before)
        moved = self._stored(dataset, _moved_by(last_event), ~_moved_by(archive.last_event))
        if len(moved) or len(kept) < archive.events:
            events = _joined(kept, moved)
            with (
                self.folders.adding("archive", dataset, partial(_write, events)) as key,
                self.database.locked() as session,
            ):
                current = session.get(StoredArchive, dataset)
                if (current and current.key) != archive.key:  # another process was quicker
                    return 0
                self.folders.keep(session, key)
                discard(session, filter(None, [archive.key]))
                archive.key, archive.events = key, len(events)
                archive.last_event, archive.last_deletion = last_event, last_deletion
                session.merge(archive)
        own = StoredEvent.dataset == dataset
        self.database.delete_gradually(StoredEvent.id, own, _moved_by(archive.last_event), ~ERASED)
        return len(moved)

    def _stored(self, dataset: str, *chosen: ColumnElement[bool]) -> pa.Table:
        query = (
            select(*(getattr(StoredEvent, name) for name in COLUMNS.names))
            .where(StoredEvent.dataset == dataset, ~ERASED, *chosen)
            .order_by(StoredEvent.id)
            .execution_options(yield_per=65_536)
        )
        with self.database.session() as session:
            parts = session.execute(query).partitions()
            batches = [pa.record_batch(list(zip(*rows, strict=True)), schema=COLUMNS) for rows in parts]
        return pa.Table.from_batches(batches, COLUMNS)

    def _archived(self, archive: StoredArchive) -> pa.Table:
        """Without what has been deleted since it was written."""
        if not archive.key:
            return COLUMNS.empty_table()
        events = self.folders.store.load(archive.key, _read)
        query = select(Deletion.user_id, Deletion.item_id, Deletion.since, Deletion.until)
        with self.database.session() as session:
            new = query.filter_by(dataset=archive.dataset).where(Deletion.id > archive.last_deletion)
            found = [row._asdict() for row in session.execute(new)]
        kinds = {USER_ID: pa.string(), ITEM_ID: pa.string(), "since": pa.float64(), "until": pa.float64()}
        deletions, time = pa.Table.from_pylist(found, pa.schema(kinds)), pc.field(TIMESTAMP)
        erased = deletions.filter(pc.field(ITEM_ID).is_null())[USER_ID].combine_chunks()
        events = events.filter(~pc.field(USER_ID).isin(erased))
        hits = _numbered(events).join(deletions, [USER_ID, ITEM_ID], join_type="inner")
        return _without(events, hits.filter((pc.field("since") <= time) & (time < pc.field("until"))))


def _moved_by(last_event: int) -> ColumnElement[bool]:
    return StoredEvent.timed & (StoredEvent.id <= last_event)


def _joined(archived: pa.Table, stored: pa.Table) -> pa.Table:
    """In the order of time. An archived event that was posted again counts once."""
    if len(archived) and len(stored):
        keys = [USER_ID, ITEM_ID, EVENT, TIMESTAMP]
        archived = _without(
            archived, _numbered(archived).join(_numbered(stored), keys, join_type="left semi")
        )
    return pa.concat_tables([archived, stored]).sort_by(TIMESTAMP)


def _numbered(events: pa.Table) -> pa.Table:
    """What identifies each event, in a form that joins, and its place."""
    columns = {name: events[name] for name in (USER_ID, ITEM_ID, TIMESTAMP)}
    return pa.table(columns | {EVENT: events[EVENT].fill_null(""), PLACE: np.arange(len(events))})


def _without(events: pa.Table, numbered: pa.Table) -> pa.Table:
    return events.filter(~np.isin(np.arange(len(events)), numbered[PLACE].to_numpy()))


def _write(events: pa.Table, folder: Path) -> None:
    with storage.writing(folder, "archive") as draft:
        pq.write_table(events, draft / FILE, compression="zstd")


def _read(folder: Path) -> pa.Table:
    storage.verify(folder, "archive")
    return pq.read_table(folder / FILE)
