"""The server processes that are alive, on any machine, and how far each has followed the changes."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Select, delete, func, select

from models.database import Database
from models.tables import State, Worker, now

BEAT = timedelta(seconds=2)
SILENCE = timedelta(seconds=15)  # after which a worker counts as dead


def alive() -> Select[str]:
    return select(Worker.id).where(Worker.seen_at > now() - SILENCE)


@dataclass(frozen=True)
class Workers:
    database: Database

    def revision(self) -> int:
        """The latest, which all should reach."""
        with self.database.session() as session:
            return session.get_one(State, 1).revision

    def beat(self, worker: str, revision: int) -> None:
        self.database.upsert(Worker, [{"id": worker, "revision": revision, "seen_at": now()}])

    def behind(self, revision: int) -> int:
        """How many do not serve this revision yet."""
        lagging = alive().where(Worker.revision < revision).with_only_columns(func.count())
        with self.database.session() as session:
            return session.scalars(lagging).one()

    def leave(self, worker: str) -> None:
        with self.database.session() as session:
            session.execute(delete(Worker).where((Worker.id == worker) | Worker.id.not_in(alive())))
