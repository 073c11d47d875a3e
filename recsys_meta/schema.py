"""Column names, and the manifest that describes a dataset."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from enum import IntEnum
from typing import Any, Literal

from pydantic import model_validator

from recsys_meta.errors import UserError
from recsys_meta.roles import NEGATIVE, RoleName, is_purchase, usual_role
from recsys_meta.storage import Record

USER_ID, ITEM_ID, RATING, TIMESTAMP, TITLE = "user_id", "item_id", "rating", "timestamp", "title"
EVENT, AMOUNT, SESSION = "event", "amount", "session"
STORED_ID = "stored_id"  # the service's id of an event, in its database, its archive and a dataset
NOT_STORED = 0  # that of an event which only the files hold
CLAIMED_TIME = "claimed_time"  # a time in the future that a client gave, for which the arrival stands in
PLAIN = 0  # the code of an event whose kind is not given, or not known
NO_SESSION = -1
# Reasons in `Manifest.dropped`.
ONLY_SHOWN, NOT_A_PRODUCT, UNKNOWN_ITEM = "only shown", "not a product", "unknown item"


class Period(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


class Field(Record):
    """Of users or items. Its column holds strings, lists of strings, floats, prose or lists of float32."""

    name: str
    kind: Literal["single", "multi", "numeric", "text", "vector"]

    @property
    def is_content(self) -> bool:
        """Whether it is read as a whole, and has no values to count or filter by."""
        return self.kind in ("text", "vector")


def field_name(column: str) -> str:
    return "_".join(column.lower().split())


def by_field(given: Mapping[str, Any], known: Collection[str], owners: str, argument: str) -> dict[str, Any]:
    """The given values under the `known` names of fields, whether written "Sport Kind" or "sport_kind"."""
    names = {field_name(name): name for name in known}
    found = {name if name in known else names.get(field_name(str(name)), name): given[name] for name in given}
    if unknown := [name for name in found if name not in known]:
        listed = ", ".join(known) or "none"
        raise UserError(f"{owners} have no field {unknown[0]!r}: they have {listed}", argument)
    return found


class Scale(Record):
    """The ratings that can be given: 2 to 101 ascending levels. Ratings may fall between them."""

    levels: tuple[float, ...]
    liked_from: float

    @property
    def low(self) -> float:
        return self.levels[0]

    @property
    def high(self) -> float:
        return self.levels[-1]


def kind_name(text: str) -> str:
    """One spelling of "Add to cart", "addToCart" and "ADD-TO-CART"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


class EventKind(Record):
    """Such as a view, a purchase or a return. Its code is 1 + its place in `Manifest.kinds`."""

    name: str  # from `kind_name`
    events: int  # in the dataset, which holds none that were only shown
    role: RoleName
    goal: bool  # lists aim at it

    @property
    def negative(self) -> bool:
        return self.role == "negative"


class Dropped(Record):
    """The rows left out for one reason."""

    rows: int
    examples: tuple[str, ...]  # where the first few are, as "ratings.csv line 7"


class Manifest(Record):
    name: str
    hash: str  # of the content: equal data and settings give an equal hash
    scale: Scale | None  # None for purchases or clicks, whose rating is 1, or 0 for a negative event
    item_fields: tuple[Field, ...]
    user_fields: tuple[Field, ...]
    support: int
    min_ratings: int
    cuts: tuple[datetime, datetime] | None  # None when users were split at random, for lack of times
    ratings: int
    users: int
    items: int
    episodes: dict[str, int]  # by period: train, validation, test
    kinds: tuple[EventKind, ...] = ()
    has_purchases: bool = False  # then a view is a sign of interest, and the item may yet be bought
    not_products: tuple[str, ...] = ()  # ids of postage, fees and the like, which no catalogue takes in
    items_as_of: datetime | None = None  # when the team's item table was written; it outdates earlier changes
    is_posted: bool = False  # it began empty, and holds only what the service was sent
    rows_read: int = 0  # those kept as `ratings`, and those dropped
    dropped: dict[str, Dropped] = {}  # by reason
    notes: tuple[str, ...] = ()  # what was decided on the user's behalf

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        """Format 2 says of a kind only whether it is negative. Its role follows from its name."""
        kinds = stored.get("kinds", ()) if isinstance(stored, dict) else ()
        if not any(isinstance(kind, dict) and "negative" in kind for kind in kinds):
            return stored
        has_purchases = any(is_purchase(kind["name"]) for kind in kinds)
        upgraded = [kind_by_name(has_purchases=has_purchases, **kind) for kind in kinds]
        return stored | {"kinds": upgraded, "has_purchases": has_purchases}


def kind_by_name(name: str, events: int, negative: bool, goal: bool, has_purchases: bool) -> EventKind:
    """With its usual role, unless `negative` says otherwise. What was merely shown is no goal."""
    role = "negative" if negative else usual_role(name, has_purchases)
    if role == "negative" and not negative:  # the user has named it as a goal
        role = "taken"
    return EventKind(name=name, events=events, role=role, goal=goal and role != "shown")


def is_negative(kind: str | None, kinds: Iterable[EventKind]) -> bool:
    """Whether a kind speaks against its item. One that `kinds` lacks does if its name is a usual one."""
    name = kind_name(kind or "")
    known = (each.negative for each in kinds if each.name == name)
    return next(known, bool(NEGATIVE.search(name)))
