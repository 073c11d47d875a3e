"""Where datasets and models are kept: each is a sealed folder under a key that is never used again."""

import os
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
    """A bucket, reached with the usual AWS_* variables. Folders pass through temporary local copies.

    It works file by file: to make or find a folder, Arrow asks about the whole bucket or about objects
    that do not exist, which credentials that are scoped to a prefix may not do.
    """

    def __init__(self, url: str) -> None:
        from pyarrow import fs

        # Unless told otherwise, the AWS client asks EC2's metadata service for a region and credentials.
        os.environ["AWS_EC2_METADATA_DISABLED"] = os.getenv("AWS_EC2_METADATA_DISABLED") or "true"
        self._fs, self._local = fs, fs.LocalFileSystem()
        self._bucket, self._root = fs.FileSystem.from_uri(url)

    def save(self, key: str, write: Callable[[Path], None]) -> None:
        with tempfile.TemporaryDirectory(prefix="recsys-") as folder:
            write(Path(folder))
            for path in filter(Path.is_file, Path(folder).rglob("*")):
                name = f"{self._root}/{key}/{path.relative_to(folder).as_posix()}"
                self._fs.copy_files(str(path), name, self._local, self._bucket)

    def load(self, key: str, read: Callable[[Path], Loaded]) -> Loaded:
        folder = tempfile.TemporaryDirectory(prefix="recsys-")
        for name in self._files(key):
            path = Path(folder.name, name.removeprefix(f"{self._root}/{key}/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            self._fs.copy_files(name, str(path), self._bucket, self._local)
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
            for name in self._files(key):
                self._bucket.delete_file(name)
        with suppress(OSError):  # all that is left are empty markers of folders
            self._bucket.delete_dir(f"{self._root}/{key}")

    def _files(self, key: str) -> list[str]:
        listed = self._bucket.get_file_info(self._fs.FileSelector(f"{self._root}/{key}", recursive=True))
        return [found.path for found in listed if found.is_file and ".." not in found.path.split("/")]


Store = FolderStore | S3Store


def open_store(location: str | Path) -> Store:
    if str(location).startswith("s3://"):
        return S3Store(str(location))
    if "://" in str(location):
        raise UserError("RECSYS_STORE must be a folder or s3://BUCKET/PREFIX")
    return FolderStore(Path(location))
