"""Which list earned what. All the rules are here, and they apply in the transaction that stores an event.

- An impression or a click goes to the list that it names, if that held its item.
- A purchase goes to the list in which its user last clicked the item, within seven days. Without such a
  click, it goes to the list that it names.
- A refund takes revenue back from its purchase, on that one's day.

Clicks, purchases and refunds are kept as credits, for the later events that depend on them.
"""

import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from recsys_store.checked import CLOCK_MARGIN, Action, Event
from recsys_store.database import Execute, chunks, insert_rows
from recsys_store.served_lists import ServedList
from recsys_store.tallies import DAY, Increments, Key, Slot, day_of

CLICK_WINDOW = 7 * DAY  # in which a purchase is a click's
IN_TURN = "click", "purchase", "refund"  # the order in which the events of one request count


class Credit(NamedTuple):
    """A row of `StoredCredit`."""

    dataset: str
    user_id: str
    item_id: str
    action: Action
    list_id: str
    placement: str
    position: int
    is_new: bool
    day: int  # on which it counts
    order_id: str | None  # of a purchase and its refunds. A purchase without one is an order of its own
    quantity: float  # below zero for a refund, like its revenue
    revenue: float
    timestamp: float  # its event's. A refund has its purchase's
    received_at: float  # its event's, like the identity
    identity: bytes
    is_private: bool

    @property
    def slot(self) -> Slot:
        return Slot(self.dataset, self.placement, self.item_id, self.position, bool(self.is_new))


class Attribution:
    """Credits the events of one transaction. `lists` are those that they name, by id."""

    def __init__(self, lists: Mapping[str, ServedList]) -> None:
        self._slots = {list_id: served.slots() for list_id, served in lists.items()}
        self._increments = Increments()
        self._credits: list[Credit] = []  # the new ones
        # The new ones and those that they may depend on, by dataset, user and item, in the order of arrival.
        self._clicks: dict[tuple[str, ...], list[Credit]] = defaultdict(list)
        self._sales: dict[tuple[str, ...], list[Credit]] = defaultdict(list)  # purchases and refunds

    def add_events(self, execute: Execute, events: Sequence[Event]) -> None:
        """Under the database's `lock`, without which no credit changes. They are new."""
        earning = [each for each in events if each.action in ("purchase", "refund") or self._is_click(each)]
        if not earning:
            return
        earning.sort(key=lambda event: (event.received_at, IN_TURN.index(event.action)))
        known = _credits_before(execute, [event for event in earning if event.action != "click"])
        for credit in known:
            self._remember(credit)
        for event in earning:
            if new := self._credit_for(event):
                self._credits.append(new)
                self._remember(new)
        if self._credits:
            _count(self._credits, self._increments, counted=known)

    def add_impressions(self, impressions: Iterable[Event]) -> None:
        for impression in impressions:
            if slot := self._slot(impression):
                self._increments.add(slot.keys(day_of(impression.received_at)), "impressions")
                if not impression.is_private:
                    self._increments.add_to_item(slot, impressions=1)

    @property
    def has_credits(self) -> bool:
        return bool(self._credits)

    def write(self, execute: Execute) -> None:
        """Under the database's `tally_lock`."""
        if self._credits or self._slots:
            insert_rows(execute, "credits", Credit._fields, self._credits)
            self._increments.write(execute)

    def _remember(self, credit: Credit) -> None:
        by_pair = self._clicks if credit.action == "click" else self._sales
        by_pair[credit.dataset, credit.user_id, credit.item_id].append(credit)

    def _credit_for(self, event: Event) -> Credit | None:
        if event.action == "refund":
            return _refund(event, [sale for sale in self._sales[event.pair] if _may_precede(sale, event)])
        if event.action == "purchase" and (click := _last_click(event, self._clicks[event.pair])):
            return _credit(event, click.list_id, click.slot)
        if event.list_id and (slot := self._slot(event)):
            return _credit(event, event.list_id, slot)
        return None

    def _is_click(self, event: Event) -> bool:
        return event.action == "click" and self._slot(event) is not None

    def _slot(self, event: Event) -> Slot | None:
        slot = self._slots.get(event.list_id or "", {}).get(event.item_id)
        return slot if slot and slot.dataset == event.dataset else None


def take_back(execute: Execute, dataset: str, user_id: str, is_deleted: Callable[[Credit], bool]) -> None:
    """Remove the credits of a user's deleted events, also from the tallies. Under both locks."""
    credits = _credits_of(execute, dataset, [user_id], since=0)
    gone = set(filter(is_deleted, credits))
    if not gone:
        return
    undone_lines = _lines(gone) - _lines(set(credits) - gone)
    # A purchase takes its refunds along.
    gone |= {credit for credit in credits if (credit.order_id, credit.item_id) in undone_lines}
    increments = Increments()
    _count(credits, increments, sign=-1)
    _count([credit for credit in credits if credit not in gone], increments)
    increments.write(execute)
    statement = "DELETE FROM credits WHERE dataset = ? AND user_id = ? AND received_at = ? AND identity = ?"
    for credit in gone:
        execute(statement, (dataset, user_id, credit.received_at, credit.identity))


def _lines(credits: Iterable[Credit]) -> set[tuple[str | None, str]]:
    """The order and item of each purchase."""
    return {(credit.order_id, credit.item_id) for credit in credits if credit.action == "purchase"}


def _count(
    credits: Iterable[Credit], increments: Increments, counted: Iterable[Credit] = (), sign: int = 1
) -> None:
    """An order counts once in each tally, however many of its lines fall there, or among those `counted`."""
    orders = {order for credit in counted if credit.action == "purchase" for order in _orders(credit)}
    for credit in credits:
        keys = credit.slot.keys(credit.day)
        if credit.action == "click":
            increments.add(keys, "clicks", sign)
            if not credit.is_private:
                increments.add_to_item(credit.slot, clicks=sign)
        else:
            increments.add(keys, "revenue", sign * credit.revenue)
        if credit.action == "purchase":
            first = [key for key, order in zip(keys, _orders(credit), strict=True) if order not in orders]
            increments.add(first, "orders", sign)
            orders.update(_orders(credit))


def _orders(purchase: Credit) -> list[tuple[str, str | None, Key]]:
    """Its order in each of its tallies, whatever the day."""
    return [(purchase.user_id, purchase.order_id, key) for key in purchase.slot.keys(day=0)]


def _may_precede(credit: Credit, event: Event) -> bool:
    """It has arrived before. The times that they gave serve only to tell a late delivery of old events."""
    return credit.timestamp <= event.timestamp + CLOCK_MARGIN


def _last_click(purchase: Event, clicks: Sequence[Credit]) -> Credit | None:
    """By arrival and, within one request, by time."""
    eligible = (
        click
        for click in reversed(clicks)
        if _may_precede(click, purchase)
        and purchase.received_at - click.received_at <= CLICK_WINDOW
        and purchase.timestamp - click.timestamp <= CLICK_WINDOW + CLOCK_MARGIN
    )
    for _, of_one_request in groupby(eligible, key=lambda click: click.received_at):
        return max(of_one_request, key=lambda click: (click.timestamp <= purchase.timestamp, click.timestamp))
    return None


def _credit(event: Event, list_id: str, slot: Slot) -> Credit:
    """For a click or a purchase."""
    click = Credit(
        **slot._asdict(),
        user_id=event.user_id,
        action="click",
        list_id=list_id,
        day=day_of(event.received_at),
        order_id=None,
        quantity=0,
        revenue=0,
        timestamp=event.timestamp,
        received_at=event.received_at,
        identity=event.identity,
        is_private=event.is_private,
    )
    if event.action == "click":
        return click
    return click._replace(
        action="purchase",
        order_id=event.order_id or uuid.uuid4().hex,
        quantity=event.amount or 1,
        revenue=event.revenue or 0,
    )


def _refund(event: Event, earlier: Sequence[Credit]) -> Credit | None:
    """Of the item in the order that it names, or else in the latest. It takes no more than is left."""
    purchases = [
        each for each in earlier if each.action == "purchase" and event.order_id in (None, each.order_id)
    ]
    if not purchases:
        return None
    purchase = purchases[-1]
    lines = [each for each in earlier if each.order_id == purchase.order_id]
    quantity_left = sum(line.quantity for line in lines)
    revenue_left = sum(line.revenue for line in lines)
    quantity, revenue = refunded(event.amount, event.revenue, quantity_left, revenue_left)
    return purchase._replace(
        action="refund",
        quantity=-quantity,
        revenue=-revenue,
        received_at=event.received_at,
        identity=event.identity,
    )


def refunded(
    amount: float | None, revenue: float | None, quantity_left: float, revenue_left: float
) -> tuple[float, float]:
    """The quantity and revenue that a refund takes from what is left of a line. Without either, it is all."""
    if revenue is not None:
        return min(abs(amount or 0), quantity_left), min(abs(revenue), revenue_left)
    quantity = min(abs(amount or math.inf), quantity_left)
    return quantity, revenue_left * quantity / quantity_left if quantity_left > 0 else revenue_left


def _credits_before(execute: Execute, events: Sequence[Event]) -> list[Credit]:
    """Those on which these purchases and refunds may depend."""
    credits = []
    for dataset in {event.dataset for event in events}:
        own = [event for event in events if event.dataset == dataset]
        since = min(0 if event.action == "refund" else event.received_at - CLICK_WINDOW for event in own)
        credits += _credits_of(execute, dataset, {event.user_id for event in own}, since)
    return credits


def _credits_of(execute: Execute, dataset: str, user_ids: Iterable[str], since: float) -> list[Credit]:
    """Each user's are in the order in which they counted."""
    credits: list[Credit] = []
    for places, values in chunks([[user_id] for user_id in user_ids]):
        query = f"""SELECT {", ".join(Credit._fields)} FROM credits
            WHERE dataset = ? AND user_id IN ({places}) AND received_at >= ? ORDER BY received_at, id"""
        credits += map(Credit._make, execute(query, [dataset, *values, since]).fetchall())
    return credits
