"""What impressions cost to store, and a placement's report to read, on SQLite. Times are the processor's.

The first table posts lists and their impressions as a server does. The second fills one placement's counters
directly, with what so many impressions leave there, since a report reads nothing else.
"""

import tempfile
import time
from functools import partial

import numpy as np

from benchmarks.harness import print_table, race
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.generated import generate
from recsys_store.events import Checker
from recsys_store.home import Home
from recsys_store.tallies import Increments, Key, day_of

DAYS, POSITIONS, USERS = 30, 10, 5_000
CLICK_RATE, ORDER_RATE = 0.02, 0.05  # of impressions, and of clicks
LISTS_AT_ONCE = 20  # whose impressions share a commit


def main(items: int = 100_000, impressions: int = 100_000_000, posted: int = 200_000) -> None:
    """An item's share of the IMPRESSIONS falls with its rank, by Zipf's law."""
    shares = 1 / np.arange(1, items + 1)
    shares /= shares.sum()
    rows = [[kind, *_storing(kind, shares, posted)] for kind in ("impression", "view")]
    header = ["kind", "µs each", "bytes each, with the lists and counters"]
    print_table(f"Storing {posted:,} events, ten from each list", header, rows)

    rows = [[count, *_reporting(shares, count)] for count in (impressions // 100, impressions)]
    header = ["impressions", "counters", "MB", "ms for a report", "ms if nothing is bought"]
    print_table(f"A report of {DAYS} days, with {items:,} items", header, rows)


def _storing(kind: str, shares: np.ndarray, count: int) -> list[float]:
    random = np.random.default_rng(0)
    checker = Checker(Dataset.from_frames(generate(users=50, items=50).ratings).manifest)
    shown = random.choice(
        len(shares), (count // POSITIONS // LISTS_AT_ONCE, LISTS_AT_ONCE, POSITIONS), p=shares
    )
    with tempfile.TemporaryDirectory() as folder:
        home, started = Home(folder), time.process_time()
        for lists in shown.tolist():
            requests = []
            for rows in lists:
                user_id, item_ids = f"user-{random.integers(USERS)}", [f"item-{row}" for row in rows]
                list_id = home.lists.record(checker.dataset, "home", user_id, item_ids, [False] * POSITIONS)
                shared = {
                    "user_id": user_id,
                    "list_id": list_id if kind == "impression" else None,
                    "event": kind,
                }
                requests.append(checker.check([shared | {"item_id": item_id} for item_id in item_ids])[0])
            home.lists.flush()
            home.events.add(requests)
        return [1e6 * (time.process_time() - started) / count, _bytes(home) / count]


def _reporting(shares: np.ndarray, impressions: int) -> list[float]:
    random, today = np.random.default_rng(0), day_of(time.time())
    with tempfile.TemporaryDirectory() as folder:
        home = Home(folder)
        for day in range(today - DAYS + 1, today + 1):
            increments = Increments()
            add = partial(_add, increments, random)
            add(Key(day, "shop", "home"), impressions // DAYS)
            for position in range(1, POSITIONS + 1):
                add(Key(day, "shop", "home", "position", str(position)), impressions // DAYS // POSITIONS)
            counts = random.multinomial(impressions // DAYS, shares)
            for row in np.flatnonzero(counts).tolist():
                add(Key(day, "shop", "home", "item", f"item-{row}"), int(counts[row]))
            with home.database.raw() as (connection, execute):
                increments.write(execute)
                connection.commit()
        with home.database.raw() as (_, execute):
            [(counters,)] = execute("SELECT count(*) FROM tallies", ()).fetchall()
        report = partial(home.earnings.report, "shop", "home")
        seconds = race({"shop": report}, rounds=3, clock=time.process_time)
        size = _bytes(home)
        with home.database.raw() as (connection, execute):
            execute("UPDATE tallies SET revenue = 0, orders = 0 WHERE revenue > 0", ())
            connection.commit()
        seconds |= race({"news": report}, rounds=3, clock=time.process_time)
        return [counters, size / 1e6, 1_000 * seconds["shop"], 1_000 * seconds["news"]]


def _add(increments: Increments, random: np.random.Generator, key: Key, impressions: int) -> None:
    clicks = random.binomial(impressions, CLICK_RATE)
    orders = random.binomial(clicks, ORDER_RATE)
    increments.add([key], "impressions", impressions)
    increments.add([key], "clicks", clicks)
    increments.add([key], "orders", orders)
    increments.add([key], "revenue", 20.0 * orders)


def _bytes(home: Home) -> int:
    with home.database.raw() as (_, execute):
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return execute(query, ()).fetchone()[0]
