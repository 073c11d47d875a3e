"""Says what a user did with an item, in words that a shop could print."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from recsys_meta.inference.history.events import UserHistory, label_of
from recsys_meta.inference.history.reading import INTEREST, NEGATIVE, TAKEN, Reading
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
        items, self._places, self._standings = reading.telling(history.events, until)
        self._items = items.tolist()
        self.liked = set(items[self._standings & NEGATIVE == 0].tolist())
        self._deeds: dict[int, Deed] = {}  # those that were asked for

    def of(self, item: int) -> Deed:
        if item not in self._deeds:
            self._deeds[item] = self._deed(item)
        return self._deeds[item]

    def _deed(self, item: int) -> Deed:
        at = self._items.index(item)
        event, standing = self._history.events[self._places.item(at)], self._standings.item(at)
        kind = self._kind(event)
        wording = self._wording(event, standing, kind or "")
        return Deed(wording, kind, not standing & NEGATIVE, bool(standing & TAKEN))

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
            return f"rated {{}} {float(event['rating']):g} out of {scale.high:g}"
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
