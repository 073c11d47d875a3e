"""Picks the wanted columns from the header of a table."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.names import CANCELLED, COUNTS, VISITOR, beside, fitting, plain
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, SESSION, TIMESTAMP, TITLE, USER_ID

OPTIONS = {
    USER_ID: "--user-col",
    ITEM_ID: "--item-col",
    RATING: "--rating-col",
    TIMESTAMP: "--time-col",
    EVENT: "--event-col",
    AMOUNT: "--amount-col",
    SESSION: "--session-col",
    TITLE: "--title-col",
    CANCELLED: "--cancelled-col",
    VISITOR: "--visitor-col",
}
EXTRAS = (EVENT, AMOUNT, SESSION, TITLE, CANCELLED, VISITOR)  # what is unclear about these stops no job
NONE = "none"


class Layout(NamedTuple):
    """Where each wanted column is."""

    places: dict[str, int]
    has_header: bool = True

    def notes(self, source: str, header: Sequence[str]) -> Iterator[str]:
        """What was read from which column of the ratings, and what was not."""
        read = ", ".join(f"{role} from {header[place]!r}" for role, place in self.places.items())
        yield f"{source} gives {read}."
        if others := [name for at, name in enumerate(header) if name and at not in self.places.values()]:
            yield f"Its other columns are ignored, since they can leak: {', '.join(others)}."
            for role in sorted({RATING, TIMESTAMP} - self.places.keys()):
                yield f"If one of them is the {role}, name it with {OPTIONS[role]}."


class NoHeaderError(UserError):
    """A row lacks the wanted columns."""


# Makes a layout of a row that may be the header, or raises `NoHeaderError`.
Picker = Callable[[Sequence[str]], Layout]


@dataclass(frozen=True)
class ColumnNames:
    """The ratings' columns where they are not usual: by name, by number from 1, or "none"."""

    user: str | None = None
    item: str | None = None
    rating: str | None = None
    time: str | None = None
    event: str | None = None
    amount: str | None = None
    session: str | None = None
    title: str | None = NONE
    cancelled: str | None = None
    visitor: str | None = None
    found: dict[str, str] = field(default_factory=dict)  # by their values. Not every file need have them

    def __call__(self, header: Sequence[str]) -> Layout:
        return self.pick(header, (USER_ID, ITEM_ID))

    def naming(self, columns: Mapping[str, Any]) -> "ColumnNames":
        """With these columns too, by the names of the attributes."""
        known = [name for name in vars(self) if name != "found"]
        if unknown := columns.keys() - known:
            raise UserError(
                f"no column can be the {min(unknown)!r}: choose from {', '.join(known)}", "columns"
            )
        return replace(self, **columns)

    def pick(self, header: Sequence[str], required: Sequence[str]) -> Layout:
        given = dict(zip(OPTIONS, vars(self).values(), strict=False))
        if all(is_number(given[role]) for role in required):
            return self._by_number(header, given)
        visitor = given.pop(VISITOR)
        short = beside(header, locate(header, ITEM_ID, self.item))
        places: dict[str, int] = {}
        for role, name in sorted(given.items(), key=lambda each: not each[1]):  # those named come first
            needed = role in required
            if role in EXTRAS and not name:
                free = ["" if at in places.values() else cell for at, cell in enumerate(short)]
                place = next(iter(fitting(free, role, in_ratings=True)), None)
            elif name == NONE and not needed:
                continue
            else:
                place = locate(header if name or needed else short, role, name, needed)
            if place is None or (place in places.values() and not (name or needed)):
                continue
            if place in places.values():
                raise UserError(
                    f"the column {header[place]!r} cannot also be the {role}: give {OPTIONS[role]}"
                )
            places[role] = place
        if RATING in places and not self.amount and COUNTS.fullmatch(plain(short[places[RATING]])):
            places[AMOUNT] = places[RATING]  # which makes it no rating, unless a scale is given
        if visitor and visitor != NONE and (place := locate(header, VISITOR, visitor)) is not None:
            places[VISITOR] = place  # which may be the session's too
        places = {role: header.index(name) for role, name in self.found.items() if name in header} | places
        return Layout({role: places[role] for role in (*OPTIONS, *self.found) if role in places})

    def _by_number(self, row: Sequence[str], given: dict[str, str | None]) -> Layout:
        places = {role: int(name) - 1 for role, name in given.items() if name and is_number(name)}
        if any(name not in (None, NONE) and not is_number(name) for name in given.values()):
            raise UserError("give all columns by name, or all by number")
        if len(set(places.values())) < len(places) or max(places.values()) >= len(row):
            raise NoHeaderError(f"its {len(row)} columns do not fit the numbers given")
        return Layout(places, has_header=False)


RATINGS_ONLY = ColumnNames(event=NONE, amount=NONE, session=NONE, cancelled=NONE)  # as publishers' files have


@dataclass(frozen=True)
class Fixed:
    """A publisher's file without a header. A column named "" is not read."""

    names: tuple[str, ...]

    def __call__(self, row: Sequence[str]) -> Layout:
        if len(row) != len(self.names):
            raise NoHeaderError(f"it should have {len(self.names)} columns, not {len(row)}")
        return Layout({name: place for place, name in enumerate(self.names) if name}, has_header=False)


@dataclass(frozen=True)
class Named:
    """A publisher's columns, each with the names that it has had. Only the first must be there."""

    names: dict[str, tuple[str, ...]]

    def __call__(self, header: Sequence[str]) -> Layout:
        found = {ours: [name for name in theirs if name in header] for ours, theirs in self.names.items()}
        if not found[key := next(iter(found))]:
            raise NoHeaderError(f"it has no {' or '.join(self.names[key])}")
        return Layout({ours: header.index(names[0]) for ours, names in found.items() if names})


def locate(header: Sequence[str], role: str, given: str | None, needed: bool = False) -> int | None:
    if given in header:
        return header.index(given)
    if given:
        places = [place for place, name in enumerate(header) if plain(name) == plain(given)]
    else:
        places = fitting(header, role)
    if len(places) > 1:
        names = " and ".join(repr(header[place]) for place in places)
        raise UserError(f"{names} could each be the {role}: choose with {OPTIONS[role]}, or rename one")
    if not places and (given or needed):
        raise NoHeaderError(
            f"none of {shown(header)} is the column {given or role}. Name it with {OPTIONS[role]} or "
            f"rename it to {role}; ratings without a header take numbers, "
            "as in --user-col 1 --item-col 2 --rating-col 3"
        )
    return places[0] if places else None


def shown(header: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in header[:20])


def is_number(name: str | None) -> bool:
    return bool(name and re.fullmatch(r"[1-9]\d{0,3}", name))
