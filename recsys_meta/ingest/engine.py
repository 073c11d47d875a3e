"""DuckDB, held to a memory limit past which it spills to disk."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

MEMORY_LIMIT = "800MB"
MOST_THREADS = 4  # each needs its share of the memory


@contextmanager
def connect(scratch: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    with TemporaryDirectory(prefix="recsys-meta-", dir=scratch) as spill, _open(spill) as database:
        yield database


def select(
    cells: pa.ChunkedArray | pa.Array, sql: str | Callable[[duckdb.DuckDBPyRelation], str]
) -> pa.ChunkedArray:
    """An expression of `cell`, for each of the cells. A function may make it from their relation."""
    with _shared(os.getpid()).cursor() as database:
        database.execute("SET enable_progress_bar = false")
        rows = database.from_arrow(pa.table({"cell": cells}))
        return rows.select(sql if isinstance(sql, str) else sql(rows)).to_arrow_table().column(0)


@cache
def _shared(_process: int) -> duckdb.DuckDBPyConnection:
    """Opening a database takes longer than most small queries."""
    return _open("")


def _open(spill: str) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={"memory_limit": MEMORY_LIMIT, "temp_directory": spill, "autoinstall_known_extensions": False}
    )
    # Arrow's count follows OMP_NUM_THREADS, which DuckDB's own does not.
    [(threads,)] = database.sql("SELECT current_setting('threads')").fetchall()
    database.execute(f"""
        SET threads = {min(threads, pa.cpu_count(), MOST_THREADS)}; SET GLOBAL TimeZone = 'UTC';
        SET enable_progress_bar = false
    """)
    return database
