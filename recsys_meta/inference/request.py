"""What a caller asks for, and how it is checked and turned into arrays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.features import MISSING, Vocabulary
from recsys_meta.data.history import History
from recsys_meta.errors import UserError
from recsys_meta.inference.scorer import Codebook
from recsys_meta.schema import Scale, by_field

MOST_RATINGS = 20_000  # of one user
MOST_STUDIED = 1_000  # questions, similar items, or items in a list that is explained or diversified
NUMBERS: Any = (float, int, Real)  # the built-in types first: checking for them is far quicker

ItemId = str | int
# {id: rating}, (id, rating) pairs or {"item_id", "rating"} of which the last wins, or the ids of liked items
Ratings = Mapping[Any, float | None] | Iterable[tuple[ItemId, float | None] | Mapping[str, Any] | ItemId]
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


def read_id(item_id: Any, field: str) -> str:
    if isinstance(item_id, str):
        return item_id
    if isinstance(item_id, Integral) and not isinstance(item_id, bool):
        return str(item_id)
    raise UserError(f"an item id is text or a whole number, not {item_id!r}", field)


def read_ids(item_ids: Iterable[ItemId], field: str) -> list[str]:
    if isinstance(item_ids, str) or not isinstance(item_ids, Iterable):
        raise UserError(f"{field} must be a list of item ids, not {item_ids!r}", field)
    return [read_id(item_id, field) for item_id in item_ids]


def read_ratings(ratings: Ratings, scale: Scale | None) -> dict[str, float]:
    """By item id. A bare id is a like: the top of the scale."""
    low, high = (scale.levels[0], scale.levels[-1]) if scale else (1.0, 1.0)
    checked = {}
    for item_id, rating in ratings.items() if type(ratings) is dict else _pairs(ratings, high):
        if rating is None and scale is None:
            rating = high
        if not isinstance(rating, NUMBERS) or not low <= rating <= high:
            raise UserError(f"item {item_id!r} is rated {rating!r}: {_expected(scale)}", "ratings")
        checked[item_id if type(item_id) is str else read_id(item_id, "ratings")] = rating
    if len(checked) > MOST_RATINGS:
        raise UserError(f"{len(checked):,} ratings are too many: send the latest {MOST_RATINGS:,}", "ratings")
    return checked


def _pairs(ratings: Any, like: float) -> Iterable[Any]:
    if hasattr(ratings, "columns") or isinstance(ratings, str) or not isinstance(ratings, Iterable):
        raise UserError("ratings must be {item id: rating} or a list of liked item ids", "ratings")
    if hasattr(ratings, "items"):  # a mapping, or a pandas Series by item id
        return ratings.items()
    return [
        (entry.get("item_id"), entry.get("rating"))
        if isinstance(entry, dict)
        else (entry if isinstance(entry, tuple | list) and len(entry) == 2 else (entry, like))
        for entry in ratings
    ]


def _expected(scale: Scale | None) -> str:
    if scale is None:
        return "this model learned from purchases or clicks, so give the liked items without ratings"
    return f"give a number from {scale.low:g} to {scale.high:g}"


def read_history(
    ratings: Ratings, profile: Mapping[str, Any] | None, rows: Mapping[str, int], codebook: Codebook
) -> tuple[History, list[str]]:
    """One user's history and the ids that `rows` lacks. It is in catalogue order, so no other can matter."""
    checked = read_ratings(ratings, codebook.scale)
    known = sorted((rows[item_id], rating) for item_id, rating in checked.items() if item_id in rows)
    unknown = [] if len(known) == len(checked) else [item_id for item_id in checked if item_id not in rows]
    items, given = zip(*known or [(BLANK, 0)], strict=True)
    codes = np.array([_read_profile(profile, codebook.user_vocabulary)])
    return History.of(np.array([items]), np.array([given], np.float32), codes), unknown


def _read_profile(profile: Mapping[str, Any] | None, vocabulary: Vocabulary) -> list[int]:
    if profile is None:
        return [MISSING] * vocabulary.slots
    if not isinstance(profile, Mapping):
        raise UserError("profile must be {user field: value}", "profile")
    names = [codes.field.name for codes in vocabulary.fields]
    return vocabulary.encode(by_field(profile, names, "users", "profile"))
