"""The server processes that are alive, on any machine, and how far each has followed the changes."""

import time
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Select, delete, select

from recsys_store.database import Database
from recsys_store.tables import Bookmark, Revision, State, Worker, now

BEAT = timedelta(seconds=2)
SILENCE = timedelta(seconds=8)  # after which a worker counts as dead
PATIENCE = 60  # seconds to wait for the workers to follow a change


class WorkersBehindError(TimeoutError):
    """A change is stored, but not served everywhere yet."""


def alive() -> Select[str]:
    return select(Worker.id).where(Worker.seen_at > now() - SILENCE)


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
        self.database.upsert(Worker, [{"id": worker, "revision": revision, "seen_at": now()}])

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
