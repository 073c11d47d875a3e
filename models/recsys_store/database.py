"""Connections to SQLite or PostgreSQL, with the schema brought up to date."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from json import JSONDecodeError
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from pydantic_core import to_json
from sqlalchemy import URL, ColumnElement, Engine, delete, exc, make_url, select, text, tuple_
from sqlalchemy.orm import Session
from sqlalchemy.pool import PoolProxiedConnection

from recsys_meta.errors import UserError
from recsys_store.patience import IN_COMMAND, IN_MIGRATION, Patience
from recsys_store.sqlite import sqlite_engine
from recsys_store.tables import Base, Revision, State

LOCK_ID, TALLY_LOCK_ID = 0x72656373, 0x72656374  # of PostgreSQL's advisory locks
LOCK_TIMEOUT = "55P03"  # PostgreSQL's code for that error
# PostgreSQL itself ends the transaction of a silent client, unless that stopped in the middle of a batch.
END_STOPPED_WRITER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND classid = 0 AND objid IN ({LOCK_ID}, {TALLY_LOCK_ID}) AND granted
        AND datname = current_database() AND wait_event_type = 'Client'
        AND state_change < now() - make_interval(secs => %s)"""
VARIABLES = 900  # in one statement; SQLite before 3.32 takes 999
DELETED_AT_ONCE = 2_000  # rows
REVISIONS_KEPT = 100_000
FAILURES = exc.DBAPIError, exc.TimeoutError, JSONDecodeError  # beside the driver's own

Execute = Callable[[str, Sequence[Any]], Any]


class DatabaseError(OSError):
    """The database is down, full, damaged or held up by another process."""


class Database:
    def __init__(self, url: str | URL) -> None:
        self.patience = Patience()
        self.engine = _engine(url, self.patience)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        # Without the password, which may also stand in the query.
        self.name = self.engine.url.database if self.is_sqlite else self.engine.url.set(query={})
        self.lock = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({LOCK_ID})"
        # For impressions, records of lists, and what they earn. A writer that needs both takes `lock` first.
        # SQLite has only one lock, which any write takes.
        self.tally_lock = (
            "DELETE FROM state WHERE false"
            if self.is_sqlite
            else f"SELECT pg_advisory_xact_lock({TALLY_LOCK_ID})"
        )
        self._errors = self.engine.dialect.loaded_dbapi.Error, *FAILURES
        self._next_writer = threading.Lock()
        self._migrate()

    @contextmanager
    def session(self) -> Iterator[Session]:
        """One transaction. Its rows stay readable afterwards."""
        try:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                yield session
        except self._errors as error:
            raise self._failure(error) from None

    @contextmanager
    def raw(self) -> Iterator[tuple[Any, Execute]]:
        """The driver's own connection, with ? for values. What is not committed is rolled back."""
        try:
            with closing(self.engine.raw_connection()) as connection:
                yield connection, self._executor(connection)
        except self._errors as error:
            raise self._failure(error) from None

    def executor(self, session: Session) -> Execute:
        """Runs plain SQL, as `raw` does, in a session's transaction."""
        return self._executor(session.connection().connection)

    def _executor(self, connection: PoolProxiedConnection) -> Execute:
        if self.is_sqlite:
            return connection.cursor().execute
        from recsys_store.postgresql import executor

        return executor(connection.driver_connection)

    @contextmanager
    def locked(self) -> Iterator[Session]:
        """A transaction that no other locked one overlaps, in any process."""
        # Threads queue here, and not each on a connection, so that the pool has some left for readers.
        if not self._next_writer.acquire(timeout=self.patience.lock):
            raise self._failure(TimeoutError("other writers hold it up"))
        try:
            with self.session() as session:
                session.execute(text(self.lock))
                yield session
        finally:
            self._next_writer.release()

    @contextmanager
    def revising(self) -> Iterator[tuple[Session, State]]:
        """A locked transaction that changes what servers should serve."""
        with self.locked() as session:
            state = session.get_one(State, 1)
            state.revision += 1
            session.add(Revision(id=state.revision, made_at=time.time()))
            session.execute(delete(Revision).where(Revision.id <= state.revision - REVISIONS_KEPT))
            yield session, state

    def delete_gradually(
        self,
        table: type[Base],
        *chosen: ColumnElement[bool],
        is_stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        """Delete any number of rows, and leave other writers at least half of the time."""
        key = table.__mapper__.primary_key
        some = tuple_(*key).in_(select(*key).where(*chosen).limit(DELETED_AT_ONCE))
        while not is_stopping():
            started = time.monotonic()
            with self.session() as session:
                if session.connection().execute(delete(table).where(some)).rowcount < DELETED_AT_ONCE:
                    return
            time.sleep(time.monotonic() - started)

    def _failure(self, error: Exception) -> DatabaseError:
        """What to raise. If a stopped process is the cause, the next try goes on without it."""
        original = getattr(error, "orig", error)
        if getattr(original, "sqlstate", None) == LOCK_TIMEOUT:
            with suppress(*self._errors), self.engine.begin() as connection:
                connection.exec_driver_sql(END_STOPPED_WRITER, (self.patience.silence,))
        return DatabaseError(f"the database {self.name} cannot be used: {_cause(original)}")

    def _migrate(self) -> None:
        """A database that is up to date is only read, so a writer that holds it delays no start."""
        config = Config()
        config.set_main_option("script_location", str(files("recsys_migrations")).replace("%", "%%"))
        with self.session() as session:
            current = MigrationContext.configure(session.connection()).get_current_revision()
        if current == ScriptDirectory.from_config(config).get_current_head():
            return
        self.patience.lock = IN_MIGRATION
        with self.locked() as session:
            config.attributes["connection"] = session.connection()
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                message = f"the database {self.name} is from a newer release ({error})"
                raise UserError(f"{message}: upgrade recsys-meta") from None
        self.patience.lock = IN_COMMAND


def chunks(rows: Sequence[Sequence[Any]], place: str = "?") -> Iterator[tuple[str, list[Any]]]:
    """The placeholders and values of as many rows as a statement takes."""
    size = VARIABLES // place.count("?")
    for start in range(0, len(rows), size):
        chunk = rows[start : start + size]
        yield ", ".join([place] * len(chunk)), [value for row in chunk for value in row]


def insert_rows(
    execute: Execute, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], on_conflict: str = ""
) -> None:
    for places, values in chunks(rows, f"({', '.join('?' * len(columns))})"):
        execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES {places} {on_conflict}", values)


def _cause(original: Exception) -> str:
    code = getattr(original, "sqlite_errorname", None)
    if code == "SQLITE_BUSY":
        return "another writer holds it up"
    if code in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
        return "its disk is full"
    if code in ("SQLITE_READONLY", "SQLITE_READONLY_DIRECTORY", "SQLITE_CANTOPEN"):
        return "its folder is missing or read-only, or its disk is full"
    if isinstance(original, JSONDecodeError) or code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        return "it is damaged, so restore it from a backup"
    return str(original).partition("\n")[0]


def _engine(url: str | URL, patience: Patience) -> Engine:
    try:
        url = make_url(url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    options: dict[str, Any] = {
        "hide_parameters": True,  # no ratings in logs
        "json_serializer": lambda value: to_json(value, inf_nan_mode="null").decode(),
    }
    if url.get_backend_name() == "sqlite" and url.database:
        return sqlite_engine(url, patience, **options)
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise UserError("RECSYS_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")
    try:
        from recsys_store.postgresql import postgresql_engine
    except ModuleNotFoundError:
        raise UserError("PostgreSQL needs its driver: pip install '.[postgres]' in the source") from None
    return postgresql_engine(url, patience, **options)
