"""Keeps the store in step with the database, wherever a process is killed.

A folder is noted as loose before it is written, and again in the transaction that deletes its record. Only
such folders are ever removed, so a store that is opened with the wrong database loses nothing.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from recsys_meta.errors import UserError
from recsys_store.database import Database
from recsys_store.store import Store, check_name
from recsys_store.tables import LooseFolder, now

ABANDONED_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class Folders:
    database: Database
    store: Store

    @contextmanager
    def adding(self, kind: str, name: str, write: Callable[[Path], None]) -> Iterator[str]:
        """Write a folder and yield its key. The transaction that records it must `keep` it."""
        key = f"{kind}s/{check_name(name, kind)}-{uuid.uuid4().hex[:12]}"
        with self.database.session() as session:
            session.add(LooseFolder(key=key, discarded=False))
        try:
            self.store.save(key, write)
            yield key
        finally:
            with suppress(OSError):  # a later sweep does it
                with self.database.session() as session:
                    session.execute(update(LooseFolder).filter_by(key=key).values(discarded=True))
                self.sweep()

    def keep(self, session: Session, key: str) -> None:
        if not session.query(LooseFolder).filter_by(key=key, discarded=False).delete():
            self.store.delete(key)
            raise UserError(f"{key} was deleted while it was being written: run the command again")

    def sweep(self) -> None:
        """Remove the folders that were discarded, or whose writer has long been gone."""
        abandoned = update(LooseFolder).where(LooseFolder.created_at < now() - ABANDONED_AFTER)
        with self.database.locked() as session:
            session.execute(abandoned.values(discarded=True))
            keys = list(session.scalars(select(LooseFolder.key).filter_by(discarded=True)))
        for key in keys:
            self.store.delete(key)
            with self.database.session() as session:
                session.execute(delete(LooseFolder).filter_by(key=key))


def discard(session: Session, keys: Iterable[str]) -> None:
    """Leave the folders of deleted records to the next `sweep`."""
    session.add_all([LooseFolder(key=key, discarded=True) for key in keys])


def discard_unrecorded(session: Session, kind: str, name: str) -> None:
    """Likewise what is being written under this name, or was when its writer was killed."""
    for folder in session.scalars(select(LooseFolder)):
        if folder.key.rpartition("-")[0] == f"{kind}s/{name}":
            folder.discarded = True
