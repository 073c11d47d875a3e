"""The counters behind reports. They rise in the transaction that stores what they count."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from recsys_store.database import Execute, insert_rows

DAY = 86_400  # seconds
FIGURES = "lists", "impressions", "clicks", "orders", "revenue"
TICK = 1e-5  # seconds by which `ItemTotal.changed_at` rises at least

Facet = Literal["all", "item", "position", "new"]
Figure = Literal["lists", "impressions", "clicks", "orders", "revenue"]


class Key(NamedTuple):
    """Of a `Tally`."""

    day: int
    dataset: str
    placement: str
    facet: Facet = "all"
    value: str = ""


class Slot(NamedTuple):
    """Where an item stood."""

    dataset: str
    placement: str
    item_id: str
    position: int  # from 1
    is_new: bool  # the model had not learned from any event of it

    def keys(self, day: int) -> list[Key]:
        """Of the tallies in which it counts."""
        facets: dict[Facet, str] = {"all": "", "item": self.item_id, "position": str(self.position)}
        if self.is_new:
            facets["new"] = ""
        return [Key(day, self.dataset, self.placement, facet, value) for facet, value in facets.items()]


def day_of(moment: float) -> int:
    return int(moment // DAY)


class Increments:
    """Gathers what one transaction adds, so that each counter is written once."""

    def __init__(self) -> None:
        self._added: dict[Key, dict[str, float]] = defaultdict(lambda: dict.fromkeys(FIGURES, 0))
        self._item_totals: dict[tuple[str, str], tuple[int, int]] = {}  # by dataset and item

    def add(self, keys: Iterable[Key], figure: Figure, amount: float = 1) -> None:
        for key in keys:
            self._added[key][figure] += amount

    def add_to_item(self, slot: Slot, impressions: int = 0, clicks: int = 0) -> None:
        """To the totals by which `explore` judges it."""
        item = slot.dataset, slot.item_id
        shown, clicked = self._item_totals.get(item, (0, 0))
        self._item_totals[item] = shown + impressions, clicked + clicks

    def write(self, execute: Execute) -> None:
        """Under the database's `tally_lock`."""
        rows = [(*key, *added.values()) for key, added in self._added.items()]
        on_conflict = f"ON CONFLICT ({', '.join(Key._fields)}) DO UPDATE SET {_sums('tallies', FIGURES)}"
        insert_rows(execute, "tallies", (*Key._fields, *FIGURES), rows, on_conflict)
        self._write_item_totals(execute)

    def _write_item_totals(self, execute: Execute) -> None:
        if not self._item_totals:
            return
        [(last_change,)] = execute("SELECT max(changed_at) FROM item_totals", ()).fetchall()
        changed_at = max(time.time(), (last_change or 0) + TICK)
        rows = [(*item, *figures, changed_at) for item, figures in self._item_totals.items()]
        on_conflict = f"""ON CONFLICT (dataset, item_id) DO UPDATE
            SET {_sums("item_totals", ("impressions", "clicks"))}, changed_at = excluded.changed_at"""
        columns = "dataset", "item_id", "impressions", "clicks", "changed_at"
        insert_rows(execute, "item_totals", columns, rows, on_conflict)


def _sums(table: str, columns: Iterable[str]) -> str:
    return ", ".join(f"{column} = {table}.{column} + excluded.{column}" for column in columns)
