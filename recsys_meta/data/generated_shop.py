"""A made-up shop's log, with orders, habits, returns, changing interests and passing trends."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_meta.schema import EVENT, ITEM_ID, SESSION, TIMESTAMP, TITLE, USER_ID

RANGES = [
    "Regency",
    "Nordic",
    "Jungle",
    "Harbour",
    "Meadow",
    "Cosmic",
    "Vintage",
    "Alpine",
    "Desert",
    "Orchid",
]
THINGS = ["Teacup", "Lantern", "Cushion", "Notebook", "Apron", "Candle", "Basket", "Clock"]
COLOURS = ["Red", "Green", "Ivory", "Black", "Yellow"]
START, DAY = 1_700_000_000, 86_400
STEP = 20  # seconds between the events of a visit
VIEWS_PER_PICK = 4  # items that a browsing customer looks at, beside each that they mean to buy
CHECKOUT_SHARE = 0.6  # of a browsing customer's visits end in an order
STRAY_CART_SHARE = 0.1  # of the other items that they look at go into the cart, and stay there
# The chance that an item which was left is bought in the next visit, by the last event that it had.
SECOND_THOUGHTS = {"view": 0.03, "add_to_cart": 0.3}


class Event(NamedTuple):
    user: int
    item: int
    time: int
    kind: str
    session: str | None


def generate_shop(
    users: int = 1_000, days: int = 120, seed: int = 0, browsing: bool = False, impressions: int = 0
) -> tuple[pa.Table, pa.Table]:
    """Events and items of a made-up shop.

    An order is mostly of one range, with some of the customer's staples and of the day's fashion. The last
    colour's items come on sale one by one.

    Args:
        users: How many customers it has.
        days: How long its log is.
        seed: Seeds all that is random.
        browsing: Customers view items and fill a cart before they buy, and come back for some that they left.
        impressions: How many items a banner shows as each visit starts. They change no other event.

    Example:
        dataset = Dataset.from_frames(*generate_shop(browsing=True))
    """
    shop = Shop(days, browsing, np.random.default_rng(seed))
    events = [event for user in range(users) for event in shop.events_of(user)]
    events.sort(key=lambda event: event.time)
    events = _with_impressions(events, impressions, len(shop.appeal))
    columns = {
        USER_ID: [f"c{event.user}" for event in events],
        ITEM_ID: [f"p{event.item}" for event in events],
        TIMESTAMP: [event.time for event in events],
        EVENT: [event.kind for event in events],
        SESSION: [event.session for event in events],
    }
    return pa.table(columns), shop.items()


class Shop:
    def __init__(self, days: int, browsing: bool, random: np.random.Generator) -> None:
        self.days = days
        self.browsing = browsing
        self.random = random
        self.colour, self.family, self.thing = np.indices((len(COLOURS), len(RANGES), len(THINGS))).reshape(
            3, -1
        )
        size = len(self.colour)
        self.on_sale = np.where(self.colour == len(COLOURS) - 1, random.integers(days, size=size), 0)
        self.appeal = random.lognormal(0, 0.7, size)
        self.fashions = random.permutation(size)  # each lasts four days

    def items(self) -> pa.Table:
        words = list(product(COLOURS, RANGES, THINGS))
        columns = {
            ITEM_ID: [f"p{item}" for item in range(len(words))],
            TITLE: [" ".join(title) for title in words],
            "kind": [THINGS[thing] for thing in self.thing],
            "price": (4 + 3 * self.thing + self.colour).astype(float),
        }
        return pa.table(columns)

    def events_of(self, user: int) -> Iterator[Event]:
        random = self.random
        staples = random.choice(np.flatnonzero(self.on_sale == 0), 2)
        family = random.integers(len(RANGES))
        joined = random.integers(self.days)
        left: dict[int, str] = {}  # what the last visit looked at and did not buy, with its last event
        for day in np.unique([joined, *random.integers(joined, self.days, random.geometric(0.25))]):
            if random.random() < 0.4:
                family = random.integers(len(RANGES))
            chances = self._chances(int(family), day)
            picked = random.choice(len(chances), random.integers(2, 8), replace=False, p=chances)
            missed = [item for item, kind in left.items() if random.random() < SECOND_THOUGHTS[kind]]
            order = list(dict.fromkeys([*missed, *picked, *staples[random.random(2) < 0.6]]))
            steps = []
            if self.browsing:
                order = order if random.random() < CHECKOUT_SHARE else []
                others = random.choice(len(chances), VIEWS_PER_PICK * len(picked), p=chances)
                steps = list(self._browse(order, others))
                left = {item: kind for item, kind in steps if item not in order}
            steps += [(item, "purchase") for item in order]

            start = START + day * DAY + random.integers(DAY // 2)
            for place, (item, kind) in enumerate(steps):
                yield Event(user, item, start + STEP * place, kind, f"{user}-{day}")
            if random.random() < 0.05 and order:
                yield Event(user, order[0], start + DAY // 4, "return", None)

    def _chances(self, family: int, day: int) -> np.ndarray:
        """[items]: of being picked on this day, by a customer who is after this range."""
        is_on_sale = self.on_sale <= day
        chances = self.appeal * np.where(self.family == family, 40, 1) * is_on_sale
        fashion = self.fashions[day // 4]
        chances[fashion] += 0.1 * chances.sum() * is_on_sale[fashion]
        return chances / chances.sum()

    def _browse(self, order: list[int], others: np.ndarray) -> Iterator[tuple[int, str]]:
        """The items and kinds of a visit's events, up to its checkout."""
        for item in self.random.permutation([*order, *others]):
            yield item, "view"
            if item in order or self.random.random() < STRAY_CART_SHARE:
                yield item, "add_to_cart"


def _with_impressions(events: list[Event], count: int, item_count: int) -> list[Event]:
    """Everyone is shown the same items, whatever their taste, and other ones each week."""
    logged = []
    sessions: set[str | None] = {None}
    for event in events:
        if event.session not in sessions:
            sessions.add(event.session)
            week = (event.time - START) // (7 * DAY)
            banner = (week * count + np.arange(count)) % item_count
            logged += [event._replace(item=item, kind="impression") for item in banner.tolist()]
        logged.append(event)
    return logged
