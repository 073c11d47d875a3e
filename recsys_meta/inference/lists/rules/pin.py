"""One item in one place."""

from typing import Literal

from pydantic import Field

from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.lists.row import Row
from recsys_meta.inference.lists.rules.base import Rule
from recsys_meta.schema import ITEM_ID


class Pin(Rule, coerce_numbers_to_str=True):
    """Puts an item at a position, for every user who may be given it."""

    type: Literal["pin"] = "pin"
    item_id: str = Field(max_length=256)
    position: int = Field(1, ge=1, description="From 1.")

    turn = -1  # its place is fixed, so the others work around it

    def check(self, catalogue: Catalogue) -> None:
        if catalogue.own_id(self.item_id, ITEM_ID) not in catalogue.rows:
            raise UserError(f"item {self.item_id!r} is not in the catalogue", ITEM_ID)

    def conflict(self, k: int, earlier: list[Rule]) -> str | None:
        if self.position > k:
            return f"position {self.position} is beyond a row of {k}"
        for other in earlier:
            if isinstance(other, Pin) and other.position == self.position:
                return f"item {other.item_id!r} is pinned at position {self.position} already"
            if isinstance(other, Pin) and other.item_id == self.item_id:
                return f"item {self.item_id!r} is pinned at position {other.position} already"
        return None

    def take_slots(self, row: Row) -> str | None:
        if self.position > row.k:
            return f"position {self.position} is beyond a row of {row.k}"
        [item] = row.catalogue.rows_of([self.item_id], ITEM_ID)
        if row.put(item, self.position - 1):
            return None
        return f"item {self.item_id!r} is filtered out, withdrawn, hidden for this user or listed elsewhere"
