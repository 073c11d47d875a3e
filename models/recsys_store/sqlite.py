"""Connections to a SQLite file on a local disk.

Before 3.51.3, a commit that overlaps another connection's checkpoint can be lost (the WAL-reset bug, in
sqlite.org/wal.html). SQLite's own lock does not prevent that: the automatic checkpoint at the end of a commit
runs without it, and so does an explicit one that fails to get it. So writes and checkpoints take turns under
a second lock, which is held until the commit has returned. It is the write lock of an empty database beside
the real one: that works on every system, and costs far less than a `FileLock`.
"""

import re
import sqlite3
from pathlib import Path
from typing import Any, Self

import psutil
from sqlalchemy import URL, Engine, create_engine

from recsys_meta.errors import UserError
from recsys_store.patience import Patience

# FULL: a commit survives a power cut. secure_delete: erased ratings are overwritten.
PRAGMAS = "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"
# The statements that begin a write, or a checkpoint.
WRITING = re.compile(r"\s*(BEGIN|INSERT|UPDATE|DELETE|REPLACE|PRAGMA wal_checkpoint)", re.IGNORECASE)
# File systems that several machines share. SQLite's locks and shared memory do not reach across them.
SHARED = re.compile(
    r"(fuse\.)?(afpfs|afs|beegfs|blobfuse2?|ceph(-fuse)?|cifs|davfs|gcsfuse|gfs2|glusterfs|gpfs|juicefs|lustre"
    r"|mountpoint-s3|nfs4?|ocfs2|panfs|rclone|s3fs|smb3|smbfs|sshfs|webdav|wekafs)"
)


class Cursor(sqlite3.Cursor):
    connection: "Connection"

    def execute(self, sql: str, values: Any = (), /) -> Self:
        if WRITING.match(sql):
            self.connection.take_turn()
        return super().execute(sql, values)

    def executemany(self, sql: str, rows: Any, /) -> Self:
        self.connection.take_turn()
        return super().executemany(sql, rows)


class Connection(sqlite3.Connection):
    """Holds the second lock from a transaction's first write to its end."""

    def __init__(self, path: Path, patience: Patience) -> None:
        super().__init__(path, patience.lock, check_same_thread=False)
        self._turn = sqlite3.connect(f"{path}.lock", patience.lock, check_same_thread=False)
        self._patience = patience
        try:
            self._turn.execute("PRAGMA journal_mode=MEMORY")  # or each turn would make a file
            if self.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                self.take_turn()  # SQLite does not wait for others while it first turns to WAL
            for pragma in PRAGMAS:
                self.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            self.close()
            raise
        self._turn.rollback()

    def cursor(self, factory: Any = Cursor) -> Any:
        return super().cursor(factory)

    def take_turn(self) -> None:
        if not self._turn.in_transaction:
            self._turn.execute(f"PRAGMA busy_timeout={round(1_000 * self._patience.lock)}")
            self._turn.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        super().commit()  # if it fails, a rollback follows
        self._turn.rollback()

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._turn.rollback()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._turn.close()


def sqlite_engine(url: URL, patience: Patience, **options: Any) -> Engine:
    path = Path(str(url.database)).resolve()
    if _is_shared(path):
        raise UserError(
            f"{path} is on a network share, where SQLite can lose data: set RECSYS_DATABASE_URL to "
            "postgresql://USER:PASSWORD@HOST/NAME or, for one machine, keep the home on a local disk"
        )
    # With no limit on connections, readers never queue behind writers that wait for the lock.
    return create_engine(url, creator=lambda: Connection(path, patience), max_overflow=-1, **options)


def _is_shared(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    if not mounts:
        return path.drive.startswith("\\\\")  # a share on Windows
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))  # a later one hides an earlier
    return bool(SHARED.fullmatch(mount.fstype))
