"""A posted event once it is checked, and what it means for the list that it came from."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from recsys_meta.inference.history.events import UNFAMILIAR
from recsys_meta.roles import LOOKED_AT, RATED, Role, is_purchase
from recsys_meta.schema import kind_name

RETRY_WINDOW = 600  # seconds in which an event with neither a time nor an id is known again by its content
CLOCK_MARGIN = 300  # seconds by which a client's clock may be slow
# Of the negative kinds, those that undo a purchase. A dislike or a removal from the cart does not.
REFUNDED = re.compile(r"return|refund|cancel|void|charge_?back|retoure|storn")

Action = Literal["impression", "click", "purchase", "refund"]


class Event(NamedTuple):
    """A row of `StoredEvent` or, if its action is "impression", a part of `StoredImpressions`."""

    identity: bytes
    dataset: str
    user_id: str
    item_id: str
    rating: float
    scale_low: float | None
    scale_high: float | None
    liked_from: float | None
    event: str | None
    amount: float | None
    timestamp: float
    claimed_time: float | None
    timed: bool
    received_at: float
    list_id: str | None
    order_id: str | None
    revenue: float | None
    is_private: (
        bool  # it shapes its own user's lists and counts in reports, but does nothing for others' lists
    )
    # The rest are not stored.
    by_content: bool  # only its content tells a retry
    action: Action | None
    client: bytes | None = None  # if a browser posted it: whose allowance it uses

    @property
    def pair(self) -> tuple[str, str, str]:
        return self.dataset, self.user_id, self.item_id


STORED_FIELDS = Event._fields[: Event._fields.index("by_content")]


def impressions_and_others(events: Sequence[Event]) -> tuple[list[Event], list[Event]]:
    shown = [each for each in events if each.action == "impression"]
    return shown, [each for each in events if each.action != "impression"]


@lru_cache(1_024)
def action_of(
    kind: str | None, role: int, has_purchases: bool, has_stars: bool, is_priced: bool, is_minus: bool
) -> Action | None:
    """A click counts only if it has a `list_id`.

    Args:
        kind, role: As it was posted, and as `Kinds` has looked it up.
        has_purchases: Of the dataset.
        has_stars: Whether the event has.
        is_priced: Whether it has a revenue or an order.
        is_minus: Whether its amount or revenue is below zero.
    """
    name = kind_name(kind or "")
    if role & Role.SHOWN and not has_stars:
        return "impression"
    if role & Role.NEGATIVE:
        return "refund" if REFUNDED.search(name) else None
    if role & Role.TAKEN:
        is_rating = has_stars or RATED.search(name)
        is_paid_for = is_priced and not LOOKED_AT.search(name)
        if is_purchase(name) or is_paid_for or (has_purchases and not is_rating):
            return "refund" if is_minus else "purchase"
        if has_purchases:
            return None
    return None if is_minus or role & (UNFAMILIAR | Role.SHOWN) else "click"
