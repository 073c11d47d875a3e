"""What every rule can do."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, ClassVar, Protocol, Self

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, model_validator

from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.lists.row import LastSlots, Row
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.storage import Record

if TYPE_CHECKING:
    from recsys_meta.inference.lists.batch import Query

Moment = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class Limit(Protocol):
    """Keeps count of one row as it fills, and says which items it has no more room for."""

    def admits(self, item: int) -> bool: ...

    def add(self, item: int) -> None: ...

    def open_items(self) -> np.ndarray:
        """bool [items]: those that it still admits."""


class Rule(Record):
    """A rule overrides the hooks that it needs; the others do nothing. None can list a filtered item."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, allow_inf_nan=False)

    type: str  # a subclass makes it a `Literal`: the rule's name in JSON
    starts: Moment | None = Field(
        None, alias="from", description="Before this it does nothing. UTC by default."
    )
    until: Moment | None = Field(None, description="From this moment on it does nothing.")

    turn: ClassVar[int] = 0  # rules take their slots in this order, and then in the order given
    reads_showings: ClassVar[bool] = False  # whether it needs a request's `showings`

    @model_validator(mode="after")
    def _has_a_span(self) -> Self:
        if self.starts and self.until and self.starts >= self.until:
            raise ValueError("`from` must be before `until`")
        return self

    def holds_at(self, moment: float) -> bool:
        has_started = self.starts is None or self.starts.timestamp() <= moment
        return has_started and (self.until is None or moment < self.until.timestamp())

    def overlaps(self, other: "Rule") -> bool:
        """Whether both hold at some moment."""
        starts = [rule.starts for rule in (self, other) if rule.starts]
        ends = [rule.until for rule in (self, other) if rule.until]
        return not starts or not ends or max(starts) < min(ends)

    def check(self, catalogue: Catalogue) -> None:
        """Raise a `UserError` if it names a field or an item that the catalogue lacks."""

    @property
    def impression_days(self) -> float:
        """How far back it needs the user's impressions in their history."""
        return 0

    def conflict(self, k: int, earlier: list["Rule"]) -> str | None:
        """Why it can never hold in a row of k items, beside earlier rules that hold at the same time."""
        return None

    def left_out(self, query: "Query") -> list[int]:
        """Catalogue rows that this user is not to be given."""
        return []

    def log_factors(self, catalogue: Catalogue) -> np.ndarray | None:
        """float32 [items]: the logarithm of what it multiplies each item's chance by."""
        return None

    def limit(self, catalogue: Catalogue) -> Limit | None:
        return None

    def last_slots(self, query: "Query", scorer: Scorer) -> LastSlots | None:
        """Slots that it fills after the rest of the row, which then stays in its order."""
        return None

    def take_slots(self, row: Row) -> str | None:
        """Before the rest of the row is filled. If it must give way, it returns why."""
        return None
