"""DuckDB, held to a memory limit past which it spills to disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

MEMORY_LIMIT = "800MB"
MOST_THREADS = 4  # each needs its share of the memory


@contextmanager
def connect(scratch: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    with (
        TemporaryDirectory(prefix="recsys-meta-", dir=scratch) as spill,
        duckdb.connect(
            config={
                "memory_limit": MEMORY_LIMIT,
                "temp_directory": spill,
                "autoinstall_known_extensions": False,
            }
        ) as database,
    ):
        [(threads,)] = database.sql("SELECT current_setting('threads')").fetchall()
        database.execute(f"""
            SET threads = {min(threads, MOST_THREADS)}; SET TimeZone = 'UTC'; SET enable_progress_bar = false
        """)
        yield database
