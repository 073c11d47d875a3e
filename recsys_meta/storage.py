"""Stored folders: they appear whole or not at all, and they say which format they are in."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from recsys_meta.errors import NotFoundError, UserError, describe

FORMAT_VERSION = 1
SEAL = "seal.json"


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Seal(BaseModel):
    """What a stored folder is, and the SHA-256 of each file in it."""

    kind: str
    format_version: int
    files: dict[str, str] = {}


Stored = TypeVar("Stored")


@contextmanager
def writing(folder: Path, kind: str) -> Iterator[Path]:
    """Yield a draft folder that is sealed and renamed to `folder` when the block ends well.

    Only an empty folder or an earlier one of the same kind is replaced.
    """
    folder = folder.resolve()
    if folder.exists() and not _replaceable(folder, kind):
        raise UserError(f"{folder} exists and is not a {kind}: choose another path")
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex}.draft")
    earlier = draft.with_suffix(".earlier")
    draft.mkdir(parents=True)
    try:
        yield draft
        seal = Seal(kind=kind, format_version=FORMAT_VERSION, files=_digests(draft))
        (draft / SEAL).write_text(seal.model_dump_json(indent=1))
        for path in [*draft.rglob("*"), draft]:
            _flush(path)
        if folder.exists():
            folder.rename(earlier)
        draft.rename(folder)
        _flush(folder.parent)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def verify(folder: Path, kind: str) -> None:
    """Refuse a folder that is missing, of another kind, in a newer format, or damaged."""
    if not (folder / SEAL).is_file():
        raise NotFoundError(f"{folder} is not a {kind}: it has no {SEAL}")
    seal = read_json(folder / SEAL, Seal)
    if seal.format_version > FORMAT_VERSION:
        raise UserError(
            f"{folder} is in format {seal.format_version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade recsys-meta"
        )
    if seal.kind != kind:
        raise UserError(f"{folder} is a {seal.kind}, not a {kind}")
    for name, expected in seal.files.items():
        if not (folder / name).is_file() or digest(folder / name) != expected:
            raise UserError(f"{folder / name} is missing or damaged: restore it, or build the {kind} again")


def read_json(path: Path, shape: type[Stored]) -> Stored:
    try:
        return TypeAdapter(shape).validate_json(path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{path} is damaged ({describe(error)})") from None


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): digest(path) for path in files}


def _replaceable(folder: Path, kind: str) -> bool:
    if (folder / SEAL).is_file():
        seal = read_json(folder / SEAL, Seal)
        present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
        return seal.kind == kind and present <= {SEAL, *seal.files}
    return folder.is_dir() and not any(folder.iterdir())


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
