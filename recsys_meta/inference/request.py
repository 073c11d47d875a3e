"""What a caller asks for, and how it is checked and turned into arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK, NEW_USER, Support
from recsys_meta.data.schema import Scale
from recsys_meta.errors import UserError

MOST_RATINGS = 20_000  # of one user

ItemId = str | int
# {id: rating}, (id, rating) pairs of which the last wins, or the ids of liked items
Ratings = Mapping[Any, float | None] | Iterable[tuple[ItemId, float | None] | ItemId]
Sort = Literal["relevance", "rating"]
Adaptation = Literal["shortcut", "rehearsed"]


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

    def check(self) -> None:
        if not isinstance(self.k, int | Integral) or self.k < 1:
            raise UserError(f"k must be a whole number of at least 1, not {self.k!r}", "k")
        if self.sort not in ("relevance", "rating"):
            raise UserError(f"sort must be 'relevance' or 'rating', not {self.sort!r}", "sort")
        if not isinstance(self.diversity, float | Real) or not 0 <= self.diversity <= 1:
            raise UserError(f"diversity must be from 0 to 1, not {self.diversity!r}", "diversity")
        if self.adaptation not in ("shortcut", "rehearsed"):
            raise UserError(
                f"adaptation must be 'shortcut' or 'rehearsed', not {self.adaptation!r}", "adaptation"
            )


class User(NamedTuple):
    """Checked ratings of known items, in catalogue order so that the order given cannot matter."""

    rows: list[int]
    ratings: list[float]
    profile: list[int]
    unknown_items: list[str]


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
    low, high = (scale.low, scale.high) if scale else (1.0, 1.0)
    pairs: Iterable[Any]
    if hasattr(ratings, "items"):
        pairs = ratings.items()
    elif isinstance(ratings, Iterable) and not isinstance(ratings, str):
        pairs = (entry if isinstance(entry, tuple | list) else (entry, high) for entry in ratings)
    else:
        raise UserError("ratings must be {item id: rating} or a list of liked item ids", "ratings")
    checked = {}
    for item_id, rating in pairs:
        if rating is None and scale is None:
            rating = high
        if not isinstance(rating, int | float | Real) or not low <= rating <= high:
            raise UserError(f"item {item_id!r} is rated {rating!r}: {_expected(scale)}", "ratings")
        checked[read_id(item_id, "ratings")] = rating
    if len(checked) > MOST_RATINGS:
        raise UserError(f"{len(checked):,} ratings are too many: send the latest {MOST_RATINGS:,}", "ratings")
    return checked


def _expected(scale: Scale | None) -> str:
    if scale is None:
        return "this model learned from purchases or clicks, so give the liked items without ratings"
    return f"give a number from {scale.low:g} to {scale.high:g}"


def as_support(users: Sequence[User]) -> Support[np.ndarray]:
    lengths = np.array([len(user.rows) for user in users])
    mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    items, ratings = np.full(mask.shape, BLANK), np.zeros(mask.shape, np.float32)
    items[mask] = [row for user in users for row in user.rows]
    ratings[mask] = [rating for user in users for rating in user.ratings]
    profiles = np.array([user.profile for user in users])
    return Support(items, ratings, mask.astype(np.float32), profiles, np.full(len(users), NEW_USER))
