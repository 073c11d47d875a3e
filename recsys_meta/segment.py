"""Reads a message of Segment or RudderStack, live or from an export, by their e-commerce specification."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.schema import kind_name
from recsys_meta.visitors import Link

TYPES = ("track", "identify", "alias", "page", "screen", "group")
ITEM_KEYS = ("product_id", "productId", "sku", "id")  # the first that a product has is its id
TIME_KEYS = ("timestamp", "originalTimestamp", "receivedAt")

# The events that are read. Their names are the kinds, and each has its usual role.
PURCHASE = "order_completed"
WITH_QUANTITIES = (PURCHASE, "order_refunded", "order_cancelled", "product_added", "product_removed")
KINDS = (
    *WITH_QUANTITIES,
    "product_list_viewed",
    "product_viewed",
    "product_clicked",
    "product_added_to_wishlist",
    "product_removed_from_wishlist",
)


class Event(NamedTuple):
    """It has a `user_id`, a `visitor_id` or both."""

    user_id: str | None
    visitor_id: str | None
    item_id: str
    event: str  # one of `KINDS`
    timestamp: str | float | None  # as the message has it, unchecked
    amount: float | None  # the quantity
    event_id: str | None  # the same when the message is sent again
    order_id: str | None
    revenue: float | None  # of a purchase: its price times its quantity
    list_id: str | None
    product: Mapping[str, Any]  # all that the message says of the item, such as its name


class Content(NamedTuple):
    events: Sequence[Event] = ()
    links: Sequence[Link] = ()


def is_message(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and record.get("type") in TYPES
        and bool({"userId", "anonymousId"} & set(record))
    )


def read_message(message: Mapping[str, Any], item_keys: Sequence[str] = ITEM_KEYS) -> Content:
    """It never fails. A message of another kind gives nothing, and nor does a product without an id."""
    user_id, visitor_id = _id(message, "userId"), _id(message, "anonymousId")
    if message.get("type") == "alias":
        return Content(links=_links(_id(message, "previousId"), user_id))
    if message.get("type") == "identify":
        return Content(links=_links(visitor_id, user_id))
    if message.get("type") != "track" or not (user_id or visitor_id):
        return Content()
    events = list(_events(message, user_id, visitor_id, item_keys))
    return Content(events, _links(visitor_id, user_id) if events else ())


def time_of(message: Mapping[str, Any]) -> str | float | None:
    times = (message.get(key) for key in TIME_KEYS)
    return next((time for time in times if time and isinstance(time, str | int | float)), None)


def _events(
    message: Mapping[str, Any], user_id: str | None, visitor_id: str | None, item_keys: Sequence[str]
) -> Iterator[Event]:
    name, properties = message.get("event"), message.get("properties")
    if not isinstance(name, str) or not isinstance(properties, dict):
        return
    kind = kind_name(name).replace("canceled", "cancelled")
    if kind not in KINDS:
        return
    products = properties.get("products")
    if not isinstance(products, list):
        is_of_many = kind.startswith(("order_", "product_list_"))
        products = [] if is_of_many else [properties]
    message_id = _id(message, "messageId")
    for place, product in enumerate(products):
        if not isinstance(product, dict) or not (item_id := _id(product, *item_keys)):
            continue
        quantity = _number(product.get("quantity")) if kind in WITH_QUANTITIES else None
        price = _number(product.get("price")) if kind == PURCHASE else None
        yield Event(
            user_id=user_id,
            visitor_id=visitor_id,
            item_id=item_id,
            event=kind,
            timestamp=time_of(message),
            amount=quantity,
            event_id=message_id and f"{message_id}:{place}",
            order_id=_id(properties, "order_id", "orderId"),
            revenue=None if price is None else _number(price * (1 if quantity is None else quantity)),
            list_id=_id(properties, "list_id", "listId"),
            product=product,
        )


def _links(visitor_id: str | None, user_id: str | None) -> list[Link]:
    return [Link(visitor_id, user_id)] if visitor_id and user_id and visitor_id != user_id else []


def _id(record: Mapping[str, Any], *keys: str) -> str | None:
    """The first of these that the record has, and that is not a placeholder such as "null"."""
    for key in keys:
        if record.get(key) is not None:
            try:
                return read_id(record[key])
            except UserError:
                continue
    return None


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
