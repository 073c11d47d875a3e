"""Stored folders: they appear whole or not at all, and they say which format they are in."""

import glob
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from recsys_meta.errors import NotFoundError, UserError, describe

FORMAT_VERSION = 3
WINDOWS = os.name == "nt"
SEAL = "seal.json"
LOCK, IN_USE = ".lock", ".in-use"  # in a scratch folder; the second is made once the first is held


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Versioned(BaseModel):
    """The one part of a seal that no format may change."""

    format_version: int


class Seal(Versioned):
    """What a stored folder is, and the SHA-256 of each file in it."""

    kind: str
    files: dict[str, str]


Stored = TypeVar("Stored")


@contextmanager
def writing(folder: Path, kind: str) -> Iterator[Path]:
    """Yield a draft folder that is sealed and renamed to `folder` when the block ends well.

    Only an empty folder or an earlier one of the same kind is replaced.
    """
    folder = folder.resolve()
    tidy(folder)
    if folder.exists() and not _replaceable(folder, kind):
        raise UserError(f"{folder} exists and is not a {kind}: choose another path")
    with scratch(folder) as work:
        draft = work / "draft"
        draft.mkdir()
        yield draft
        seal = Seal(kind=kind, format_version=FORMAT_VERSION, files=_digests(draft))
        (draft / SEAL).write_text(seal.model_dump_json(indent=1))
        for path in [*draft.rglob("*"), draft]:
            _flush(path)
        if folder.exists():
            folder.rename(work / "earlier")
        draft.rename(folder)
        _flush(folder.parent)


@contextmanager
def scratch(place: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `place`. If this process is killed, the next call removes it."""
    tidy(place)
    work = place.with_name(f".{place.name}.{uuid.uuid4().hex}.draft")
    work.mkdir(0o700, parents=True)
    try:
        with FileLock(work / LOCK):
            (work / IN_USE).touch()
            yield work
    finally:
        _clear(work, place)


def tidy(place: Path) -> None:
    """Clear up after processes that were killed while they used a `scratch` of this place."""
    for mark in list(place.parent.glob(f".{glob.escape(place.name)}.{'?' * 32}.draft/{IN_USE}")):
        # Its process holds the lock for as long as it lives.
        with suppress(OSError), FileLock(mark.with_name(LOCK), blocking=False):
            _clear(mark.parent, place)


def _clear(work: Path, place: Path) -> None:
    if (work / "earlier").exists() and (work / "draft").exists() and not place.exists():
        (work / "earlier").rename(place)  # it was moved aside, and its successor never came
    for path in list(work.glob("*/")):  # the bulk first, so that a second kill leaves the mark
        shutil.rmtree(path, ignore_errors=True)
    shutil.rmtree(work, ignore_errors=True)


def verify(folder: Path, kind: str) -> None:
    """Refuse a folder that is missing, of another kind, in a newer format, or damaged."""
    if not folder.exists():
        tidy(folder.resolve())
    if not (folder / SEAL).is_file():
        raise NotFoundError(f"{folder} is not a {kind}: it has no {SEAL}")
    seal = _read_seal(folder)
    if seal.kind != kind:
        raise UserError(f"{folder} is a {seal.kind}, not a {kind}")
    for name, expected in seal.files.items():
        if not (folder / name).is_file() or digest(folder / name) != expected:
            raise UserError(f"{folder / name} is missing or damaged: restore it, or build the {kind} again")


def read_json(path: Path, shape: type[Stored]) -> Stored:
    try:
        return TypeAdapter(shape).validate_json(path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{path} is damaged ({describe(error)}): restore it, or build it again") from None


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_seal(folder: Path) -> Seal:
    if (version := read_json(folder / SEAL, Versioned).format_version) > FORMAT_VERSION:
        raise UserError(
            f"{folder} is in format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade recsys-meta"
        )
    return read_json(folder / SEAL, Seal)


def _digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): digest(path) for path in files}


def _replaceable(folder: Path, kind: str) -> bool:
    if (folder / SEAL).is_file():
        seal = _read_seal(folder)
        present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
        return seal.kind == kind and present <= {SEAL, *seal.files}
    return folder.is_dir() and not any(folder.iterdir())


def _flush(path: Path) -> None:
    if WINDOWS and path.is_dir():  # it cannot open a folder, and flushes only a file that is open for writing
        return
    descriptor = os.open(path, os.O_RDWR if WINDOWS else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
