"""From a folder, an archive or a single file to small square images."""

import io
import lzma
import os
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps

from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.progress import progress_bar

FORMATS = "JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM"
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
UNREADABLE_SUFFIXES = {".heic", ".heif"}  # photos too, so they are refused by name and not passed over
LARGEST_FILE = 2**28  # bytes
WIDE_GREY = 257  # 65,535 / 255

File = tuple[str, int, Callable[[], bytes]]  # its path within the source, its size, and how to read it


def read_images(source: Path, size: int, grey: bool) -> dict[PurePosixPath, np.ndarray]:
    """Every image [channels, size, size] in the source, in the order of their paths within it."""
    images = {}
    with progress_bar(f"Reading {source.name}", None):
        for name, length, read in _files(source):
            path = PurePosixPath(unicodedata.normalize("NFC", name.replace("\\", "/")))
            if not _is_photo(path):
                continue
            where = source if source.name == name else source / path
            if length > LARGEST_FILE:
                raise UserError(f"{where} is over {LARGEST_FILE >> 20} MiB: shrink or remove it")
            try:
                images[path] = decode(read(), size, grey)
            except Exception as error:  # each of Pillow's decoders fails in its own way
                cause = "unknown format" if isinstance(error, Image.UnidentifiedImageError) else error
                raise UserError(
                    f"{where} cannot be read as an image ({cause}): save it as JPEG or PNG, or remove it"
                ) from None
    if not images:
        raise UserError(f"{source} holds no images: give {', '.join(FORMATS)} files")
    return dict(sorted(images.items()))


def decode(content: bytes, size: int, grey: bool) -> np.ndarray:
    """As a viewer shows it: upright, and on white where it is transparent."""
    image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    image.draft(None, (4 * size, 4 * size))  # a large JPEG decodes far quicker at a fraction of its size
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # `convert` would clip 16 bits, not scale them
        image = Image.fromarray((np.asarray(image) // WIDE_GREY).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if grey else "RGB").resize((size, size), Image.Resampling.LANCZOS)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def listing(source: Path) -> list[tuple[str, int, int]]:
    """Names, sizes and times, which change whenever the source's content does."""
    found = {path: path.stat() for path in _paths(source)}
    return [(str(path.resolve()), facts.st_size, facts.st_ctime_ns) for path, facts in found.items()]


def _paths(source: Path) -> list[Path]:
    if not source.exists():
        raise NotFoundError(f"{source} does not exist")
    if not source.is_dir():
        return [source]
    paths = []
    for folder, subfolders, names in os.walk(source, onerror=_refuse, followlinks=True):
        above = {each.resolve() for each in (Path(folder), *Path(folder).parents)}
        subfolders[:] = [name for name in subfolders if Path(folder, name).resolve() not in above]  # no loops
        paths += [Path(folder, name) for name in names]
    return sorted(path for path in paths if _is_photo(path.relative_to(source)))


def _refuse(error: OSError) -> None:
    raise UserError(f"the folder {error.filename} cannot be read: {error.strerror}")


def _files(source: Path) -> Iterator[File]:
    if not source.is_file() or _is_photo(Path(source.name)):
        for path in _paths(source):
            name = path.relative_to(source).as_posix() if source.is_dir() else path.name
            yield name, path.stat().st_size, path.read_bytes
        return
    try:
        yield from _tar_files(source) if tarfile.is_tarfile(source) else _zip_files(source)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, lzma.LZMAError, zlib.error):
        raise UserError(f"{source} is not an image, a folder, or a whole zip or tar archive") from None


def _zip_files(source: Path) -> Iterator[File]:
    with zipfile.ZipFile(source) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, member.file_size, partial(archive.read, member)


def _tar_files(source: Path) -> Iterator[File]:
    with tarfile.open(source) as archive:
        for member in archive:
            if (member.isfile() or member.islnk()) and (file := archive.extractfile(member)):
                yield member.name, member.size, file.read


def _is_photo(path: Path | PurePosixPath) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    return not hidden and path.suffix.lower() in SUFFIXES | UNREADABLE_SUFFIXES
