"""Says what a user did with an item, in words that a shop could print."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from recsys_meta.inference.history.events import UserHistory, label_of
from recsys_meta.inference.history.reading import CANCELLED, INTEREST, NEGATIVE, TAKEN, Reading
from recsys_meta.roles import is_purchase
from recsys_meta.schema import PLAIN, Manifest, kind_name

# For a kind of event whose name holds the pattern. {} stands for the item.
WORDINGS = {
    "cart|basket|bag|product_added|checkout": "put {} in your cart",
    "wish|fav|save|bookmark": "saved {}",
    "like": "liked {}",
    "share": "shared {}",
    "comment": "commented on {}",
    "follow": "followed {}",
    "read": "read {}",
    "play|listen|stream": "played {}",
    "watch": "watched {}",
    "review": "reviewed {}",
    "view|click|select|visit|open|detail|pv": "viewed {}",
}
NEGATIVE_WORDINGS = {"return|refund|retoure": "returned {}", "cancel|void|storn": "cancelled {}"}


class Deed(NamedTuple):
    wording: str  # follows "you", as in "bought {}"
    kind: str | None  # the name of the event's kind, if it has one
    is_liked: bool
    is_taken: bool


class Deeds:
    """Of one user: for each of their items, the event that says most. A purchase says more than a view."""

    def __init__(self, history: UserHistory, until: float, reading: Reading, dataset: Manifest) -> None:
        self._history, self._dataset = history, dataset
        self._standings = reading.judge(history.events, until).standings
        events = history.events
        is_negative = self._standings & NEGATIVE > 0
        is_taken = self._standings & TAKEN > 0
        order = np.lexsort((events["time"], events["has_stars"], is_taken, is_negative))  # the last key leads
        order = order[self._standings[order] != CANCELLED]
        self._places = dict(zip(events["item"][order].tolist(), order.tolist(), strict=True))  # the last wins
        self._deeds: dict[int, Deed] = {}  # those that were asked for

    def __contains__(self, item: int) -> bool:
        return item in self._places

    @cached_property
    def liked(self) -> set[int]:
        if not (is_negative := self._standings & NEGATIVE).any():
            return set(self._places)
        return {item for item, place in self._places.items() if not is_negative[place]}

    def of(self, item: int) -> Deed:
        if item not in self._deeds:
            self._deeds[item] = self._deed(item)
        return self._deeds[item]

    def _deed(self, item: int) -> Deed:
        event, standing = self._history.events[self._places[item]], int(self._standings[self._places[item]])
        kind = self._kind(event)
        return Deed(
            self._wording(event, standing, kind or ""), kind, not standing & NEGATIVE, bool(standing & TAKEN)
        )

    def _kind(self, event: np.void) -> str | None:
        if event["kind"] != PLAIN:
            return self._dataset.kinds[event["kind"] - 1].name
        unseen = (
            kind_name(kind) for kind in self._history.unknown_events if label_of(kind) == event["label"]
        )
        return next(unseen, None)

    def _wording(self, event: np.void, standing: int, kind: str) -> str:
        scale = self._dataset.scale
        if scale and event["has_stars"] and standing & TAKEN:
            return f"rated {{}} {event['rating']:g} out of {scale.high:g}"
        if standing & NEGATIVE:
            return _by_name(kind, is_negative=True) or (
                "returned {}" if event["amount"] < 0 else "turned {} down"
            )
        if is_purchase(kind) or (standing & TAKEN and not kind and self._dataset.has_purchases):
            return "bought {}"
        return _by_name(kind) or ("showed interest in {}" if standing & INTEREST else "chose {}")


@lru_cache
def _by_name(kind: str, is_negative: bool = False) -> str | None:
    wordings = NEGATIVE_WORDINGS if is_negative else WORDINGS
    return next((wording for pattern, wording in wordings.items() if re.search(pattern, kind)), None)
