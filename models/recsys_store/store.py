"""Where datasets and models are kept: each is a sealed folder under a key that is never used again."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from recsys_meta import storage
from recsys_meta.errors import UserError

Loaded = TypeVar("Loaded")

NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"


def check_name(name: str, kind: str) -> str:
    if not re.fullmatch(NAME, name):
        raise UserError(
            f"{name!r} cannot name a {kind}: use up to 100 letters, digits, '.', '_' and '-', "
            "starting with a letter or digit",
            kind,
        )
    return name


class FolderStore:
    """A folder on this machine, or one that several machines share."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def save(self, key: str, write: Callable[[Path], None]) -> None:
        write(self.root / key)

    def load(self, key: str, read: Callable[[Path], Loaded]) -> Loaded:
        return read(self.root / key)

    def delete(self, key: str) -> None:
        storage.tidy(self.root / key)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.root / key)


class S3Store:
    """A bucket, reached with the usual AWS_* variables. Folders pass through temporary local copies."""

    def __init__(self, url: str) -> None:
        from pyarrow import fs

        self._copy, self._local = fs.copy_files, fs.LocalFileSystem()
        self._bucket, self._root = fs.FileSystem.from_uri(url)

    def save(self, key: str, write: Callable[[Path], None]) -> None:
        with tempfile.TemporaryDirectory(prefix="recsys-") as folder:
            write(Path(folder))
            self._copy(
                folder,
                f"{self._root}/{key}",
                source_filesystem=self._local,
                destination_filesystem=self._bucket,
            )

    def load(self, key: str, read: Callable[[Path], Loaded]) -> Loaded:
        folder = tempfile.TemporaryDirectory(prefix="recsys-")
        self._copy(
            f"{self._root}/{key}",
            folder.name,
            source_filesystem=self._bucket,
            destination_filesystem=self._local,
        )
        try:
            loaded = read(Path(folder.name))
        except UserError as error:
            folder.cleanup()
            copy, original = str(Path(folder.name).resolve()), f"s3://{self._root}/{key}"
            raise UserError(str(error).replace(copy, original)) from None
        weakref.finalize(loaded, folder.cleanup)  # a model reads some of its files on demand
        return loaded

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._bucket.delete_dir(f"{self._root}/{key}")


Store = FolderStore | S3Store


def open_store(location: str | Path) -> Store:
    if str(location).startswith("s3://"):
        return S3Store(str(location))
    if "://" in str(location):
        raise UserError("RECSYS_STORE must be a folder or s3://BUCKET/PREFIX")
    return FolderStore(Path(location))
