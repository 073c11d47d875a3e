"""Finds input files, also in folders, globs and archives, and opens them whatever their compression."""

import bz2
import glob
import gzip
import io
import lzma
import math
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from recsys_meta.errors import NotFoundError, UserError

HEAD = 1 << 20  # bytes that can be looked at before reading
MOST_GROWTH, FREE_GROWTH = 250, 32 << 20  # by unpacking: this many times, and this many bytes more
MOST_NESTING = 2  # Yelp ships a tar inside a zip
DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
DAMAGE = (
    EOFError,
    OSError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    pa.ArrowException,
)
ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)
HIDDEN = re.compile(r"(^|/)[._]")  # such as __MACOSX, .DS_Store and Spark's _SUCCESS


@dataclass(frozen=True)
class File:
    path: Path
    size: int
    members: tuple[str, ...] = ()  # the way to it through archives
    sheet: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.members[-1]).name if self.members else self.path.name

    def matches(self, pattern: str) -> bool:
        """Whether the name, less any ending for compression, is all of a regular expression."""
        return bool(re.fullmatch(rf"({pattern})(\.(gz|bz2|xz|zst))?", self.name, re.IGNORECASE))

    @contextmanager
    def stored(self) -> Iterator[IO[bytes]]:
        """The file's bytes as they are stored, compressed or not."""
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
            for archive, member in zip((self.path.name, *self.members), self.members, strict=False):
                stream = stack.enter_context(_member(stream, archive, member))
            yield stream


def decompressed(stored: IO[bytes], file: File) -> io.BufferedReader:
    start = stored.read(8)
    stored.seek(0)
    opener = next((opener for magic, opener in DECOMPRESSORS.items() if start.startswith(magic)), None)
    plain: Any = _Bounded(opener(stored), stored, file) if opener else stored
    return io.BufferedReader(plain, HEAD)


def check_growth(file: File, unpacked: int, packed: float = math.inf) -> None:
    """Refuse a file of which `packed` bytes, by default all, hold more than any real table's would."""
    if unpacked > FREE_GROWTH + MOST_GROWTH * min(packed, file.path.stat().st_size):
        raise UserError(
            f"{file.name} unpacks to over {MOST_GROWTH} times its size: "
            "if it really is a table, unpack it or save it as CSV first"
        )


class _Bounded(io.RawIOBase):
    """A decompressor that stops at `check_growth`."""

    def __init__(self, plain: Any, stored: IO[bytes], file: File) -> None:
        self.plain, self.stored, self.file, self.unpacked = plain, stored, file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self.plain.readinto(buffer)
        self.unpacked += count
        check_growth(self.file, self.unpacked, self.stored.tell())
        return count


@contextmanager
def naming_damage(file: File) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except NotImplementedError as error:
        raise UserError(
            f"{file.name} cannot be opened ({error}): unpack it, or save it another way"
        ) from None
    except DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{file.name} is cut off or damaged ({cause}): fetch or export it again") from None


def find(sources: Iterable[str | Path]) -> list[File]:
    """The files that paths, folders, globs and archives hold: source by source, and by name within each."""
    return list(dict.fromkeys(file for source in sources for file in _in_source(str(source))))


def named(files: list[File], pattern: str) -> list[File]:
    return [file for file in files if file.matches(pattern)]


def required(files: list[File], pattern: str, what: str) -> list[File]:
    if not (found := named(files, pattern)):
        raise UserError(f"found no {what} among: {', '.join(file.name for file in files[:10])}")
    return found


def _in_source(source: str) -> list[File]:
    path = Path(source).expanduser()
    book, _, sheet = source.rpartition("#")
    if not path.exists() and Path(book).is_file():
        return [replace(file, sheet=sheet) for file in _in_source(book)]
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    paths = []
    for match in matches:
        inside = (each for each in match.rglob("*") if not HIDDEN.search(each.relative_to(match).as_posix()))
        paths += [each for each in inside if each.is_file()] if match.is_dir() else [match]
    if odd := [path for path in paths if not path.is_file()]:
        raise UserError(f"{odd[0]} is not a regular file: save the data to one first")
    ordered = sorted(paths, key=lambda path: _natural(str(path)))
    files = [file for path in ordered for file in _unpacked(File(path.absolute(), path.stat().st_size))]
    if not files:
        raise NotFoundError(f"{source} {'holds no files' if path.exists() else 'does not exist'}")
    return files


def _unpacked(file: File) -> list[File]:
    if not ARCHIVE.search(file.name) or len(file.members) == MOST_NESTING:
        return [file]
    with naming_damage(file), file.stored() as stream:
        if _is_zip(file.name):
            entries = [entry for entry in zipfile.ZipFile(stream).infolist() if not entry.is_dir()]
            if any(entry.flag_bits & 1 for entry in entries):
                raise UserError(f"{file.name} needs a password: unpack it first")
            sizes = {entry.filename: entry.file_size for entry in entries}
            check_growth(file, sum(sizes.values()))
        else:
            with tarfile.open(fileobj=stream) as archive:
                for entry in archive:
                    check_growth(file, entry.offset_data + entry.size)
                sizes = {entry.name: entry.size for entry in archive if entry.isfile()}
    names = sorted((name for name in sizes if not HIDDEN.search(str(PurePosixPath(name)))), key=_natural)
    members = (File(file.path, sizes[name], (*file.members, name)) for name in names)
    return [inner for member in members for inner in _unpacked(member)]


@contextmanager
def _member(stream: IO[bytes], archive_name: str, name: str) -> Iterator[Any]:
    if not _is_zip(archive_name):
        with tarfile.open(fileobj=stream) as archive:
            yield archive.extractfile(next(entry for entry in archive if entry.name == name))
    else:
        with zipfile.ZipFile(stream).open(name) as member:
            yield member


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _natural(name: str) -> str:
    """Sorts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
