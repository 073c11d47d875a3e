"""The server processes that are alive, on any machine, and how far each has followed the changes."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Select, delete, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from recsys_store.database import Database
from recsys_store.tables import Bookmark, Revision, State, Worker

BEAT = timedelta(seconds=2)
SILENCE = timedelta(seconds=8)  # after which a worker counts as dead
PATIENCE = 60  # seconds to wait for the workers to follow a change


class WorkersBehindError(TimeoutError):
    """A change is stored, but not served everywhere yet."""


class SecondsAgo(FunctionElement[datetime]):
    """In UTC and by the database's clock, as those of several machines may differ."""

    inherit_cache = True


@compiles(SecondsAgo, "sqlite")
def _in_sqlite(moment: SecondsAgo, compiler: Any, **options: Any) -> str:
    seconds = compiler.process(moment.clauses, **options)
    return f"strftime('%Y-%m-%d %H:%M:%f', 'now', '-' || {seconds} || ' seconds')"


@compiles(SecondsAgo, "postgresql")
def _in_postgresql(moment: SecondsAgo, compiler: Any, **options: Any) -> str:
    seconds = compiler.process(moment.clauses, **options)
    return f"timezone('UTC', statement_timestamp() - make_interval(secs => {seconds}))"


def alive() -> Select[str]:
    return select(Worker.id).where(Worker.seen_at > SecondsAgo(SILENCE.total_seconds()))


@dataclass(frozen=True)
class Workers:
    database: Database

    def revision(self) -> int:
        """The latest, which all should reach."""
        with self.database.session() as session:
            return session.get_one(State, 1).revision

    def latest(self) -> Bookmark:
        """The latest revision, as a server remembers it."""
        with self.database.session() as session:
            query = select(Revision.id, Revision.made_at).order_by(Revision.id.desc()).limit(1)
            return Bookmark(*session.execute(query).one())

    def still_holds(self, revision: Bookmark) -> bool:
        """False if a backup from before it was restored."""
        with self.database.session() as session:
            return session.scalar(select(Revision.made_at).filter_by(id=revision.id)) == revision.written_at

    def beat(self, worker: str, revision: int) -> None:
        sign_of_life = {"revision": revision, "seen_at": SecondsAgo(0)}
        insert = (sqlite if self.database.is_sqlite else postgresql).insert(Worker)
        upsert = insert.values(id=worker, **sign_of_life).on_conflict_do_update(
            index_elements=[Worker.id], set_=sign_of_life
        )
        with self.database.session() as session:
            session.execute(upsert)

    def wait(self) -> None:
        """Until every worker serves all the changes made so far."""
        revision = self.revision()
        deadline = time.monotonic() + PATIENCE
        while behind := self._behind(revision):
            if time.monotonic() > deadline:
                raise WorkersBehindError(
                    f"the change is stored, so do not repeat it, but after {PATIENCE} s these server workers "
                    f"do not serve it yet: {', '.join(behind)}. See their logs"
                )
            time.sleep(0.02)

    def leave(self, worker: str) -> None:
        with self.database.session() as session:
            session.execute(delete(Worker).where((Worker.id == worker) | Worker.id.not_in(alive())))

    def _behind(self, revision: int) -> list[str]:
        with self.database.session() as session:
            return list(session.scalars(alive().where(Worker.revision < revision)))
