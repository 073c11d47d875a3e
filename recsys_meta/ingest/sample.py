"""Lets the values in a log's first rows say which column is which, since a name alone can mislead."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import UserError
from recsys_meta.ingest.columns import names as usual
from recsys_meta.ingest.columns.dependence import describes
from recsys_meta.ingest.columns.names import CANCELLED, VISITOR, plain
from recsys_meta.ingest.columns.picking import NONE, ColumnNames
from recsys_meta.ingest.columns.values import NUMBERED_DATE, as_rating
from recsys_meta.ingest.engine import select
from recsys_meta.ingest.events.cleaning import UNMARKED
from recsys_meta.ingest.items.field_values import YEAR, as_ids, as_numbers, known_text
from recsys_meta.roles import NEGATIVE, is_purchase, is_usual
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, SESSION, TIMESTAMP, TITLE, USER_ID, kind_name

MOST_KINDS, MOST_LEVELS = 200, 23
MOSTLY = 0.9
FLAGS = {"true", "false", "t", "f", "yes", "no", "y", "n", "0", "1", "0.0", "1.0"}
STATE = re.compile("delet|remov|hidden|block|unsubscribed")  # which an item or a user may be in
NO_LOGIN = ("0", "-1", "na", "guest", "anonymous")


class Sample:
    """The first rows of a log, with all their columns. `refine` adds what they show to `names`."""

    def __init__(self, rows: pa.Table, names: ColumnNames) -> None:
        self.rows, self.names, self.header = rows, names, rows.column_names
        places = self.places
        self.users, self.items = as_ids(rows[places[USER_ID]]), as_ids(rows[places[ITEM_ID]])
        self.short_names = usual.beside(self.header, places[ITEM_ID])
        self.cells: Callable[[int], pa.ChunkedArray] = cache(lambda place: known_text(rows[place]))

    @property
    def places(self) -> dict[str, int]:
        return self.names(self.header).places

    def unread(self) -> list[int]:
        taken = self.places.values()
        flat = (
            at
            for at, field in enumerate(self.rows.schema)
            if field.name and not pa.types.is_nested(field.type)
        )
        return [at for at in flat if at not in taken and self.cells(at).null_count < len(self.rows)]

    def who(self) -> pa.ChunkedArray:
        """Each row's user, or else its visitor."""
        visitors = self.places.get(VISITOR)
        return self.users if visitors is None else pc.coalesce(self._logged_in(), self.cells(visitors))

    def _logged_in(self) -> pa.ChunkedArray:
        return pc.if_else(pc.is_in(pc.ascii_lower(self.users), pa.array(NO_LOGIN)), None, self.users)

    def take(self, role: str, place: int) -> None:
        self.names = replace(self.names, found=self.names.found | {role: self.header[place]})

    def refine(self) -> None:
        may_seek_kinds = self.names.event is None
        for role, place in self.places.items():
            is_guessed = role in (EVENT, AMOUNT, TITLE, CANCELLED) and not getattr(self.names, role)
            if is_guessed and not self._fits(role, place):
                self.names = self.names.naming({role: NONE})
        self._find(VISITOR, self.names.visitor, self._visitors)
        self._find(TIMESTAMP, self.names.time, self._times)
        self._find(CANCELLED, self.names.cancelled, self._negative_flags)
        if may_seek_kinds:
            self._find_kinds()
        if RATING not in self.places and self.names.rating is None:
            self._find_rating()

    def _find(self, role: str, given: str | None, candidates: Callable[[], Iterator[int]]) -> None:
        if given is None and role not in self.places and len(found := list(candidates())) == 1:
            self.take(role, found[0])

    def _is_vague(self, place: int) -> bool:
        return bool(usual.VAGUE.fullmatch(plain(self.short_names[place])))

    def _fits(self, role: str, place: int) -> bool:
        if pa.types.is_nested(self.rows[place].type):
            return False
        cells = self.cells(place)
        values = cells.unique().drop_null()
        if role == CANCELLED:  # and not a library's loans, most of which are returned
            unmarked = pc.is_in(pc.utf8_lower(cells.fill_null("")), pa.array([*UNMARKED, "\0"]))
            return bool(unmarked.to_numpy().sum() >= len(cells) / 2)
        if role == TITLE:  # and not a review's
            return (
                describes(cells, self.items, 0.7) is not False and len(values) > len(self.items.unique()) / 4
            )
        if role == EVENT:
            if len(values) > MOST_KINDS:
                return False
            if _any_negative(values.to_pylist()):
                return True
        elif len(values) and not pc.any(pc.greater_equal(as_numbers(cells), 0)).as_py():  # words, or debits
            return False
        return not (
            self._is_vague(place) and describes(cells, self.items)
        )  # a film's type, a parcel's weight

    def _visitors(self) -> Iterator[int]:
        """The best second id: one that is named so or, where users are missing, a visit's."""
        lacks_users = self._logged_in().null_count > 0
        taken = [place for role, place in self.places.items() if role != SESSION]
        for pattern in usual.VISITOR_IDS if lacks_users else usual.VISITOR_IDS[:1]:
            for place, name in enumerate(self.header):
                is_named = any(re.fullmatch(pattern, plain(each)) for each in (name, name.rpartition(".")[2]))
                if (
                    is_named
                    and place not in taken
                    and (pattern == usual.VISITOR_IDS[0] or self._is_personal(place))
                ):
                    yield place
                    return

    def _is_personal(self, place: int) -> bool:
        """Unlike a tenant's id, or a visit's number that starts at 1 for each user."""
        cells = self.cells(place)
        return (
            len(cells.unique().drop_null()) > 1 and describes(self._logged_in(), cells, MOSTLY) is not False
        )

    def _times(self) -> Iterator[int]:
        """Columns of dates, other than an item's release or a user's birthday."""
        for place in self.unread():
            cells = self.cells(place)
            if cells.null_count > (1 - MOSTLY) * len(cells) or not _are_dates(cells, self.short_names[place]):
                continue
            # In a log that is sorted by time, the first rows span so little that each user has one date.
            is_sorted = len(pc.run_end_encode(cells.combine_chunks()).values) == len(cells.unique())
            is_grouped = len(pc.run_end_encode(self.users.combine_chunks()).values) == len(
                self.users.unique()
            )
            varies = len(cells.unique()) > 1
            of_users = describes(cells, self.users) and (is_grouped or not is_sorted)
            if not (varies and (of_users or describes(cells, self.items))):
                yield place

    def _negative_flags(self) -> Iterator[int]:
        """Such as "skipped", and not an item's "is_deleted" or a user's "blocked"."""
        for place in self.unread():
            name = kind_name(self.short_names[place]).removeprefix("is_").removeprefix("was_")
            if not NEGATIVE.match(name):
                continue
            cells = self.cells(place)
            is_flag = {cell.lower() for cell in cells.unique().drop_null().to_pylist()} <= FLAGS
            is_state = STATE.match(name) and any(describes(cells, ids, 1) for ids in (self.items, self.users))
            if is_flag and not is_state:
                yield place

    def _find_kinds(self) -> None:
        """Where no column of kinds varies, take the one whose values are usual kinds."""
        named = self.places.get(EVENT)
        if named is not None:
            of_events = self.cells(named).filter(pc.and_(self.users.is_valid(), self.items.is_valid()))
            kinds = [kind_name(kind) for kind in of_events.unique().drop_null().to_pylist()]
            if len(kinds) > 1 or any(map(is_usual, kinds)):
                return
        found = [place for place in self.unread() if self._holds_kinds(place)]
        if len(found) == 1:
            self.names = replace(self.names, event=NONE)
            self.take(EVENT, found[0])

    def _holds_kinds(self, place: int) -> bool:
        cells = self.cells(place).drop_null()
        if len(values := cells.unique()) > MOST_LEVELS:
            return False
        kinds = {value: kind_name(value) for value in values.to_pylist()}
        if usual.fitting([self.short_names[place]], EVENT):
            return self._fits(EVENT, place)
        tells = any(is_purchase(kind) or NEGATIVE.search(kind) for kind in kinds.values())
        known = pa.array([value for value, kind in kinds.items() if is_usual(kind)], pa.string())
        is_known = len(known) > 1 and pc.mean(pc.is_in(cells, known)).as_py() >= MOSTLY
        return tells and is_known and not describes(self.cells(place), self.items)

    def _find_rating(self) -> None:
        """Take a column that is plainly the rating under another name. One that only may be stops the job."""
        candidates, amounts = self.unread(), self.places.get(AMOUNT)
        if amounts is not None and not self.names.amount and self._is_vague(amounts):
            candidates += [] if usual.has_order_columns(self.short_names) else [amounts]
        others = len(self.header) - len(set(self.places.values())) + (amounts in candidates)
        has_kinds = EVENT in self.places
        plainly, doubts = [], []
        for place in candidates:
            name, cells = self.header[place], self.cells(place)
            suggestive = usual.MAYBE_RATING.fullmatch(plain(self.short_names[place]))
            if not suggestive and (has_kinds or usual.NO_RATING.search(kind_name(name))):
                continue
            words = cells.unique().drop_null().to_pylist()
            if not words or (len(words) > MOST_LEVELS and not suggestive):
                continue
            if describes(cells, self.users) or describes(cells, self.items):
                continue
            numbers = _as_ratings(cells)
            levels = np.unique(numbers)
            if len(numbers) < MOSTLY * (len(cells) - cells.null_count):
                are_kinds = suggestive and len(words) <= MOST_LEVELS and _any_negative(words)
                if are_kinds and EVENT not in self.places and not self.names.event:
                    self.take(EVENT, place)  # as in like, dislike and skip
            elif suggestive and levels[0] >= -10 and levels[-1] <= 100:
                plainly.append(name)
            elif (
                levels[0] >= -1
                and levels[-1] <= 10
                and not (levels % 0.5).any()
                and len(levels) > min(2, others)
            ):
                doubts.append(f"{name!r} holds {levels[0]:g} to {levels[-1]:g}")
        if len(plainly) == 1:
            self.names = replace(self.names, rating=plainly[0])
        elif doubts := [f"{name!r} is named so" for name in plainly] or doubts:
            raise UserError(
                f"a column may be the rating: {' and '.join(doubts[:3])}. Name it with --rating-col, or give "
                "--rating-col none to read every row as a like (in Python, columns={'rating': ...})",
                "columns",
            )


def refuse_lists_of_ids(cells: pa.ChunkedArray, name: str) -> None:
    """The parts of such a cell recur at other places in other cells, unlike those of one long id."""
    values = cells.unique().drop_null()
    several = values.filter(pc.match_substring_regex(values, r"[,;|]|\d\S* +\S*\d"))
    if len(several) < max(5, len(values) / 5):
        return
    lists = [_parts(cell) for cell in several.to_pylist()]
    firsts, later = {parts[0] for parts in lists}, {part for parts in lists for part in parts[1:]}
    if len(firsts) > 2 and len(firsts & later) > len(firsts) / 3:
        raise UserError(
            f"a cell of {name} holds several ids, as in {several[0].as_py()[:60]!r}: "
            "give each a row, or write them as a list in JSON lines or Parquet"
        )


def _parts(cell: str) -> list[str]:
    """Spaces part only ids that have digits. A label, as in "N17-1", is no part of the id."""
    separator = r"[\s,;|]+" if re.search(r"\d", cell) else r"\s*[,;|]\s*"
    return [re.sub(r"[-:]\d$", "", part) for part in re.split(separator, cell.strip("[] "))]


def _are_dates(cells: pa.ChunkedArray, name: str) -> bool:
    """Numbers count only under a name that hints at a time, since ids may look the same."""
    first = cells.drop_null()[:200]
    if not len(first):
        return False
    if usual.TIME_HINT.search(kind_name(name)) and pc.all(pc.ascii_is_decimal(first)).as_py():
        return all(map(_counts_time, first.to_pylist()))
    return bool(pc.mean(pc.match_substring_regex(first, f"{YEAR}|{NUMBERED_DATE}")).as_py() >= MOSTLY)


def _counts_time(digits: str) -> bool:
    """As 20240131 does, or seconds to nanoseconds up to today."""
    if len(digits) in (10, 13, 16, 19):
        return int(digits[:10]) < time.time() + 86_400
    return bool(re.fullmatch(r"(19|20)\d\d(0\d|1[012])[0-3]\d(\d{6})?", digits))


def _any_negative(kinds: list[str]) -> bool:
    return any(NEGATIVE.search(kind_name(kind)) for kind in kinds)


def _as_ratings(cells: pa.ChunkedArray) -> np.ndarray:
    numbers = select(cells, lambda rows: f"{as_rating(rows, 'cell')}::DOUBLE").to_numpy()
    return numbers[np.isfinite(numbers)]
