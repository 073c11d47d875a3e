"""The one rule by which visitors, who are not logged in, are merged into customers.

A visitor belongs to the first customer that they were linked to. So two people who share a browser stay two
customers, and no link undoes an earlier one.
"""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple


class Link(NamedTuple):
    """The two ids were seen together, as when a visitor logs in."""

    visitor_id: str
    customer_id: str


def merges_into(link: Link, merged: Mapping[str, str], customers: Container[str]) -> str | None:
    """The customer whom this link gives its visitor to, or None if it changes nothing.

    `merged` has the customer of each visitor so far. No id in `customers` is ever merged: it must hold
    the values of `merged`. Both are asked only about the link's two ids.
    """
    customer_id = merged.get(link.customer_id, link.customer_id)
    if link.visitor_id in merged or link.visitor_id in customers or link.visitor_id == customer_id:
        return None
    return customer_id


def merge(
    links: Iterable[Link], earlier: Mapping[str, str] | None = None, customers: Iterable[str] = ()
) -> dict[str, str]:
    """The customer of each visitor: those merged `earlier`, and then by these links, the oldest first."""
    merged = dict(earlier or {})
    known = {*customers, *merged.values()}
    for link in links:
        if customer_id := merges_into(link, merged, known):
            merged[link.visitor_id] = customer_id
        known.add(merged.get(link.customer_id, link.customer_id))
    return merged
