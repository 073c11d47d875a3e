"""The one form of a user's events, wherever they came from."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from recsys_meta.errors import UserError
from recsys_meta.roles import HIDDEN_BY_DEFAULT, ROLE_NAMES, Role, is_usual, usual_role
from recsys_meta.schema import PLAIN, EventKind, kind_name

EVENT = np.dtype(
    [
        ("item", "i4"),  # its row in the model's catalogue
        ("rating", "f4"),  # on the model's scale. Without stars: the highest, or the lowest if it is negative
        ("time", "f8"),  # seconds since 1970, or LONG_AGO or JUST_NOW
        ("amount", "f4"),  # or NaN
        ("kind", "i2"),  # the model's code for it, or PLAIN
        ("role", "u1"),  # the `Role` of its kind, and perhaps UNFAMILIAR
        ("label", "u4"),  # a hash of its kind's name, which tells apart kinds that have no code
        ("has_stars", "?"),
        ("is_timed", "?"),  # False if nobody gave a time. `time` then only places it among timed events
        ("is_filed", "?"),  # it is from the dataset's files, not from the database or a request
    ],
    align=True,
)
# The bytes of one record, from its fields in order. NumPy takes five times as long to read a tuple.
pack_event = struct.Struct("".join(EVENT[name].char for name in EVENT.names or ()) + "0d").pack
UNFAMILIAR = 16  # beside a role: the kind is neither in the dataset nor usual, so it moves no trend
NO_EVENTS = np.empty(0, EVENT)
LONG_AGO, JUST_NOW = -np.inf, np.inf  # the times of an undated event in a dataset, and in a request


@dataclass(slots=True)
class UserHistory:
    """What one user did. Of events that share a time, the later in the array is the later."""

    events: np.ndarray  # EVENT [events]
    unknown_items: list[str] = field(default_factory=list)  # ids that the catalogue lacks: not among `events`
    unknown_events: list[str] = field(default_factory=list)  # kinds that the model has not seen
    is_kept: bool = False  # for the user's next request, and never changed. It then keeps their `taste` too
    taste: Any = field(default=None, repr=False, compare=False)  # see `lists.kept_tastes`


class Kind(NamedTuple):
    """A kind of event, as the fields of `EVENT` hold it."""

    code: int
    role: int
    label: int


class Hiding(NamedTuple):
    """Which of a user's items their list leaves out."""

    roles: int = int(HIDDEN_BY_DEFAULT)  # a sum of roles: an item with such a standing is left out
    labels: tuple[int, ...] = ()  # of kinds: an item with an event of one is left out


class Kinds:
    """Looks up kinds of event for a model, however they are spelled."""

    def __init__(self, kinds: Sequence[EventKind], has_purchases: bool = False) -> None:
        self._has_purchases = has_purchases
        self._known = {kind.name: (code, kind.role) for code, kind in enumerate(kinds, PLAIN + 1)}
        self.look_up = lru_cache(256)(self._look_up)

    def _look_up(self, written: str | None) -> Kind:
        name = kind_name(written or "")
        code, role = self._known.get(name) or (PLAIN, usual_role(name, self._has_purchases))
        is_familiar = code != PLAIN or not name or is_usual(name)
        return Kind(code, int(Role.named(role)) | (0 if is_familiar else UNFAMILIAR), label_of(name))

    def hiding(self, names: Sequence[str], any_kind: bool = False) -> Hiding:
        """For the roles and kinds in a request's `hide`. An unfamiliar kind needs `any_kind`."""
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise UserError(f"hide must be a list of roles or kinds, not {names!r}", "hide")
        roles, labels = 0, []
        for name in names:
            if kind_name(name) in ROLE_NAMES:
                roles |= int(Role.named(kind_name(name)))
            elif kind_name(name) and (any_kind or not self.look_up(name).role & UNFAMILIAR):
                labels.append(label_of(name))
            else:
                choices = ", ".join([*ROLE_NAMES, *list(self._known)[:20]])
                raise UserError(f"{name!r} is no role, and no known kind: hide any of {choices}", "hide")
        return Hiding(roles, tuple(labels))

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
