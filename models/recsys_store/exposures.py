"""The lists that users were shown in experiments, and what those users did afterwards."""

import math
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from threading import Lock

import numpy as np
from sqlalchemy import ColumnElement, and_, case, func, literal, select
from sqlalchemy.orm import Session

from recsys_meta.metrics.experiments import Counts
from recsys_meta.schema import kind_name
from recsys_store.database import Database, DatabaseError, chunks
from recsys_store.tables import IS_LIKED, Exposure, StoredEvent, StoredExperiment

SEPARATOR = "\x1f"  # between the ids of a list
MOST_WAITING = 200_000  # lists; beyond that, with the database down, the oldest are dropped
AT_ONCE = 5_000  # in one transaction, for which other writers wait
SHARDS = 256
INSERT = "INSERT INTO exposures (experiment_id, user_id, arm, shown_at, item_ids, shard) VALUES "

Row = tuple[int, str, int, float, str]  # the columns of `INSERT`, but the shard


def shard_of(user_id: str) -> int:
    """Erasure finds a user by this. An index of the ids themselves would write a page for each new row."""
    return zlib.crc32(user_id.encode()) % SHARDS


class Recorder:
    """A request only appends to `waiting`, so it never waits for the database. `flush` writes in bulk."""

    def __init__(self, database: Database) -> None:
        self.waiting = deque[Row](maxlen=MOST_WAITING)
        self._database, self._flushing = database, Lock()
        self._erased: set[tuple[str, str]] = set()  # datasets and users
        self._last_deletion = 0

    def flush(self) -> None:
        if not self._flushing.acquire(timeout=self._database.patience.silence):
            raise DatabaseError("the database holds up the records of experiments")
        try:
            for _ in range(math.ceil(len(self.waiting) / AT_ONCE)):
                rows = [self.waiting.popleft() for _ in range(min(len(self.waiting), AT_ONCE))]
                try:
                    self._write(rows)
                except OSError:
                    self.waiting.extendleft(reversed(rows))
                    raise
        finally:
            self._flushing.release()

    def _write(self, rows: list[Row]) -> None:
        """Under the lock that erasure takes, so that no row of an erased user can follow it."""
        with self._database.raw() as (connection, execute):
            execute(self._database.lock, ())
            query = "SELECT id, dataset, user_id, item_id FROM deletions WHERE id > ? ORDER BY id"
            for deletion, dataset, user_id, item_id in execute(query, [self._last_deletion]).fetchall():
                self._last_deletion = deletion
                if item_id is None:
                    self._erased.add((dataset, user_id))
            datasets = dict(execute("SELECT id, dataset FROM experiments WHERE final_result IS NULL", ()))
            kept = [
                (*row, shard_of(row[1]))
                for row in rows
                if row[0] in datasets and (datasets[row[0]], row[1]) not in self._erased
            ]
            for places, values in chunks(kept, "(?, ?, ?, ?, ?, ?)"):
                execute(INSERT + places, values)
            connection.commit()


class Conversions:
    """Joins one experiment's exposures with the stored events."""

    def __init__(self, session: Session, experiment: StoredExperiment) -> None:
        self._session, self._experiment = session, experiment
        self._until = (experiment.stopped_at and experiment.stopped_at.timestamp()) or math.inf
        kinds = select(StoredEvent.event).filter_by(dataset=experiment.dataset).distinct()
        since_start = StoredEvent.timestamp > experiment.started_at.timestamp() - 1
        self._kinds = (
            sorted(filter(None, session.scalars(kinds.where(since_start)))) if experiment.goal else []
        )

    def by_arm(self) -> list[Counts]:
        time = StoredEvent.timestamp + 0  # which keeps the planner on the index by user
        goal_follows = and_(
            StoredEvent.dataset == self._experiment.dataset,
            StoredEvent.user_id == Exposure.user_id,
            StoredEvent.received_at >= Exposure.shown_at,
            time > Exposure.shown_at - 1,  # clients often cut times to whole seconds
            time <= self._until,
            self._is_goal(),
        )
        listed, item = (
            literal(SEPARATOR) + ids + SEPARATOR for ids in (Exposure.item_ids, StoredEvent.item_id)
        )
        # The last of the fields of `Counts` that a user counts in.
        stage = case((StoredEvent.id.is_(None), 0), (func.replace(listed, item, "") == listed, 1), else_=2)
        users = (
            select(Exposure.arm, func.max(stage).label("stage"))
            .outerjoin(StoredEvent, goal_follows)
            .where(Exposure.experiment_id == self._experiment.id, Exposure.shown_at <= self._until)
            .group_by(Exposure.user_id, Exposure.arm)
            .subquery()
        )
        totals = np.zeros((len(self._experiment.arms), len(Counts._fields)), int)
        query = select(users.c.arm, users.c.stage, func.count()).group_by(*users.c)
        for arm, last, count in self._session.execute(query):
            totals[arm, : last + 1] += count
        return [Counts(*row) for row in totals.tolist()]

    def notes(self, counts: Sequence[Counts]) -> Iterator[str]:
        """Why nothing may be happening."""
        if not any(arm.users for arm in counts):
            yield f"No list has been asked of {self._experiment.model} with a user id yet."
        elif not any(arm.converted for arm in counts):
            yield "No goal event has followed a list yet. Post them to /v1/events, with the same user ids."
            if self._kinds:
                yield f"The kinds of event posted so far are {', '.join(self._kinds[:20])}."

    def _is_goal(self) -> ColumnElement[bool]:
        if (goal := self._experiment.goal) is None:
            return IS_LIKED
        spellings = [kind for kind in self._kinds if kind_name(kind) == kind_name(goal)]
        return StoredEvent.event.in_(spellings) & (func.coalesce(StoredEvent.amount, 0) >= 0)
