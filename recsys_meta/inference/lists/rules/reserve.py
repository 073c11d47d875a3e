"""Slots that are kept for certain items."""

from typing import Any, Literal

from pydantic import Field

from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.lists.row import Row
from recsys_meta.inference.lists.rules.base import Rule


class Reserve(Rule):
    """At least so many items that match, the best of them. They stand where their scores put them."""

    type: Literal["reserve"] = "reserve"
    where: dict[str, Any] = Field(min_length=1)
    slots: int = Field(ge=1)

    def check(self, catalogue: Catalogue) -> None:
        catalogue.filter.matching(self.where)

    def conflict(self, k: int, earlier: list[Rule]) -> str | None:
        return f"{self.slots} slots are more than a row of {k} has" if self.slots > k else None

    def take_slots(self, row: Row) -> str | None:
        matching = row.catalogue.filter.matching(self.where)
        present = sum(bool(matching[item]) for item in row.items)
        present += row.claim(self.slots - present, matching)
        if present < self.slots:
            return (
                f"only {present} of its {self.slots} slots could be filled within the filters and other rules"
            )
        return None
