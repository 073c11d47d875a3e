"""Connections to PostgreSQL on which no wait is endless, also behind PgBouncer in transaction mode."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from sqlalchemy import URL, Engine, create_engine, event, exc

from recsys_store.patience import Patience

CONNECTIONS = 5  # from one process: 16 workers then fit within PostgreSQL's default of 100
POOL_PATIENCE = 5  # seconds to wait for one of those


class Connection(psycopg.Connection[Any]):
    """Gives up on a server that takes a statement and does not answer."""

    time_limit: float | None = None  # seconds

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(gen, *arguments, **{"timeout": self.time_limit, **options})
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                self.pgconn.finish()  # or the late answer would be taken for the next statement's
            raise


def executor(connection: Any) -> Callable[[str, Sequence[Any]], Any]:
    """Runs SQL with ? for values. An ordinary cursor would parse each long statement anew, in Python."""
    cursor = psycopg.RawCursor(connection)
    return lambda sql, values: cursor.execute(_numbered(sql), values)


@lru_cache(512)
def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return "".join([first, *(f"${number}{part}" for number, part in enumerate(rest, 1))]).encode()


def postgresql_engine(url: URL, patience: Patience, **options: Any) -> Engine:
    timeouts = {"connect_timeout": "3", "tcp_user_timeout": "10000"}
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query=timeouts | dict(url.query)),
        # Whatever the server's default: a writer must see what was committed while it waited for the lock.
        isolation_level="READ COMMITTED",
        pool_size=CONNECTIONS,
        max_overflow=0,
        pool_timeout=POOL_PATIENCE,
        **options,
    )

    @event.listens_for(engine, "do_connect")
    def _connect(_dialect: Any, _record: Any, arguments: Any, parameters: Any) -> Connection:
        # Behind PgBouncer, the next transaction may run in a session that lacks a prepared statement.
        connection = Connection.connect(*arguments, **parameters, prepare_threshold=None)
        connection.time_limit = patience.lock
        return connection

    @event.listens_for(engine, "checkout")
    def _begin(connection: Connection, record: Any, _proxy: Any) -> None:
        """Limits are set for each transaction, as PgBouncer keeps no session's. That also tests the link."""
        connection.time_limit = patience.lock
        try:
            connection.execute(
                f"SET LOCAL lock_timeout = '{patience.lock}s';"
                f"SET LOCAL idle_in_transaction_session_timeout = '{patience.silence}s'"
            )
        except psycopg.Error as error:
            if not record.info.get("has_answered"):
                raise
            raise exc.DisconnectionError(str(error)) from None  # the pool then tries a new connection
        record.info["has_answered"] = True
        connection.time_limit = patience.statement

    return engine
