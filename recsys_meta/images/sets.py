"""Image sets with a sub-folder for each class: decoded once, cached, and split by class."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from recsys_meta import storage
from recsys_meta.errors import UserError
from recsys_meta.images.reading import listing, read_images

KIND = "decoded image set"
SPLIT_FOLDERS = {"train", "training", "val", "valid", "validation", "test", "testing"}
TRACK_AND_FRAME = re.compile(r"(\d+)_\d+")  # the name of a video frame, or of a photo by its day and time


class ImageClass(NamedTuple):
    name: str
    pixels: np.ndarray  # [images, channels, size, size] bytes
    tracks: np.ndarray  # [images]; the frames of one track are near-duplicates

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.pixels.tobytes()).hexdigest()[:16]


ImageSets = dict[str, list[ImageClass]]  # by the set's name


class Split(NamedTuple):
    train: ImageSets
    validation: ImageSets
    test: ImageSets


def load_sets(sources: Sequence[Path], size: int, grey: bool, cache: Path | None = None) -> ImageSets:
    names = [re.sub(r"\.(zip|tgz|tar(\.\w+)?)$", "", source.resolve().name) for source in sources]
    if not names or len(set(names)) < len(names):
        raise UserError(f"give one or more image sets with different names, not [{', '.join(names)}]")
    return {name: load_classes(path, size, grey, cache) for name, path in zip(names, sources, strict=True)}


def load_classes(source: Path, size: int, grey: bool, cache: Path | None = None) -> list[ImageClass]:
    paths, pixels = _cached(source, size, grey, cache) if cache else _decoded(source, size, grey)
    wrapper = os.path.commonpath([path.parent for path in paths])
    rows = defaultdict(list)
    for row, path in enumerate(paths):
        folders = path.parent.relative_to(wrapper).parts
        if not folders:
            raise UserError(
                f"{source / path} is not in a class's folder: make two or more sub-folders, one for each "
                "class, and move every image into one"
            )
        # train/cat and test/cat are one class, which must not end up on both sides of our split.
        above = [folder for folder in folders[:-1] if folder.lower() not in SPLIT_FOLDERS]
        rows["/".join([*above, folders[-1]])].append(row)
    return [
        ImageClass(name, pixels[own], _tracks([paths[row] for row in own]))
        for name, own in sorted(rows.items())
    ]


def split_classes(sets: ImageSets, shares: tuple[float, float, float], ways: int) -> Split:
    """By a hash of the class's name, so that every method and seed gets the same split."""
    split = Split({}, {}, {})
    for name, classes in sets.items():
        validation, test = (max(ways, round(len(classes) * share / sum(shares))) for share in shares[1:])
        if len(classes) < ways + validation + test:
            raise UserError(
                f"{name} has {len(classes)} classes, and {ways}-way tasks for training, validation and "
                f"testing need {ways + validation + test}: add classes or lower the setting `ways`"
            )
        shuffled = sorted(classes, key=lambda each: hashlib.sha256(os.fsencode(each.name)).digest())
        split.test[name] = shuffled[:test]
        split.validation[name] = shuffled[test : test + validation]
        split.train[name] = shuffled[test + validation :]
    return split


def _tracks(paths: Sequence[PurePosixPath]) -> np.ndarray:
    names = [match[1] if (match := TRACK_AND_FRAME.fullmatch(path.stem)) else str(path) for path in paths]
    return np.unique(names, return_inverse=True)[1]


def _decoded(source: Path, size: int, grey: bool) -> tuple[list[PurePosixPath], np.ndarray]:
    images = read_images(source, size, grey)
    return list(images), np.stack(list(images.values()))


def _cached(source: Path, size: int, grey: bool, cache: Path) -> tuple[list[PurePosixPath], np.ndarray]:
    identity = ascii((str(source.resolve()), listing(source), size, grey))
    folder = cache / hashlib.sha256(identity.encode()).hexdigest()[:16]
    with suppress(UserError):  # what is missing or damaged is decoded again
        storage.verify(folder, KIND)
        return list(map(PurePosixPath, np.load(folder / "paths.npy"))), np.load(folder / "pixels.npy")
    paths, pixels = _decoded(source, size, grey)
    with storage.writing(folder, KIND) as draft:
        np.save(draft / "paths.npy", list(map(str, paths)))
        np.save(draft / "pixels.npy", pixels)
    return paths, pixels
