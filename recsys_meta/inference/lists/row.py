"""Fills one user's row under rules: first the slots that rules take, then the rest, best first."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from recsys_meta.inference.catalogue.catalogue import Catalogue

if TYPE_CHECKING:
    from recsys_meta.inference.lists.rules.base import Rule

# Limits pass some items over, so this many times the needed number are taken from the ranking at once.
LOOK_AHEAD = 3


class Best(Protocol):
    def __call__(
        self, count: int, among: np.ndarray | None, bonus: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows and scores of the user's best items in a mask. A bonus [items] only reorders them."""


class LastSlots(NamedTuple):
    """Slots at the end of a row, for the best items that the rest of it lacks."""

    slots: int
    tiers: list[np.ndarray]  # masks [items]. The next is turned to when one has no more
    bonus: np.ndarray  # [items]


class Slot(NamedTuple):
    item: int  # its catalogue row
    score: float
    rule: int | None  # the number of the rule that took the slot


class Row:
    """`rules` are by their number in the placement. Rules take slots through `put` and `claim`."""

    def __init__(self, k: int, rules: Mapping[int, "Rule"], best: Best, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.items: list[int] = []  # all that it holds so far, in no order
        self.notes: list[str] = []  # on the rules that gave way
        self.k, self._rules, self._best = k, rules, best
        self._limits = {number: limit for number, rule in rules.items() if (limit := rule.limit(catalogue))}
        self._fixed: dict[int, Slot] = {}  # by position, from 0
        self._claimed: list[Slot] = []
        self._rule: int | None = None  # whose turn it is
        self._was_limited: set[int] = set()  # the numbers of the limits that have passed an item over

    def fill(self, last_slots: Mapping[int, LastSlots], keeps_all: bool = False) -> list[Slot]:
        """In order. `last_slots` are by rule. With `keeps_all`, what the limits pass over comes last."""
        for number, rule in sorted(self._rules.items(), key=lambda pair: pair[1].turn):
            self._rule = number
            if why := rule.take_slots(self):
                self._note(number, f"gave way: {why}")
        self._rule = None
        kept_free = sum(last.slots for last in last_slots.values())
        slots = self._take(self.k - kept_free - len(self.items), None)
        for claimed in sorted(self._claimed, key=_rank):
            slots.insert(sum(_rank(slot) < _rank(claimed) for slot in slots), claimed)
        if last_slots:
            at_the_end = [
                slot for number, last in last_slots.items() for slot in self._take_last(number, last)
            ]
            slots += self._take(self.k, None) + at_the_end
        if len(self.items) < self.k:
            for number in sorted(self._was_limited):
                outcome = "moved items to the end" if keeps_all else "left the row short"
                self._note(number, f"{outcome}: no other item is within it")
            if keeps_all:
                self._limits = {}
                slots += self._take(self.k, None)
        for position, slot in sorted(self._fixed.items()):
            slots.insert(position, slot)
        return slots

    def put(self, item: int, position: int) -> bool:
        """Whatever the limits say. False if the user may not be given the item, or the row has no room."""
        if item in self.items or position in self._fixed or position >= self.k:
            return False
        only = np.zeros(len(self.catalogue), bool)
        only[item] = True
        _, scores = self._best(1, only)
        if not len(scores):
            return False
        for number, limit in self._limits.items():
            if not limit.admits(item):
                self._note(number, f"gave way to {self._name(self._rule)}")
        self._fixed[position] = self._add(item, float(scores[0]))
        return True

    def claim(self, count: int, among: np.ndarray) -> int:
        """Slots for up to so many of the best items of a mask. Returns how many it got."""
        slots = self._take(count, among)
        self._claimed += slots
        return len(slots)

    def _take_last(self, number: int, last: LastSlots) -> list[Slot]:
        self._rule, slots = number, list[Slot]()
        for tier in last.tiers:
            slots += self._take(last.slots - len(slots), tier, last.bonus)
        self._rule = None
        return slots

    def _take(self, count: int, among: np.ndarray | None, bonus: np.ndarray | None = None) -> list[Slot]:
        """Up to so many more of the best items that the limits admit."""
        count, slots = min(count, self.k - len(self.items)), list[Slot]()
        while len(slots) < count:
            asked = len(self.items) + (count - len(slots)) * (LOOK_AHEAD if self._limits else 1)
            rows, scores = self._best(asked, among, bonus)
            held = set(self.items)
            for item, score in zip(rows.tolist(), scores.tolist(), strict=True):
                if item not in held and self._admits(item):
                    slots.append(self._add(item, score))
                    if len(slots) == count:
                        return slots
            if len(rows) < asked:
                break
            # However far down the next item is, it is the best of those that the limits still admit.
            masks = [limit.open_items() for limit in self._limits.values()]
            among = np.logical_and.reduce(masks if among is None else [among, *masks])
        return slots

    def _admits(self, item: int) -> bool:
        for number, limit in self._limits.items():
            if not limit.admits(item):
                self._was_limited.add(number)
                return False
        return True

    def _add(self, item: int, score: float) -> Slot:
        self.items.append(item)
        for limit in self._limits.values():
            limit.add(item)
        return Slot(item, score, self._rule)

    def _note(self, number: int, what: str) -> None:
        self.notes.append(f"{self._name(number)} {what}")

    def _name(self, number: int | None) -> str:
        assert number is not None
        return rule_name(number, self._rules[number])


def rule_name(number: int, rule: "Rule") -> str:
    return f"rules.{number} ({rule.type})"


def _rank(slot: Slot) -> tuple[float, int]:
    """Of equal scores the earlier catalogue row wins, as in any list."""
    return -slot.score, slot.item
