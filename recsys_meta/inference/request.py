"""What a caller asks for, and how it is checked."""

# ruff: noqa: RUF009 (`option` makes a field)

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import datetime
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args

from recsys_meta.errors import UserError

if TYPE_CHECKING:
    from recsys_meta.inference.history.events import UserHistory
    from recsys_meta.inference.lists.rules.base import Rule
    from recsys_meta.inference.lists.showings import Showings

# The largest k where each item is costly: questions, similar items, a placement, `explain` and `diversity`.
MOST_STUDIED = 1_000
NUMBERS: Any = (float, int, Real)  # the built-in types first: checking for them is far quicker

ItemId = str | int
ItemIds = Iterable[ItemId]
# {id: rating}; a list of (id, rating) pairs, of liked ids, or of events as dicts; a pandas or Arrow table of
# events; or the history of a known user.
Ratings: TypeAlias = "Mapping[Any, float] | Iterable[Any] | UserHistory"
Names = Sequence[str]
Profile = Mapping[str, str | float | Sequence[str] | None]
Where = Mapping[str, Any]
Time = datetime | str | float  # ISO 8601, or seconds since 1970
Sort = Literal["relevance", "rating"]
Adaptation = Literal["shortcut", "rehearsed"]
SORTS, ADAPTATIONS = get_args(Sort), get_args(Adaptation)

Value = TypeVar("Value")


def option(default: Value, meaning: str, **bounds: float) -> Value:
    """A field of `Request` that the HTTP routes and the command line take too. `bounds` are pydantic's."""
    return field(default=default, metadata={"meaning": meaning, "bounds": bounds})


@dataclass(slots=True)
class Request:
    """One user's ratings, and the options of their list."""

    ratings: Ratings = ()
    k: int = option(10, "Items in the list. Fewer come back only when fewer qualify.", ge=1)
    profile: Profile | None = option(None, "Any of the user's fields.")
    exclude: ItemIds | None = option(None, "Items that must not be listed.")
    only: ItemIds | None = option(None, "The items to choose among.")
    where: Where | None = option(None, "The values, or the range, that an item's fields must have.")
    sort: Sort = option("relevance", "By relevance, or by the expected rating.")
    diversity: float = option(0.0, "From 0 to 1: how much score to trade for variety.", ge=0, le=1)
    explain: bool = option(
        False, "Add a `reason` to show, and `because`: the events that moved each item most."
    )
    adaptation: Adaptation = option("shortcut", "CTML's shortcut, or its full rehearsal.")
    now: Time | None = option(
        None, "The moment asked about, by default the present. Later events are left out."
    )
    repeats: bool = option(
        False, "Let the user's own items come back, but none that they returned or disliked."
    )
    hide: Names | None = option(
        None, "The roles or kinds of event whose items are left out. By default: taken, negative."
    )
    item_ids: ItemIds | None = option(
        None, "The items of a product page or a cart. They count as the newest events, and are not listed."
    )
    _: KW_ONLY
    # A placement sets these.
    source: str = "for_you"  # the name of one in `lists.sources`
    # Its own filter, which items must pass as well as `where`. If the catalogue cannot apply it, none does.
    fixed_where: Where | None = None
    # Its own `hide`, for a request that gives none. It may name a kind that the dataset no longer has.
    usual_hide: Names | None = None
    rules: Sequence["Rule"] = ()
    showings: "Showings | None" = None  # how items have fared in lists so far, for the rule `explore`
    reasons: bool = False  # whether each item gets a `reason`, as it also does with `explain`
    predict: bool = True  # whether the items get their predicted ratings, where the model has a scale

    @property
    def rehearsed(self) -> bool:
        return self.adaptation == "rehearsed"

    def check(self) -> None:
        check_k(self.k, MOST_STUDIED if self.explain or self.diversity else None)
        check_choice(self.sort, SORTS, "sort")
        check_choice(self.adaptation, ADAPTATIONS, "adaptation")
        if not isinstance(self.diversity, NUMBERS) or not 0 <= self.diversity <= 1:
            raise UserError(f"diversity must be from 0 to 1, not {self.diversity!r}", "diversity")


class Option(NamedTuple):
    name: str
    type: Any
    default: Any
    meaning: str
    bounds: dict[str, Any]


OPTIONS = [
    Option(each.name, each.type, each.default, **each.metadata) for each in fields(Request) if each.metadata
]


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
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"expected a number, not {value!r}", field)
    return number
