"""What a user may decide about a dataset. What is left as None is inferred from the data."""

import math
from dataclasses import dataclass, field
from typing import cast

from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.roles import ROLE_NAMES, RoleName
from recsys_meta.schema import kind_name

MIN_RATINGS, SUPPORT = 30, 10
TIME_UNITS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}


def read_bounds(scale: str | None) -> tuple[float, float] | None:
    if scale is None:
        return None
    try:
        low, high = map(float, scale.split(":"))
    except ValueError:
        raise UserError(f"a scale is written MIN:MAX, as in 1:5, not {scale!r}", "scale") from None
    return low, high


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
    roles: dict[str, str] = field(default_factory=dict)  # by kind, in place of those that names suggest
    not_products: tuple[str, ...] = ()  # item ids, beyond those that are named like postage or a fee
    products: tuple[str, ...] = ()  # item ids that stay, whatever their names
    time_unit: str | None = None  # what the numbers in the time column count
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
        if self.time_unit not in (None, *TIME_UNITS):
            raise UserError(
                f"times cannot count {self.time_unit!r}: choose from {', '.join(TIME_UNITS)}", "time_unit"
            )
        for kind, role in self.roles.items():
            if role not in ROLE_NAMES or not kind_name(kind):
                choices = ", ".join(ROLE_NAMES)
                raise UserError(f"{kind}={role} is no kind with a role: choose from {choices}", "roles")
        for kind, role in [*self.roles.items(), *((kind, "negative") for kind in self.negative)]:
            if (other := self.given_roles[kind_name(kind)]) != role:
                raise UserError(f"{kind} cannot be both {role} and {other}", "roles")
        if both := set(map(read_id, self.products)) & set(map(read_id, self.not_products)):
            raise UserError(f"{min(both)} cannot be both a product and none", "products")

    @property
    def given_roles(self) -> dict[str, RoleName]:
        """By the name of the kind."""
        given = self.roles | dict.fromkeys(self.negative, "negative")
        return {kind_name(kind): cast(RoleName, role) for kind, role in given.items()}
