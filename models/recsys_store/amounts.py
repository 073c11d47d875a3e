"""Adds up each user's revenue, orders or clicks, with the meanings that they have in a placement's report."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from recsys_meta.schema import kind_name
from recsys_store.attribution import refunded
from recsys_store.checked import Action

CLICKED = re.compile(r"(^|_)(click(ed|s)?|select(ed)?|tap(ped)?)(_|$)")


class Deed(NamedTuple):
    """An event of a user in an experiment."""

    action: Action | None
    user_id: str
    item_id: str
    kind: str | None
    amount: float | None
    list_id: str | None
    order_id: str | None
    revenue: float | None


def revenue_by_user(deeds: Iterable[Deed]) -> Mapping[str, float]:
    """Less the refunds of these very purchases. The deeds are in the order of their arrival."""
    revenue: dict[str, float] = defaultdict(float)
    left: dict[tuple[str, str, str | int], tuple[float, float]] = {}  # the quantity and revenue of each line
    latest_order: dict[tuple[str, str], str | int] = {}
    for number, deed in enumerate(deeds):
        pair = deed.user_id, deed.item_id
        if deed.action == "purchase":
            order = latest_order[pair] = deed.order_id or number
            quantity, value = left.get((*pair, order), (0, 0))
            left[*pair, order] = quantity + (deed.amount or 1), value + (deed.revenue or 0)
            revenue[deed.user_id] += deed.revenue or 0
        elif (
            deed.action == "refund" and (line := (*pair, deed.order_id or latest_order.get(pair, ""))) in left
        ):
            quantity, value = left[line]
            quantity_back, value_back = refunded(deed.amount, deed.revenue, quantity, value)
            left[line] = quantity - quantity_back, value - value_back
            revenue[deed.user_id] -= value_back
    return revenue


def orders_by_user(deeds: Iterable[Deed]) -> Mapping[str, float]:
    """A purchase without an `order_id` is an order of its own."""
    purchases = (deed for deed in deeds if deed.action == "purchase")
    orders = {(deed.user_id, deed.order_id or number) for number, deed in enumerate(purchases)}
    return Counter(user_id for user_id, _ in orders)


def clicks_by_user(deeds: Iterable[Deed], all_lists_have_ids: bool) -> Mapping[str, float]:
    """Events that are named as clicks and, where every arm could give one, any look that has a `list_id`."""
    return Counter(
        deed.user_id
        for deed in deeds
        if deed.action == "click"
        and ((deed.list_id and all_lists_have_ids) or CLICKED.search(kind_name(deed.kind or "")))
    )
