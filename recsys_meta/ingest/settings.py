"""What a user may decide about a dataset. What is left as None is inferred from the data."""

import math
from dataclasses import dataclass

from recsys_meta.errors import UserError

MIN_RATINGS, SUPPORT = 30, 10


@dataclass(frozen=True)
class Settings:
    name: str
    min_ratings: int | None = None
    support: int | None = None
    scale: tuple[float, float] | None = None
    liked_from: float | None = None
    day_first: bool | None = None  # whether 01/02/2024 is the first of February
    seed: int = 0  # of the split by user and each user's order, for ratings without times
    negative: tuple[str, ...] = ()  # kinds of event, beyond the usual ones
    goal: tuple[str, ...] = ()  # kinds of event; by default all that are not negative
    not_rated: tuple[float, ...] = ()  # values of the rating column
    drop_bad_rows: bool = False  # however many they are
    own_data: bool = True  # False for a publisher's, which keeps the paper's `min_ratings` however sparse

    def __post_init__(self) -> None:
        if self.support is not None and self.support < 1:
            raise UserError("the support needs at least 1 rating", "support")
        if self.min_ratings is not None and self.min_ratings <= (self.support or 1):
            raise UserError(
                f"a minimum of {self.min_ratings} ratings leaves no query after a support of "
                f"{self.support or 1}: raise the minimum or lower the support",
                "min_ratings",
            )
        if self.scale and not -math.inf < self.scale[0] < self.scale[1] < math.inf:
            raise UserError("a scale runs from a lower number to a higher one, as in 1:5", "scale")
