"""Segment's messages become events and links, and links merge visitors into customers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_meta.roles import usual_role
from recsys_meta.segment import KINDS, read_message
from recsys_meta.visitors import Link, merge


def track(event, properties, **more):
    return {"type": "track", "event": event, "properties": properties, "anonymousId": "v"} | more


def test_an_order_is_an_event_for_each_product():
    products = [{"product_id": 7, "sku": "S", "price": "2.5", "quantity": 4}, {"name": "?"}, {"sku": "B"}]
    order = {"order_id": 50, "products": products}
    content = read_message(
        track("Order Completed", order, userId="ann", messageId="m", timestamp="2024-03-01")
    )
    assert [event[:-1] for event in content.events] == [
        ("ann", "v", "7", "order_completed", "2024-03-01", 4, "m:0", "50", 10, None),
        ("ann", "v", "B", "order_completed", "2024-03-01", None, "m:2", "50", None, None),
    ]
    assert content.links == [("v", "ann")]


def test_a_visitors_look_has_no_amount_and_no_revenue():
    product = {"product_id": "A", "price": 9, "quantity": 1, "list_id": "L"}
    [event], links = read_message(track("Product Clicked", product, userId="null"))
    assert (event.user_id, event.visitor_id, event.list_id) == (None, "v", "L")
    assert (event.amount, event.revenue, links) == (None, None, [])


def test_each_kind_has_the_role_that_the_specification_means():
    roles = "taken negative negative interest negative shown interest interest interest negative"
    assert [usual_role(kind, has_purchases=True) for kind in KINDS] == roles.split()


def test_identify_and_alias_link():
    assert read_message({"type": "identify", "anonymousId": "v", "userId": 7}).links == [("v", "7")]
    assert read_message({"type": "alias", "previousId": "w", "userId": "7"}).links == [("w", "7")]


@pytest.mark.parametrize(
    "message",
    [
        {},
        {"type": "page", "anonymousId": "v", "userId": "ann"},
        {"type": "identify", "anonymousId": "v"},
        track("Signed Up", {"product_id": "A"}),
        track("Order Refunded", {"id": "50"}),
        track("Product Viewed", {"product_id": ["A"]}),
        track("Product Viewed", {"product_id": "A"}, anonymousId=None),
        track(["Product Viewed"], "A"),
    ],
)
def test_other_messages_give_nothing(message):
    assert not any(read_message(message))


def test_people_who_share_a_browser_stay_two_customers():
    links = [Link("v", "ann"), Link("v", "bob"), Link("bob", "ann"), Link("w", "v"), Link("cy", "ann")]
    assert merge(links, customers=["cy"]) == {"v": "ann", "w": "ann"}


@given(st.lists(st.builds(Link, *[st.sampled_from("abcdef")] * 2), max_size=12), st.integers(0, 12))
def test_no_link_undoes_a_merge_or_merges_a_customer(links, cut):
    earlier, merged = merge(links[:cut]), merge(links)
    assert earlier.items() <= merged.items()
    assert merged.keys().isdisjoint(merged.values())
