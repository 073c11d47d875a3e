"""What an event says of its item, and the role that each usual name of a kind has."""

import re
from enum import IntFlag
from typing import Literal, get_args

RoleName = Literal["shown", "interest", "taken", "negative"]
ROLE_NAMES: tuple[RoleName, ...] = get_args(RoleName)


class Role(IntFlag):
    """Each is a bit, so that a set of roles is one number."""

    SHOWN = 1  # the user was shown the item, which says nothing of their taste
    INTEREST = 2  # they looked at it, and may yet take it
    TAKEN = 4  # they bought or rated it or, where nothing is bought, read or played it
    NEGATIVE = 8  # they returned or disliked it

    @classmethod
    def named(cls, name: str) -> "Role":
        return cls[name.upper()]


HIDDEN_BY_DEFAULT = Role.TAKEN | Role.NEGATIVE

# The usual names, as `schema.kind_name` spells them.
NEGATIVE = re.compile(
    r"(^|(?<!partially)(?<!not)(?<!no)_)(return(ed|s)?(?!_visit)|refund(ed|s)?|cancel(l?ed|l?ations?|s)?"
    r"|void(ed)?|reject(ed)?|charge_?back|dislike[ds]?|unliked?|unfollow(ed)?|unsaved?|negative|bad|hated?|retoure|storn\w+"
    r"|unsubscribed?|unfavou?rited?|removed?|removal|deleted?|hide|hidden|dismiss(ed)?|skip(ped)?|block(ed)?"
    r"|down_?voted?|thumbs?_?down|not_?interested)(_|$|from)"
)
SHOWN = re.compile(
    r"(^|_)(impressions?|impr?|shown|displayed|exposures?|exposed|served|rendered|recommended|inview|in_view"
    r"|list_?view(ed)?|view(ed)?_(item_|product_)?list|view_promotion|promotion_viewed|view_search_results)(_|$)"
    r"|^(show|display)$"
)
LOOKED_AT = re.compile(
    r"(^|_)((page|detail|product|item)?view(ed|s)?|click(ed|s)?|pv|select(ed)?|tap(ped)?|visit(ed)?|open(ed)?|seen"
    r"|details?|browsed?|search(ed)?|compared?|(add_?to_?)?(cart|basket|bag)|added|wish_?list(ed)?|fav(ou?rited?)?"
    r"|saved?|bookmark(ed)?|liked?|shared?|comment(ed)?|follow(ed)?|read|play(ed)?|watch(ed)?|listen(ed)?"
    r"|stream(ed)?|download(ed)?|(begin|start|initiate)_?checkout|checkout_(started|step)|add_(payment|shipping))(_|$)"
)
PURCHASED = re.compile(
    r"(^|_)(purchase[ds]?|(re)?order(ed|s)?|buys?|bought|transactions?|sales?|sold|paid|payment|booking|booked"
    r"|rent(ed|al)?|conversion|checkout|fulfilled|shipped|delivered|kauf|bestellung|achat|compra)(_|$)"
)
RATED = re.compile(r"(^|_)(rat(e|ed|ing)|review(ed)?)(_|$)")


def is_purchase(name: str) -> bool:
    """Of "order_completed", but not of "order_refunded", "order_viewed" or "checkout_started"."""
    return bool(PURCHASED.search(name)) and not any(
        other.search(name) for other in (NEGATIVE, SHOWN, LOOKED_AT)
    )


def is_usual(name: str) -> bool:
    return any(pattern.search(name) for pattern in (NEGATIVE, SHOWN, LOOKED_AT, PURCHASED, RATED))


def usual_role(name: str, has_purchases: bool) -> RoleName:
    """An event without a kind is taken. So is any other, in data where nothing is bought."""
    if NEGATIVE.search(name):
        return "negative"
    if SHOWN.search(name) and "click" not in name:  # as in "impression_click"
        return "shown"
    if not name or not has_purchases or is_purchase(name) or RATED.search(name):
        return "taken"
    return "interest"
