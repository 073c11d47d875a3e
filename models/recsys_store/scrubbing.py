"""Removes erased users' events from SQLite's write-ahead log, which outlives their deletion."""

import time

from sqlalchemy import func, select, update

from recsys_store.database import Database
from recsys_store.tables import Deletion

CHECKPOINT_PATIENCE = 50  # milliseconds for which emptying the log may wait for readers, and hold up writers


def scrub(database: Database, tries: int = 1) -> bool:
    """Empty the log if it holds erased events. False if an open read of the database prevented that."""
    with database.session() as session:
        latest = session.scalar(select(func.max(Deletion.id)).filter_by(in_log=True))
    if latest is None:
        return True
    if database.is_sqlite and not any(_empty_log(database, attempt) for attempt in range(tries)):
        return False
    with database.session() as session:
        session.execute(
            update(Deletion).filter_by(in_log=True).where(Deletion.id <= latest).values(in_log=False)
        )
    return True


def _empty_log(database: Database, attempt: int) -> bool:
    time.sleep(0.05 if attempt else 0)  # a turn for the writers
    with database.session() as session:
        run = session.connection().exec_driver_sql
        usual = run("PRAGMA busy_timeout").scalar()
        run(f"PRAGMA busy_timeout = {CHECKPOINT_PATIENCE}")
        try:
            return not run("PRAGMA wal_checkpoint(TRUNCATE)").scalar()  # its first column is "busy"
        finally:
            run(f"PRAGMA busy_timeout = {usual}")
