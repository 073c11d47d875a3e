"""A made-up shop's log, with orders, habits, returns, changing interests and passing trends."""

from itertools import product
from operator import itemgetter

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


def generate_shop(users: int = 1_000, days: int = 120, seed: int = 0) -> tuple[pa.Table, pa.Table]:
    """Events and items. An order is mostly of one range, with some of the customer's staples and of the
    day's fashion. The last colour's items come on sale one by one.
    """
    random = np.random.default_rng(seed)
    colour, family, thing = np.array(
        list(product(*(range(len(each)) for each in (COLOURS, RANGES, THINGS))))
    ).T
    on_sale = np.where(colour == len(COLOURS) - 1, random.integers(days, size=len(colour)), 0)
    appeal, fashion = random.lognormal(0, 0.7, len(colour)), random.permutation(len(colour))
    rows: list[tuple[object, ...]] = []
    for user in range(users):
        staples, interest = random.choice(np.flatnonzero(on_sale == 0), 2), random.integers(len(RANGES))
        joined = random.integers(days)
        for day in np.unique([joined, *random.integers(joined, days, random.geometric(0.25))]):
            interest = random.integers(len(RANGES)) if random.random() < 0.4 else interest
            chances = appeal * np.where(family == interest, 40, 1) * (on_sale <= day)
            chances[fashion[day // 4]] += 0.1 * chances.sum() * (on_sale[fashion[day // 4]] <= day)
            picked = random.choice(
                len(chances), random.integers(2, 8), replace=False, p=chances / chances.sum()
            )
            order = list(dict.fromkeys([*picked, *staples[random.random(2) < 0.6]]))
            time, name = START + day * DAY + random.integers(DAY // 2), f"{user}-{day}"
            rows += [(user, item, time + 20 * at, "purchase", name) for at, item in enumerate(order)]
            if random.random() < 0.05:
                rows.append((user, order[0], time + DAY // 4, "return", None))
    who, what, *rest = zip(*sorted(rows, key=itemgetter(2)), strict=True)
    ids = [[f"c{user}" for user in who], [f"p{item}" for item in what]]
    titles = [f"{COLOURS[c]} {RANGES[f]} {THINGS[t]}" for c, f, t in zip(colour, family, thing, strict=True)]
    items = {ITEM_ID: [f"p{item}" for item in range(len(titles))], TITLE: titles}
    return (
        pa.table([*ids, *map(list, rest)], [USER_ID, ITEM_ID, TIMESTAMP, EVENT, SESSION]),
        pa.table(
            items | {"kind": [THINGS[t] for t in thing], "price": (4 + 3 * thing + colour).astype(float)}
        ),
    )
