"""The one form of a user's events, wherever they came from."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from recsys_meta.roles import Role
from recsys_meta.schema import PLAIN, EventKind, is_negative, kind_name

EVENT = np.dtype(
    [
        ("item", "i4"),  # its row in the model's catalogue
        ("rating", "f4"),  # on the model's scale. Without stars: the highest, or the lowest if it is negative
        ("time", "f8"),  # seconds since 1970, or LONG_AGO or JUST_NOW
        ("amount", "f4"),  # or NaN
        ("kind", "i2"),  # the model's code for it, or PLAIN
        ("role", "u1"),  # of its kind
        ("label", "u4"),  # stands for the name of its kind, which the model may not know
        ("has_stars", "?"),
        ("is_timed", "?"),  # False if nobody gave a time. `time` then only places it among timed events
        ("is_filed", "?"),  # it is from the dataset
    ],
    align=True,
)
NO_EVENTS = np.empty(0, EVENT)
LONG_AGO, JUST_NOW = -np.inf, np.inf  # the times of an undated event in a dataset, and in a request


@dataclass(slots=True)
class UserHistory:
    """What one user did. Of events that share a time, the later in the array is the later."""

    events: np.ndarray  # EVENT [events]
    unknown_items: list[str] = field(default_factory=list)  # ids that the catalogue lacks: not among `events`
    unknown_events: list[str] = field(default_factory=list)  # kinds that the model has not seen


class Kind(NamedTuple):
    """A kind of event, as the fields of `EVENT` hold it."""

    code: int
    role: int
    label: int


class Kinds:
    """Looks up kinds of event for a model, however they are spelled."""

    def __init__(self, kinds: Sequence[EventKind]) -> None:
        self._kinds = kinds
        self._codes = {kind.name: code for code, kind in enumerate(kinds, PLAIN + 1)}
        self.look_up = lru_cache(256)(self._look_up)

    def _look_up(self, written: str | None) -> Kind:
        name = kind_name(written or "")
        role = Role.NEGATIVE if is_negative(name, self._kinds) else Role.TAKEN
        return Kind(self._codes.get(name, PLAIN), int(role), label_of(name))

    def templates(self, kinds: Sequence[EventKind]) -> np.ndarray:
        """EVENT [1 + kinds]: for each code of a dataset with these kinds, a record of that kind."""
        templates = np.zeros(1 + len(kinds), EVENT)
        found = [self.look_up(name) for name in (None, *(kind.name for kind in kinds))]
        templates["kind"], templates["role"], templates["label"] = zip(*found, strict=True)
        return templates


def label_of(kind: str) -> int:
    return zlib.crc32(kind_name(kind).encode())


def concatenated(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Several times as quick as `np.concatenate`, which compares the fields of each part."""
    return np.frombuffer(bytearray().join([part.tobytes() for part in parts]), EVENT)
