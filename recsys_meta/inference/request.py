"""What a caller asks for, and how it is checked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral, Real
from typing import Any, Literal, get_args

from recsys_meta.errors import UserError

MOST_STUDIED = 1_000  # questions, similar items, or items in a list that is explained or diversified
NUMBERS: Any = (float, int, Real)  # the built-in types first: checking for them is far quicker

ItemId = str | int
# {id: rating}; a table of events; or a list of (id, rating) pairs, of liked ids, or of events as dicts
Ratings = Any
Time = datetime | str | float  # ISO 8601, or seconds since 1970
Sort = Literal["relevance", "rating"]
Adaptation = Literal["shortcut", "rehearsed"]
SORTS, ADAPTATIONS = get_args(Sort), get_args(Adaptation)


@dataclass(slots=True)
class Request:
    """One user's ratings and options: see `Recommender.recommend`."""

    ratings: Ratings = ()
    k: int = 10
    profile: Mapping[str, Any] | None = None
    exclude: Iterable[ItemId] | None = None
    only: Iterable[ItemId] | None = None
    where: Mapping[str, Any] | None = None
    sort: Sort = "relevance"
    diversity: float = 0.0
    explain: bool = False
    adaptation: Adaptation = "shortcut"
    now: Time | None = None
    repeats: bool = False

    @property
    def rehearsed(self) -> bool:
        return self.adaptation == "rehearsed"

    def check(self) -> None:
        check_k(self.k, MOST_STUDIED if self.explain or self.diversity else None)
        check_choice(self.sort, SORTS, "sort")
        check_choice(self.adaptation, ADAPTATIONS, "adaptation")
        if not isinstance(self.diversity, NUMBERS) or not 0 <= self.diversity <= 1:
            raise UserError(f"diversity must be from 0 to 1, not {self.diversity!r}", "diversity")


def check_k(k: int, most: int | None = None) -> None:
    if not isinstance(k, (int, Integral)) or k < 1:
        raise UserError(f"k must be a whole number of at least 1, not {k!r}", "k")
    if most is not None and k > most:
        raise UserError(f"k can be {most:,} at most for this kind of list", "k")


def check_choice(choice: str, choices: Sequence[str], field: str) -> None:
    if choice not in choices:
        raise UserError(f"{field} must be one of {', '.join(choices)}, not {choice!r}", field)


def read_text(value: Any, field: str) -> str:
    if not isinstance(value, str | int | float):
        raise UserError(f"expected text, not {value!r}", field)
    try:
        return str(value).encode().decode()
    except UnicodeEncodeError:
        raise UserError(f"{value!r} is not valid Unicode", field) from None


def read_number(value: Any, field: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    raise UserError(f"expected a number, not {value!r}", field)
