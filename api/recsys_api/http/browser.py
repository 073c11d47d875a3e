"""A browser acts only for itself. Here is whom it has proved, and what it may say in that user's name."""

import ipaddress
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

from jwt import InvalidTokenError
from pydantic import BaseModel

from recsys_api.http.errors import BadTokenError, ForbiddenError
from recsys_api.http.tokens import Tokens
from recsys_meta.ids import read_id
from recsys_meta.inference.history.events import Kinds
from recsys_meta.roles import Role
from recsys_meta.schema import EVENT, ITEM_ID, PLAIN, USER_ID, kind_name

VISITOR_HEADER, CUSTOMER_HEADER = "X-Visitor-Token", "X-Customer-Token"
IPV6_PREFIX = 56  # bits: a household is often given all the addresses that share so many

# What is not named here is refused, so that a new field is closed to browsers until someone opens it.
EVENT_FIELDS = {USER_ID, ITEM_ID, EVENT, "list_id", "event_id"}
PAGE_FIELDS = {
    *("placements", "user_id", "dataset", "item_ids", "after"),
    *("where", "only", "exclude", "hide", "k", "fields", "diversity", "ratings", "profile"),
}
# A browser names no new kinds, which would end up in the next dataset.
LOOKS = "view", "click", "read", "play", "view_item", "select_item", "product_viewed", "product_clicked"
USUAL_KINDS = "impression", "view_item_list", *LOOKS, "add_to_cart", "wishlist", "add_to_wishlist"

Claim = TypeVar("Claim")


class Browser:
    """It raises unless each token that it was sent is sound."""

    def __init__(self, address: str, headers: Mapping[bytes, bytes], tokens: Tokens) -> None:
        self._address, self._tokens = address, tokens
        self.visitor_id = _read_token(headers, VISITOR_HEADER, tokens.read_visitor)
        self.customer = _read_token(headers, CUSTOMER_HEADER, tokens.read_customer)

    def client(self, dataset: str) -> bytes:
        """Whose allowance its events use. Anyone can make up visitors, but only the shop makes customers."""
        who = f"customer {self.customer.user_id}" if self.customer else _network(self._address)
        return self._tokens.pseudonym(f"{dataset} {who}")

    def user_in(self, dataset: str, claimed: Iterable[str | int] = ()) -> str | None:
        """The user whom it has proved, if any. Each `claimed` id must be theirs."""
        if self.customer and self.customer.dataset != dataset:
            raise ForbiddenError(f"this token is not for the dataset {dataset}", CUSTOMER_HEADER)
        user_id = self.customer.user_id if self.customer else self.visitor_id
        if any(read_id(each, USER_ID) != user_id for each in claimed):
            raise ForbiddenError(
                f"a browser acts only for the user in its {VISITOR_HEADER} or {CUSTOMER_HEADER}. "
                "For any other, a back end needs the key in the server's RECSYS_API_KEY",
                USER_ID,
            )
        return user_id

    def check_both(self, dataset: str, customer_id: str, visitor_id: str) -> None:
        self.user_in(dataset, [customer_id])
        if not self.customer or visitor_id != self.visitor_id:
            message = f"to merge, a browser needs both users' tokens: {VISITOR_HEADER} and {CUSTOMER_HEADER}"
            raise ForbiddenError(message, "visitor_id")


# The caller of the request being answered. None for a back end, which may act for anyone.
current_browser: ContextVar[Browser | None] = ContextVar("current_browser", default=None)


def has_token(headers: Mapping[bytes, bytes]) -> bool:
    return b"x-visitor-token" in headers or b"x-customer-token" in headers


def check_fields(given: Iterable[str], allowed: set[str]) -> None:
    for name in sorted(set(given) - allowed):
        raise ForbiddenError(f"{name}: only a back end, with the key in RECSYS_API_KEY, may give it", name)


def check_options(asked: BaseModel, allowed: set[str]) -> None:
    """A generated client may send every option, with its default."""
    fields = type(asked).model_fields
    others = asked.model_fields_set - allowed
    check_fields((name for name in others if getattr(asked, name) != fields[name].default), allowed)


def check_kind(kind: str | None, kinds: Kinds, has_purchases: bool) -> None:
    """What was shown, and interest. Where nothing is bought, a look at an item counts as taking it."""
    name = kind_name(kind or "")
    code, role, _ = kinds.look_up(name)
    is_named = code != PLAIN or name in USUAL_KINDS
    is_harmless = role & (Role.SHOWN | Role.INTEREST) or (
        role & Role.TAKEN and name in LOOKS and not has_purchases
    )
    if not (is_named and is_harmless):
        raise ForbiddenError(
            f"a browser may say what was shown or looked at, as with impression, click or view. {kind!r} "
            "needs a back end, with the key in RECSYS_API_KEY",
            EVENT,
        )


def _read_token(headers: Mapping[bytes, bytes], header: str, read: Callable[[bytes], Claim]) -> Claim | None:
    token = headers.get(header.lower().encode())
    try:
        return None if token is None else read(token)
    except InvalidTokenError as error:
        raise BadTokenError(f"{header}: this token is not valid ({error})", header) from None


def _network(address: str) -> str:
    with suppress(ValueError):
        long = ipaddress.IPv6Address(address)
        return str(long.ipv4_mapped or ipaddress.IPv6Network((int(long), IPV6_PREFIX), strict=False))
    return address
