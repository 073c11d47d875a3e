"""Connections to a SQLite file: on a local disk only, and for reading also when that is full or read-only."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import URL, Engine, create_engine, event

from recsys_meta.errors import UserError

PATIENCE = 30  # seconds to wait for another writer
# FULL: a commit survives a power cut. secure_delete: erased ratings are overwritten.
PRAGMAS = "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"
UNWRITABLE = "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY"  # how the codes begin
# File systems that several machines share. SQLite's locks and shared memory do not reach across them.
SHARED = re.compile(
    r"(fuse\.)?(afpfs|afs|beegfs|blobfuse2?|ceph(-fuse)?|cifs|davfs|gcsfuse|gfs2|glusterfs|gpfs|juicefs|lustre"
    r"|mountpoint-s3|nfs4?|ocfs2|panfs|rclone|s3fs|smb3|smbfs|sshfs|webdav|wekafs)"
)


class ReadOnly(sqlite3.Connection):
    """Stands in for one transaction, so that the next finds out if the file can be written again."""


def sqlite_engine(url: URL, **options: Any) -> Engine:
    path = Path(str(url.database)).resolve()
    if _is_shared(path):
        raise UserError(
            f"{path} is on a network share, where SQLite can lose data: set RECSYS_DATABASE_URL to "
            "postgresql://USER:PASSWORD@HOST/NAME or, for one machine, keep the home on a local disk"
        )
    # With no limit on connections, readers never queue behind writers that wait for the lock.
    engine = create_engine(url, creator=lambda: _connect(path), max_overflow=-1, **options)

    @event.listens_for(engine, "checkin")
    def _discard_stand_in(connection: Any, record: Any) -> None:
        if isinstance(connection, ReadOnly):
            record.invalidate()

    return engine


def _is_shared(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    if not mounts:
        return path.drive.startswith("\\\\")  # a share on Windows
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))  # a later one hides an earlier
    return bool(SHARED.fullmatch(mount.fstype))


def _connect(path: Path) -> sqlite3.Connection:
    try:
        return _opened(path, "mode=rwc", PRAGMAS, sqlite3.Connection)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname.startswith(UNWRITABLE) and _size(path):
            # Even a reader writes an index of the log. Without a log there is only the file to read;
            # with one, SQLite can keep the index in memory.
            way = "readonly_shm=1" if _size(path.with_name(f"{path.name}-wal")) else "immutable=1"
            with suppress(sqlite3.OperationalError):
                return _opened(path, f"mode=ro&{way}", ["schema_version"], ReadOnly)
        raise


def _opened(
    path: Path, query: str, pragmas: Sequence[str], kind: type[sqlite3.Connection]
) -> sqlite3.Connection:
    address = f"{path.as_uri()}?{query}"
    connection = sqlite3.connect(address, PATIENCE, check_same_thread=False, factory=kind, uri=True)
    try:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
