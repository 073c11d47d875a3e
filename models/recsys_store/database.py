"""Connections to SQLite or PostgreSQL, with the schema brought up to date."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from json import JSONDecodeError
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from filelock import FileLock
from pydantic_core import to_json
from sqlalchemy import URL, ColumnElement, Engine, create_engine, delete, exc, inspect, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import InstrumentedAttribute, Session

from recsys_meta.errors import UserError
from recsys_store.sqlite import sqlite_engine
from recsys_store.tables import Base, State

LOCK_ID = 0x72656373  # of PostgreSQL's advisory lock
CONNECTIONS = 5  # to PostgreSQL, from one process: 16 workers then fit within its default of 100
VARIABLES = 900  # in one statement; SQLite before 3.32 takes 999
DELETED_AT_ONCE = 2_000  # rows

Execute = Callable[[str, Sequence[Any]], Any]


class DatabaseError(OSError):
    """The database is down, full or damaged."""


class Database:
    def __init__(self, url: str | URL) -> None:
        self.engine = _engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        # Without the password, which may also stand in the query.
        self.name = self.engine.url.database if self.is_sqlite else self.engine.url.set(query={})
        self.lock = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({LOCK_ID})"
        self._migrate()

    @contextmanager
    def session(self) -> Iterator[Session]:
        """One transaction. Its rows stay readable afterwards."""
        try:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                yield session
        except (exc.DBAPIError, exc.TimeoutError, JSONDecodeError) as error:
            raise self.failure(error) from None

    @contextmanager
    def raw(self) -> Iterator[tuple[Any, Execute]]:
        """The driver's own connection, with ? for values. What is not committed is rolled back."""
        place = "?" if self.is_sqlite else "%s"
        try:
            with closing(self.engine.raw_connection()) as connection:
                cursor = connection.cursor()
                yield connection, lambda sql, values: cursor.execute(sql.replace("?", place), values)
        except (self.engine.dialect.loaded_dbapi.Error, exc.TimeoutError) as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> DatabaseError:
        return DatabaseError(f"the database {self.name} cannot be used: {_cause(error)}")

    @contextmanager
    def locked(self) -> Iterator[Session]:
        """A transaction that no other locked one overlaps, in any process."""
        with self.session() as session:
            session.execute(text(self.lock))
            yield session

    @contextmanager
    def revising(self) -> Iterator[tuple[Session, State]]:
        """A locked transaction that changes what servers should serve."""
        with self.locked() as session:
            state = session.get_one(State, 1)
            state.revision += 1
            yield session, state

    def upsert(self, table: type[Base], rows: Sequence[dict[str, Any]]) -> None:
        """Insert the rows, each in place of any with the same primary key."""
        insert = (sqlite if self.is_sqlite else postgresql).insert(table)
        keys = inspect(table).primary_key
        with self.session() as session:
            session.execute(insert.on_conflict_do_update(index_elements=keys, set_=insert.excluded), rows)

    def delete_gradually(self, key: InstrumentedAttribute[int], *chosen: ColumnElement[bool]) -> None:
        """Delete any number of rows, and leave other writers at least half of the time."""
        some = key.in_(select(key).where(*chosen).limit(DELETED_AT_ONCE))
        while True:
            started = time.monotonic()
            with self.session() as session:
                if session.connection().execute(delete(key.class_).where(some)).rowcount < DELETED_AT_ONCE:
                    return
            time.sleep(time.monotonic() - started)

    def _migrate(self) -> None:
        """It writes nothing to a database that is up to date, so one that is read-only or full opens too."""
        config = Config()
        config.set_main_option("script_location", str(files("recsys_migrations")).replace("%", "%%"))
        with ExitStack() as stack:
            if self.is_sqlite:  # it does not wait for others while it first turns to WAL, so they take turns
                with suppress(OSError):
                    stack.enter_context(FileLock(f"{self.engine.url.database}.lock"))
            with self.session() as session:
                current = MigrationContext.configure(session.connection()).get_current_revision()
            if current == ScriptDirectory.from_config(config).get_current_head():
                return
            config.attributes["connection"] = stack.enter_context(self.locked()).connection()
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                message = f"the database {self.name} is from a newer release ({error})"
                raise UserError(f"{message}: upgrade recsys-meta") from None


def chunks(rows: Sequence[Sequence[Any]], place: str = "?") -> Iterator[tuple[str, list[Any]]]:
    """The placeholders and values of as many rows as a statement takes."""
    size = VARIABLES // place.count("?")
    for start in range(0, len(rows), size):
        chunk = rows[start : start + size]
        yield ", ".join([place] * len(chunk)), [value for row in chunk for value in row]


def _cause(error: Exception) -> str:
    original = getattr(error, "orig", error)
    code = getattr(original, "sqlite_errorname", None)
    if code in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
        return "its disk is full"
    if code == "SQLITE_READONLY":
        return "it is read-only, or its disk is full"
    if isinstance(original, JSONDecodeError) or code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        return "it is damaged, so restore it from a backup"
    return str(original).partition("\n")[0]


def _engine(url: str | URL) -> Engine:
    try:
        url = make_url(url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    options: dict[str, Any] = {
        "hide_parameters": True,  # no ratings in logs
        "json_serializer": lambda value: to_json(value, inf_nan_mode="null").decode(),
    }
    if url.get_backend_name() == "sqlite" and url.database:
        return sqlite_engine(url, **options)
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise UserError("RECSYS_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")
    timeouts = {"connect_timeout": "3", "tcp_user_timeout": "10000"}
    url = url.set(drivername="postgresql+psycopg", query=timeouts | dict(url.query))
    options |= {"pool_size": CONNECTIONS, "max_overflow": 0, "pool_timeout": 10, "pool_pre_ping": True}
    try:
        # Behind PgBouncer, the next transaction may run in a session that lacks a prepared statement.
        return create_engine(url, connect_args={"prepare_threshold": None}, **options)
    except ModuleNotFoundError:
        raise UserError("PostgreSQL needs its driver: pip install '.[postgres]' in the source") from None
