"""Streams the rows of a query into a Parquet file, which is then read like any other."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from recsys_meta.errors import UserError
from recsys_meta.ingest.items.field_values import as_cells

ROWS = 50_000  # at a time
FROM_ENVIRONMENT = "env:"
SECRET = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)


def is_database(source: str) -> bool:
    return "://" in source or source.startswith(FROM_ENVIRONMENT)


def without_secrets(source: str) -> str:
    """What may be shown and recorded."""
    if source.startswith(FROM_ENVIRONMENT):
        return source
    url = _url(source)
    query = {name: value for name, value in url.query.items() if not SECRET.search(name)}
    database = str(Path(url.database).absolute()) if _is_file(url) and url.database else url.database
    public = sqlalchemy.URL.create(url.drivername, url.username, None, url.host, url.port, database, query)
    return public.render_as_string()


def export(
    source: str, queries: dict[str, str], folder: Path, only_first_rows: bool = False
) -> dict[str, str]:
    """Run each query, and return its file by its name. Nothing is committed."""
    url = _url(source)
    if _is_file(url) and not Path(url.database or "").is_file():
        raise UserError(f"the database {url.database} does not exist")  # SQLite would create it
    with _connected(url, without_secrets(source)) as connection:
        for name, query in queries.items():
            with connection.exec_driver_sql(query) as result:
                _write(result, folder / name, only_first_rows)
    return {name: str(folder / name) for name in queries}


def _url(source: str) -> sqlalchemy.URL:
    if (variable := source.removeprefix(FROM_ENVIRONMENT)) != source:
        if not variable.isidentifier() or variable not in os.environ:
            raise UserError("env: must be followed by the name of a variable that holds the database's URL")
        source = os.environ[variable]
    try:
        url = sqlalchemy.make_url(re.sub("^postgres://", "postgresql://", source))
    except (SQLAlchemyError, ValueError):
        url = None
    if url is None or (not _is_file(url) and "@" in f"{url.host}{url.database}"):
        raise UserError(
            "the database's URL cannot be read: write it as postgresql://user:password@host/name, "
            "with %40 for an @ in the password"
        )
    return url


def _is_file(url: sqlalchemy.URL) -> bool:
    return url.get_backend_name() == "sqlite" and "uri" not in url.query


@contextmanager
def _connected(url: sqlalchemy.URL, shown: str) -> Iterator[sqlalchemy.Connection]:
    """Its errors name no password, and have no cause attached that might."""
    options = {"stream_results": True, "no_parameters": True, "postgresql_readonly": True}
    try:
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            if url.get_backend_name() == "sqlite":
                connection.exec_driver_sql("PRAGMA query_only = ON")
            yield connection.execution_options(**options)
    except ImportError as error:
        raise UserError(f"{shown} needs the driver {error.name}: install it with pip") from None
    except (SQLAlchemyError, TypeError) as error:  # the second is a driver's, for an option that it lacks
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        secrets = [
            value for name, values in url.normalized_query.items() if SECRET.search(name) for value in values
        ]
        for secret in filter(None, [url.password, *secrets]):
            cause = cause.replace(secret, "***")
        raise UserError(f"cannot read from {shown}: {cause}") from None


def _write(result: sqlalchemy.CursorResult[Any], path: Path, only_first_rows: bool) -> None:
    """All as text, since SQLite's columns have no one type."""
    names = list(result.keys())
    if len(set(names)) < len(names):
        raise UserError(f"the {path.name} gives two columns of one name: rename one of {names} with AS")
    schema = pa.schema([(name, pa.string()) for name in names])
    with pq.ParquetWriter(path, schema) as writer:
        for rows in islice(result.partitions(ROWS), 1 if only_first_rows else None):
            writer.write_table(
                pa.table([as_cells(cells) for cells in zip(*rows, strict=True)], schema=schema)
            )
