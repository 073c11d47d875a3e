"""Reads and deletes what is stored of a user, and keeps who was erased. All belong to a dataset's name."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from sqlalchemy import ColumnElement, Select, delete, exists, func, select, text, union
from sqlalchemy.orm import Session

from recsys_meta.errors import ConflictError, NotFoundError
from recsys_meta.ids import read_id
from recsys_meta.schema import ITEM_ID, RATING, USER_ID, Scale
from recsys_meta.visitors import Link
from recsys_store.aliases import ids_of
from recsys_store.archives import Archives, moved_by
from recsys_store.attribution import take_back
from recsys_store.database import Database
from recsys_store.events import Checker, Events
from recsys_store.exposures import shard_of
from recsys_store.impressions import delete_impressions
from recsys_store.kinds import current_manifest, is_no_impression, kinds_of, posted_kinds, shown_among
from recsys_store.merges import Merges, Outcome
from recsys_store.scrubbing import scrub
from recsys_store.tables import (
    Alias,
    Deletion,
    Entrant,
    Exposure,
    ModelVersion,
    StoredArchive,
    StoredCredit,
    StoredDataset,
    StoredEvent,
    StoredExperiment,
    StoredImpressions,
    StoredList,
)

LOWEST_ID = -(2**62)  # events that were archived without their ids have negative ones


def erased_users(dataset: str) -> Select[str]:
    return select(Deletion.user_id).filter_by(dataset=dataset, item_id=None)


@dataclass(frozen=True)
class Users:
    database: Database
    log: Events
    archives: Archives
    merges: Merges

    def merge(self, dataset: str, user_id: str, visitor_id: str) -> Outcome:
        """Make a visitor and a customer one user, under either id. Doing it again changes nothing.

        Raises:
            ConflictError: The visitor is another customer's or is a customer, or one of them is erased.

        Example:
            home.users.merge("shop", "14911", visitor_id="b7f1c2")
        """
        link = Link(read_id(visitor_id, "visitor_id"), read_id(user_id, "user_id"))
        is_known = exists().where(StoredDataset.name == dataset) | exists().where(
            ModelVersion.dataset == dataset
        )
        with self.database.session() as session:
            if not session.scalar(select(is_known)):
                raise NotFoundError(f"there is no dataset {dataset!r}", "dataset")
        [outcome] = self.merges.add(dataset, [link])
        if outcome.refusal:
            raise ConflictError(f"{outcome.refusal}, so nothing was merged", "visitor_id")
        return outcome

    def rate(self, dataset: str, user_id: str, ratings: Mapping[str, float]) -> None:
        """Store ratings on the scale of the current dataset of this name. The latest of an item wins."""
        with self.database.session() as session:
            manifest = current_manifest(session, dataset)
        if manifest is None:
            raise NotFoundError(f"there is no dataset {dataset!r}", "dataset")
        entries = [{USER_ID: user_id, ITEM_ID: item, RATING: rating} for item, rating in ratings.items()]
        self.log.add([Checker(manifest).check(entries, "ratings")[0]])

    def ratings(self, dataset: str, user_id: str) -> list[StoredEvent]:
        """Each item's latest stars or, without any, its latest event. Oldest first."""
        place = func.row_number().over(
            partition_by=StoredEvent.item_id,
            order_by=[StoredEvent.scale_low.is_(None), StoredEvent.timestamp.desc(), StoredEvent.id.desc()],
        )
        with self.database.session() as session:
            own = _is_event_of(session, dataset, user_id)
            ranked = select(StoredEvent.id, place.label("place")).where(own).subquery()
            query = select(StoredEvent).join(ranked, ranked.c.id == StoredEvent.id).where(ranked.c.place == 1)
            recent = list(session.scalars(query))
        events = recent + self.archives.of_user(dataset, user_id)
        events.sort(key=lambda event: (event.scale_low is not None, event.timestamp, event.id))
        standing = {event.item_id: event for event in events}
        return sorted(standing.values(), key=lambda event: (event.timestamp, event.id))

    def events(self, dataset: str, user_id: str, limit: int, before: int | None = None) -> list[StoredEvent]:
        """The last so many to arrive, or to arrive before the one with this id, in that order."""
        query = select(StoredEvent).order_by(StoredEvent.id.desc()).limit(limit)
        if before is not None:
            query = query.where(StoredEvent.id < before)
        # The database comes first, since an event enters the archive before it leaves there.
        with self.database.session() as session:
            recent = list(session.scalars(query.where(_is_event_of(session, dataset, user_id))))
        archived = self.archives.of_user(dataset, user_id, before, limit)
        by_id = {event.id: event for event in archived + recent}
        return [by_id[each] for each in sorted(by_id)[-limit:]]

    def has_records(self, dataset: str, user_id: str) -> bool:
        """Whether the database or the archive holds anything that they did or were shown, or another id."""
        if len(self.merges.ids_of(dataset, user_id)) > 1:
            return True
        own = {"dataset": dataset, "user_id": user_id}
        queries: list[Select[Any]] = [
            select(table.id).filter_by(**own) for table in (StoredEvent, StoredImpressions, StoredCredit)
        ]
        queries.append(select(StoredList.id).filter_by(shard=shard_of(user_id), **own))
        with self.database.session() as session:
            is_in_database = any(session.scalar(query.limit(1)) for query in queries)
        return is_in_database or bool(self.archives.of_user(dataset, user_id, limit=1))

    def count(self, dataset: str) -> int:
        """Of the stored events that are not private, archived ones too."""
        archive = self.archives.find(dataset)
        with self.database.session() as session:
            recent = (
                session.query(StoredEvent).filter_by(dataset=dataset).where(~moved_by(archive.last_event))
            )
            return archive.events + recent.filter_by(is_private=False).count()

    def with_events(self, dataset: str) -> list[str]:
        """The ids of all who have a stored event."""
        query = select(StoredEvent.user_id).filter_by(dataset=dataset).distinct()
        with self.database.session() as session:
            return list(session.scalars(query.order_by(StoredEvent.user_id)))

    def with_changes(self, dataset: str) -> set[str]:
        """The ids of all whose history is not just the dataset's: by an event, a deletion or a merge."""
        columns = StoredEvent.user_id, Deletion.user_id, Alias.user_id, Alias.alias
        query = union(*(select(column).filter_by(dataset=dataset) for column in columns))
        with self.database.session() as session:
            return set(session.scalars(query))

    def delete_event(self, dataset: str, user_id: str, event_id: int) -> None:
        """Wherever it is. A dataset that has taken it in, or holds a copy from the files, hides it."""
        found = self.events(dataset, user_id, limit=1, before=event_id + 1)
        if not found or found[0].id != event_id:
            raise NotFoundError(f"user {user_id!r} has no stored event {event_id}", "id")
        [event] = found
        with self._deleting(dataset, user_id, id=event_id) as (session, deletion):
            deletion.item_id = event.item_id
            deletion.first_id = deletion.last_id = event_id
            take_back(
                self.database.executor(session),
                dataset,
                deletion.user_id,
                lambda credit: (credit.identity, credit.received_at) == (event.identity, event.received_at),
            )
            manifest = current_manifest(session, dataset)
            if manifest and manifest.scale and event.scale_low is None:
                return  # files on a scale hold only stars, so none of their rows is a copy of it
            deletion.since = math.floor(event.claimed_time or event.timestamp)
            deletion.until = deletion.since + 1
            deletion.event = event.event
            deletion.amount = event.amount

    def delete_item(self, dataset: str, user_id: str, item_id: str) -> None:
        """Deletes the user's stored events and impressions of this item, and hides those in the dataset."""
        with self._deleting(dataset, user_id, item_id=item_id) as (session, deletion):
            delete_impressions(session, dataset, deletion.user_id, item_id)
            take_back(
                self.database.executor(session),
                dataset,
                deletion.user_id,
                lambda credit: credit.item_id == item_id,
            )
            deletion.item_id = item_id
            deletion.since = -math.inf
            deletion.until = deletion.made_at

    def erase(self, dataset: str, user_id: str) -> bool:
        """Under all their ids, which are kept bare and no longer linked.

        Returns False while SQLite's log still holds the rest: see `scrub`.
        What they added to the placements' tallies stays, since those name nobody.
        """
        with self._deleting(dataset, user_id) as (session, deletion):
            customer, *visitors = ids_of(self.database.executor(session), dataset, user_id)
            for each in customer, *visitors:
                _forget(session, dataset, each)
            deletion.in_log = self.database.is_sqlite
            covered = {name: getattr(deletion, name) for name in ("first_id", "last_id", "made_at", "in_log")}
            session.add(deletion)
            session.add_all(Deletion(dataset=dataset, user_id=each, **covered) for each in visitors)
        return scrub(self.database, tries=10)

    @contextmanager
    def _deleting(self, dataset: str, user_id: str, **chosen: Any) -> Iterator[tuple[Session, Deletion]]:
        """Delete the chosen rows. The block narrows a record that covers all the user's events so far."""
        with self.database.locked() as session:
            session.execute(text(self.database.tally_lock))
            user_ids = ids_of(self.database.executor(session), dataset, user_id)
            latest = (
                session.scalar(select(func.max(ids))) for ids in (StoredEvent.id, StoredArchive.last_event)
            )
            deletion = Deletion(
                dataset=dataset,
                user_id=user_ids[0],
                first_id=LOWEST_ID,
                last_id=max(each or 0 for each in latest),
                made_at=time.time(),
                in_log=False,
            )
            yield session, deletion
            session.execute(delete(StoredEvent).filter_by(dataset=dataset, user_id=user_ids[0], **chosen))
            session.add(deletion)
        self.archives.drop_receipts(dataset, user_ids, since=deletion.id)

    def deletions(self, dataset: str, user_ids: Sequence[str], limit: int) -> list[Deletion]:
        query = (
            select(Deletion)
            .filter_by(dataset=dataset)
            .where(Deletion.user_id.in_(user_ids))
            .order_by(Deletion.id)
        )
        with self.database.session() as session:
            return list(session.scalars(query.limit(limit)))

    def erased(self, dataset: str) -> list[str]:
        with self.database.session() as session:
            return list(session.scalars(erased_users(dataset).order_by(Deletion.id)))

    def latest_erasure(self, dataset: str, before: float) -> float | None:
        query = select(func.max(Deletion.made_at)).filter_by(dataset=dataset, item_id=None)
        with self.database.session() as session:
            return session.scalar(query.where(Deletion.made_at <= before))

    def export(self, dataset: str, scale: Scale | None) -> pa.Table:
        """All stored events, archived ones too: see `Archives.export`."""
        return self.archives.export(dataset, scale)


def _forget(session: Session, dataset: str, user_id: str) -> None:
    """All rows of one id but its events."""
    own = {"dataset": dataset, "user_id": user_id}
    for table in Deletion, StoredImpressions, StoredCredit, Alias:
        session.execute(delete(table).filter_by(**own))
    session.execute(delete(StoredList).filter_by(shard=shard_of(user_id), **own))
    experiments = select(StoredExperiment.id).filter_by(dataset=dataset)
    exposures = delete(Exposure).filter_by(user_id=user_id, shard=shard_of(user_id))
    session.execute(exposures.where(Exposure.experiment_id.in_(experiments)))
    session.execute(delete(Entrant).filter_by(user_id=user_id).where(Entrant.experiment_id.in_(experiments)))


def _is_event_of(session: Session, dataset: str, user_id: str) -> ColumnElement[bool]:
    user_id = session.scalar(select(Alias.user_id).filter_by(dataset=dataset, alias=user_id)) or user_id
    spellings = posted_kinds(session, dataset, StoredEvent.user_id == user_id)
    shown = shown_among(spellings, kinds_of(current_manifest(session, dataset)))
    return (StoredEvent.dataset == dataset) & (StoredEvent.user_id == user_id) & is_no_impression(shown)
