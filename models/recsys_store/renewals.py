"""The runs that renew datasets and their models: a queue, a lease for each run, and the record of them.

A lease is a row whose holder gives signs of life, so it outlasts no kill and needs no database session of its
own. One that falls silent goes to the next who asks, and its former holder can then publish nothing.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, delete, exists, func, select, update
from sqlalchemy.orm import Session

from recsys_meta.errors import ConflictError, NotFoundError
from recsys_store.database import Database, DatabaseError
from recsys_store.tables import StoredEvent, StoredRenewal, StoredTrainer, now
from recsys_store.users import Users
from recsys_store.workers import BEAT, SecondsAgo

SILENCE = timedelta(seconds=15)  # after which a lease has lapsed, and a trainer counts as gone
MOST_ATTEMPTS = 3  # at a run whose trainers keep dying
RUNS_KEPT = 50  # of each dataset
IS_OPEN = StoredRenewal.ended_at.is_(None)

Trigger = Literal["schedule", "request", "nightly"]
Ending = Literal["live", "unchanged", "too little data", "held back", "failed"]


class Outcome(BaseModel):
    status: Ending
    events: int | None = None  # in tonight's data
    reasons: list[str] = []  # against it
    item_changes: list[str] = []  # that went live
    versions: dict[str, int] = {}  # the new ones, by model
    archived_events: int = 0
    deleted_versions: dict[str, list[int]] = {}


STOPPED = Outcome(status="failed", reasons=["its process was stopped"])


class Run(BaseModel):
    id: int
    dataset: str
    status: Literal["waiting", "running"] | Ending
    trigger: Trigger
    force: bool
    requested_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    events: int | None = Field(None, description="In the data that it built.")
    reasons: list[str] = Field([], description="Why it trained nothing, was held back or failed.")
    versions: dict[str, int] = Field({}, description="The new ones, by model.")
    stored_events: int = Field(exclude=True)
    last_event: int = Field(exclude=True)


@dataclass(frozen=True)
class Lease:
    """The right to carry out one run."""

    database: Database
    run_id: int
    attempt: int

    def confirm(self) -> None:
        """Give a sign of life. It raises a `ConflictError` if the lease is no longer this one's."""
        if not self._write(seen_at=SecondsAgo(0)):
            raise ConflictError("another run has taken this one's place, or its dataset was deleted")

    def end(self, outcome: Outcome) -> None:
        """Only the first outcome counts."""
        self._write(outcome=outcome.model_dump(), ended_at=now())

    @contextmanager
    def kept(self) -> Iterator[None]:
        """With signs of life from a thread, while the block runs."""
        done = threading.Event()

        def keep() -> None:
            while not done.wait(BEAT.total_seconds()):
                with suppress(DatabaseError, ConflictError):  # the run finds out before it publishes
                    self.confirm()

        threading.Thread(target=keep, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _write(self, **values: Any) -> bool:
        own = update(StoredRenewal).filter_by(id=self.run_id, attempt=self.attempt).where(IS_OPEN)
        with self.database.session() as session:
            return session.connection().execute(own.values(values)).rowcount > 0


@dataclass(frozen=True)
class Renewals:
    database: Database
    users: Users

    def request(self, dataset: str, force: bool = False) -> Run:
        """Queue a run, or join one that waits. One under way may have read the data already."""
        with self.database.locked() as session:
            waiting = [run for run in _open(session, dataset) if run.status == "waiting"]
            row = (
                session.get_one(StoredRenewal, waiting[0].id)
                if waiting
                else _add(session, dataset, "request")
            )
            row.force |= force
        return self.get(row.id)

    def schedule(self, dataset: str, after: Run | None) -> None:
        """Queue the run that is due `after` the dataset's latest, unless another trainer has."""
        latest = select(func.max(StoredRenewal.id)).filter_by(dataset=dataset)
        with self.database.locked() as session:
            if session.scalar(latest) == (after and after.id):
                _add(session, dataset, "schedule")

    def take_next(self) -> Lease | None:
        """Of the run that has waited longest, unless any is under way."""
        with self.database.session() as session:  # most looks find nothing, and need no lock
            if not (run := _next(session)):
                return None
        stored_events = self.users.count(run.dataset)
        with self.database.locked() as session:
            is_still_next = (found := _next(session)) and found.id == run.id
            return self._start(session, run.id, stored_events) if is_still_next else None

    def take_now(self, dataset: str, force: bool) -> Lease | None:
        """For `nightly`. None while a run of this dataset seems to be under way."""
        stored_events = self.users.count(dataset)
        with self.database.locked() as session:
            if any(run.status == "running" for run in _open(session, dataset)):
                return None
            row = _add(session, dataset, "nightly")
            row.force = force
            return self._start(session, row.id, stored_events)

    def _start(self, session: Session, run_id: int, stored_events: int) -> Lease:
        row = session.get_one(StoredRenewal, run_id)
        for other in _open(session, row.dataset):  # silent holders lose their leases
            lapsed = session.get_one(StoredRenewal, other.id)
            if other.status == "failed":
                lapsed.outcome, lapsed.ended_at = STOPPED.model_dump(), other.ended_at
            elif lapsed.started_at and lapsed is not row:
                lapsed.attempt, lapsed.started_at = lapsed.attempt + 1, None
        row.attempt += 1
        row.started_at, row.seen_at = now(), SecondsAgo(0)
        row.stored_events = stored_events
        row.last_event = session.scalar(select(func.max(StoredEvent.id))) or 0
        return Lease(self.database, run_id, row.attempt)

    def last_sign_of_life(self, dataset: str) -> datetime | None:
        query = select(func.max(StoredRenewal.seen_at)).filter_by(dataset=dataset).where(IS_OPEN)
        with self.database.session() as session:
            return session.scalar(query)

    def get(self, run_id: int) -> Run:
        with self.database.session() as session:
            if not (found := _runs(session, StoredRenewal.id == run_id)):
                raise NotFoundError("this run is gone, as when its dataset is deleted", "dataset")
        return found[0]

    def of_dataset(self, dataset: str) -> list[Run]:
        """The newest first."""
        with self.database.session() as session:
            return _runs(session, StoredRenewal.dataset == dataset)[::-1]

    def announce_trainer(self, trainer: str) -> None:
        is_gone = StoredTrainer.seen_at < SecondsAgo(SILENCE.total_seconds())
        with self.database.session() as session:
            session.execute(delete(StoredTrainer).where((StoredTrainer.id == trainer) | is_gone))
            session.add(StoredTrainer(id=trainer, seen_at=SecondsAgo(0)))

    def can_train(self) -> bool:
        """Whether any process, on any machine, takes up runs."""
        with self.database.session() as session:
            is_alive = StoredTrainer.seen_at > SecondsAgo(SILENCE.total_seconds())
            return bool(session.scalar(select(exists().where(is_alive))))


def _add(session: Session, dataset: str, trigger: Trigger) -> StoredRenewal:
    own = StoredRenewal.dataset == dataset
    newest = select(StoredRenewal.id).where(own).order_by(StoredRenewal.id.desc()).limit(RUNS_KEPT - 1)
    session.execute(delete(StoredRenewal).where(own, ~IS_OPEN, StoredRenewal.id.not_in(newest)))
    session.add(row := StoredRenewal(dataset=dataset, trigger=trigger))
    session.flush()
    return row


def _next(session: Session) -> Run | None:
    runs = _runs(session, IS_OPEN)
    if any(run.status == "running" for run in runs):
        return None
    return next((run for run in runs if run.status == "waiting"), None)


def _open(session: Session, dataset: str) -> list[Run]:
    return _runs(session, IS_OPEN, StoredRenewal.dataset == dataset)


def _runs(session: Session, *chosen: ColumnElement[bool]) -> list[Run]:
    """The oldest first."""
    is_silent = StoredRenewal.seen_at < SecondsAgo(SILENCE.total_seconds())
    query = select(StoredRenewal, is_silent).where(*chosen).order_by(StoredRenewal.id)
    return [_as_run(row, bool(silent)) for row, silent in session.execute(query)]


def _as_run(row: StoredRenewal, is_silent: bool) -> Run:
    """A run whose trainer has fallen silent waits for another. `nightly` has nobody to go on for it."""
    stored = {name: getattr(row, name) for name in Run.model_fields if hasattr(row, name)}
    if row.outcome:
        return Run.model_validate(stored | row.outcome)
    if row.started_at and not is_silent:
        return Run.model_validate(stored | {"status": "running"})
    if row.started_at and (row.trigger == "nightly" or row.attempt >= MOST_ATTEMPTS):
        return Run.model_validate(stored | STOPPED.model_dump() | {"ended_at": row.seen_at})
    return Run.model_validate(stored | {"status": "waiting", "started_at": None})
