"""Old events move from the database to one compressed file for each dataset name. ETL reads both."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.dialects import postgresql, sqlite

from recsys_meta.data.scales import converted
from recsys_meta.errors import UserError
from recsys_meta.schema import (
    AMOUNT,
    CLAIMED_TIME,
    EVENT,
    ITEM_ID,
    RATING,
    SESSION,
    STORED_ID,
    TIMESTAMP,
    USER_ID,
    Scale,
)
from recsys_store.aliases import ids_of
from recsys_store.archive_file import COLUMNS, ID, RECEIVED_AT, ArchiveFile
from recsys_store.checked import RETRY_WINDOW
from recsys_store.database import Database
from recsys_store.folders import Folders, discard
from recsys_store.kinds import current_manifest, kinds_of, without_impressions
from recsys_store.tables import Alias, Deletion, Receipt, StoredArchive, StoredEvent

SCALE = "scale_low", "scale_high", "liked_from"
DELETIONS = pa.schema(
    {USER_ID: pa.string(), "deleted_item": pa.string(), "first_id": pa.int64(), "last_id": pa.int64()}
)
AT_ONCE = 900  # rows in one transaction, for which other writers wait


def moved_by(last_event: int) -> ColumnElement[bool]:
    """The rows that an archive holds once it has come to this id."""
    return StoredEvent.timed & (StoredEvent.id <= last_event)


@dataclass(frozen=True)
class Archives:
    database: Database
    folders: Folders
    _opened: dict[str, ArchiveFile] = field(default_factory=dict)  # by key, so that each is verified once

    def find(self, dataset: str) -> StoredArchive:
        """One without a key if nothing has moved yet."""
        with self.database.session() as session:
            found = session.get(StoredArchive, dataset)
        return found or StoredArchive(dataset=dataset, events=0, last_event=0, last_deletion=0)

    def of_user(
        self, dataset: str, user_id: str, before: int | None = None, limit: int | None = None
    ) -> list[StoredEvent]:
        """In the order of their ids: all, or the last so many before an id. Merged ids count too."""
        with self.database.raw() as (_, execute):
            user_ids = ids_of(execute, dataset, user_id)
        archive, events = self._read(dataset, user_ids)
        events = _without(events, _covered(events, self._pending(archive, Deletion.user_id.in_(user_ids))))
        events = self._without_impressions(dataset, events)
        if before is not None:
            events = events.filter(pc.field(ID) < before)
        if limit is not None:
            events = events[-limit:]
        return [StoredEvent(dataset=dataset, timed=True, **row) for row in events.to_pylist()]

    def export(self, dataset: str, scale: Scale | None) -> pa.Table:
        """The events that are not private, of all who were never erased, oldest first, on this scale.

        A view or the like has no stars, so it has no rating on a scale unless it is negative.
        """
        archive, archived = self._read(dataset)
        archived = _without(archived, _covered(archived, self._pending(archive)))
        events = _joined(archived, self._stored(dataset, ~moved_by(archive.last_event)))
        if self.find(dataset).key != archive.key:  # some moved between the two reads
            return self.export(dataset, scale)
        with self.database.session() as session:
            erased = session.scalars(select(Deletion.user_id).filter_by(dataset=dataset, item_id=None)).all()
        events = events.filter(~pc.field(USER_ID).isin(pa.array(erased, pa.string())))
        events = self._without_impressions(dataset, _without_private(events))
        return _as_ratings(events.sort_by([(TIMESTAMP, "ascending"), (ID, "ascending")]), scale)

    def update(self, dataset: str, received_before: float = 0, forget_before: float = -math.inf) -> int:
        """Move the events that came before a time, and drop deleted ones. Returns how many moved.

        Bare ratings stay in the database, which has one at most for each user and item. Archived events
        that came before `forget_before` are dropped too. Both times are seconds since 1970.
        """
        archive, archived = self._read(dataset)
        old = select(func.max(StoredEvent.id)).filter_by(dataset=dataset)
        with self.database.session() as session:
            last_deletion = session.scalar(select(func.max(Deletion.id))) or 0
            last_event = session.scalar(old.where(StoredEvent.received_at < received_before)) or 0
        last_event = max(last_event, archive.last_event)
        deleted = _covered(archived, self._pending(archive))
        moved = self._stored(dataset, moved_by(last_event), ~moved_by(archive.last_event))
        events = _joined(_without(archived, deleted), moved).filter(pc.field(RECEIVED_AT) >= forget_before)
        if len(moved) or len(events) < len(archived) or archive.received_by is not None:
            self._drop_receipts(_without(archived, events[ID]))
            renewed = StoredArchive(
                dataset=dataset,
                events=len(_without_private(events)),
                last_event=last_event,
                last_deletion=last_deletion,
                received_by=None,
            )
            if not self._replace(archive, renewed, events):
                return 0
        self._leave_receipts(dataset, last_event, forget_before)
        return len(moved)

    def drop_receipts(self, dataset: str, user_ids: Sequence[str], since: int) -> None:
        """Of one user's events that deletions from this id on cover: each is new if it is posted again."""
        archive, events = self._read(dataset, user_ids)
        deleted = _covered(events, self._pending(archive, Deletion.id >= since))
        self._drop_receipts(events.filter(pc.field(ID).isin(deleted)))

    def close_replaced(self) -> None:
        """Let go of files that are no archive any more. With a bucket, that removes their local copies."""
        with self.database.session() as session:
            current = set(session.scalars(select(StoredArchive.key)))
        for key in set(self._opened) - current:
            self._opened.pop(key, None)

    def _read(self, dataset: str, user_ids: Sequence[str] | None = None) -> tuple[StoredArchive, pa.Table]:
        """As written: with the events that were deleted since."""
        archive = self.find(dataset)
        if not archive.key:
            return archive, COLUMNS.empty_table()
        try:
            if not (file := self._opened.get(archive.key)):
                self.close_replaced()
                open_file = partial(ArchiveFile, received_by=archive.received_by)
                file = self._opened[archive.key] = self.folders.store.load(archive.key, open_file)
            return archive, file.read(user_ids)
        except (UserError, OSError):
            if self.find(dataset).key == archive.key:
                raise
        return self._read(dataset, user_ids)  # it was replaced meanwhile

    def _without_impressions(self, dataset: str, events: pa.Table) -> pa.Table:
        if not len(events):
            return events
        with self.database.session() as session:
            return without_impressions(events, kinds_of(current_manifest(session, dataset)))

    def _pending(self, archive: StoredArchive, *chosen: ColumnElement[bool]) -> pa.Table:
        """The deletions that have not reached the file. Each is for all ids that its user had by then."""
        covered = Deletion.item_id.label("deleted_item"), Deletion.first_id, Deletion.last_id
        pending = Deletion.dataset == archive.dataset, Deletion.id > archive.last_deletion, *chosen
        of_visitors = select(Alias.alias, *covered).where(
            Alias.dataset == Deletion.dataset,
            Alias.user_id == Deletion.user_id,
            Alias.changed_at <= Deletion.made_at,
        )
        query = select(Deletion.user_id, *covered).where(*pending).union_all(of_visitors.where(*pending))
        with self.database.session() as session:
            return pa.Table.from_pylist([row._asdict() for row in session.execute(query)], DELETIONS)

    def _stored(self, dataset: str, *chosen: ColumnElement[bool]) -> pa.Table:
        query = (
            select(*(getattr(StoredEvent, name) for name in COLUMNS.names))
            .where(StoredEvent.dataset == dataset, *chosen)
            .execution_options(yield_per=65_536)
        )
        with self.database.session() as session:
            parts = session.execute(query).partitions()
            batches = [pa.record_batch(list(zip(*rows, strict=True)), schema=COLUMNS) for rows in parts]
        return pa.Table.from_batches(batches, COLUMNS)

    def _replace(self, old: StoredArchive, new: StoredArchive, events: pa.Table) -> bool:
        """False if another process was quicker."""
        with (
            self.folders.adding("archive", old.dataset, partial(ArchiveFile.write, events)) as key,
            self.database.revising() as (session, _),
        ):
            current = session.get(StoredArchive, old.dataset)
            if (current and current.key) != old.key:
                return False
            self.folders.keep(session, key)
            new.key = key
            discard(session, filter(None, [old.key]))
            session.merge(new)
        return True

    def _leave_receipts(self, dataset: str, last_event: int, forget_before: float) -> None:
        """Put receipts in place of the archived rows, and leave other writers half of the time."""
        # Only the row itself tells a retry of an event without a time from a new one that says the same.
        may_be_retried = (StoredEvent.timestamp == StoredEvent.received_at) & (
            StoredEvent.received_at > time.time() - RETRY_WINDOW
        )
        archived = (
            select(StoredEvent.id).filter_by(dataset=dataset).where(moved_by(last_event), ~may_be_retried)
        )
        insert = (sqlite if self.database.is_sqlite else postgresql).insert(Receipt).on_conflict_do_nothing()
        while True:
            started = time.monotonic()
            with self.database.locked() as session:
                ids = session.scalars(archived.limit(AT_ONCE)).all()
                kept = select(StoredEvent.identity).where(StoredEvent.id.in_(ids))
                session.execute(
                    insert.from_select(["identity"], kept.where(StoredEvent.received_at >= forget_before))
                )
                session.execute(delete(StoredEvent).where(StoredEvent.id.in_(ids)))
            if len(ids) < AT_ONCE:
                return
            time.sleep(time.monotonic() - started)

    def _drop_receipts(self, events: pa.Table) -> None:
        identities = events["identity"].drop_null()
        for start in range(0, len(identities), AT_ONCE):
            with self.database.session() as session:
                some = identities[start : start + AT_ONCE].to_pylist()
                session.execute(delete(Receipt).where(Receipt.identity.in_(some)))


def _covered(events: pa.Table, deletions: pa.Table) -> pa.ChunkedArray:
    """The ids of the events that these deletions name."""
    own = events.select([ID, USER_ID, ITEM_ID])
    erasures = deletions.filter(pc.field("deleted_item").is_null())
    hits = [
        own.join(erasures, USER_ID, join_type="inner"),
        own.join(deletions, [USER_ID, ITEM_ID], [USER_ID, "deleted_item"], join_type="inner"),
    ]
    in_range = (pc.field("first_id") <= pc.field(ID)) & (pc.field(ID) <= pc.field("last_id"))
    return pa.concat_tables(each.filter(in_range).select([ID]) for each in hits)[ID]


def _joined(archived: pa.Table, stored: pa.Table) -> pa.Table:
    """An event that was archived without its identity has no receipt, so its retry takes its place."""

    def content(events: pa.Table) -> pa.Table:
        columns = {name: events[name] for name in (ID, USER_ID, ITEM_ID, RATING)}
        columns[TIMESTAMP] = pc.coalesce(events[CLAIMED_TIME], events[TIMESTAMP])
        return pa.table(columns | {EVENT: events[EVENT].fill_null(""), AMOUNT: events[AMOUNT].fill_null(0)})

    unknown = content(archived.filter(pc.field("identity").is_null()))
    if len(unknown):
        retried = unknown.join(content(stored), unknown.drop(ID).column_names, join_type="left semi")
        archived = _without(archived, retried[ID])
    return pa.concat_tables([archived, stored])


def _without(events: pa.Table, ids: pa.ChunkedArray) -> pa.Table:
    return events.filter(~pc.field(ID).isin(ids)) if len(ids) else events


def _without_private(events: pa.Table) -> pa.Table:
    is_private = events["is_private"].fill_null(False)
    return events.filter(pc.invert(is_private)) if pc.any(is_private).as_py() else events


def _as_ratings(events: pa.Table, scale: Scale | None) -> pa.Table:
    given = events[RATING].to_numpy()
    given_on = np.array([events[name].to_numpy() for name in SCALE])
    has_stars = events["scale_low"].is_valid().to_numpy()
    described = pc.or_(events[EVENT].is_valid(), events[AMOUNT].is_valid()).to_numpy()
    unrated = ~has_stars & described & (given > 0) & (scale is not None)
    return pa.table(
        {
            STORED_ID: events[ID],
            USER_ID: events[USER_ID],
            ITEM_ID: events[ITEM_ID],
            RATING: pa.array(converted(given, given_on, scale), pa.float32(), mask=unrated),
            TIMESTAMP: _as_times(events[TIMESTAMP]),
            CLAIMED_TIME: _as_times(events[CLAIMED_TIME]),
            EVENT: events[EVENT],
            AMOUNT: events[AMOUNT],
            SESSION: events["order_id"],
        }
    )


def _as_times(seconds: pa.ChunkedArray) -> pa.ChunkedArray:
    micros = pc.round(pc.multiply(seconds, 1e6)).cast(pa.int64(), safe=False)
    return micros.cast(pa.timestamp("us", "UTC"))
