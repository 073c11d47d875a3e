"""Where one database stops: what each kind of write costs while it holds its lock, and the room it takes.

Writers of one kind take turns, however many workers there are, so a second holds a million of these µs.
Times are the processor's, of this process and of PostgreSQL's: waiting for the disk and the network is extra.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import psutil
from sqlalchemy import make_url

from benchmarks import workloads
from benchmarks.harness import print_table
from recsys_meta.errors import UserError
from recsys_meta.inference.recommender import Recommender
from recsys_store.database import Database
from recsys_store.events import Checker
from recsys_store.exposures import SHARDS
from recsys_store.home import Home
from recsys_store.served_lists import id_prefix
from recsys_store.stream import Follower
from recsys_store.tables import StoredImpressions

USERS, ITEMS, POSITIONS = 1_000_000, 100_000, 10
TOGETHER = 200  # events or lists in a commit, as a busy worker groups them
FOLLOWED = 1_000  # events between two looks of a worker
ERASURES = 20


def main(url: str | None = None, stored: int = 2_000_000, posted: int = 60_000) -> None:
    """URL is an empty PostgreSQL database on this machine; by default SQLite. It is first filled with so many
    STORED events, showings and lists. Then so many of each kind are POSTED.
    """
    if url and make_url(url).host not in (None, "localhost", "127.0.0.1"):
        raise UserError("the database must be on this machine, or its processor time cannot be read")
    with tempfile.TemporaryDirectory(dir=workloads.CACHE) as folder:
        home, model = Home(folder, url), Recommender.load(workloads.model("ml-1m"))
        if _value(home.database, "SELECT count(*) FROM events") or home.models.servable():
            raise UserError("the database must be empty")
        _fill(home.database, model.card.dataset.name, stored)
        shop = Shop(home, model)
        rows = [
            ["A view, alone in its commit", *shop.post("view", posted // 30, together=1)],
            ["A view", *shop.post("view", posted)],
            ["A click, credited to its list", *shop.post("click", posted)],
            ["An impression, ten from each list", *shop.post("impression", posted)],
            ["A served list", *shop.record(posted)],
        ]
        header = ["Write", "µs to check it", "µs in its transaction", "Of those, the server's", "Bytes"]
        print_table(f"Beside {stored:,} stored rows of each kind; {TOGETHER} in a commit", header, rows)
        chores = [
            ["Each worker follows an event", shop.follow(posted)],
            ["An expired showing is deleted", shop.expire(min(posted, stored))],
            ["A user is erased", shop.erase()],
        ]
        print_table("Other work", ["Work", "µs"], chores)


class Meter:
    """Sums the processor time of this process and of the database's server, over several blocks."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.own = self.servers = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        before, started = self._server_seconds(), time.process_time()
        yield
        self.own += time.process_time() - started
        self.servers += sum(used - before.get(pid, 0) for pid, used in self._server_seconds().items())

    def microseconds(self, count: int) -> float:
        return 1e6 * (self.own + self.servers) / count

    def _server_seconds(self) -> dict[int, float]:
        """Of each connection's process, and the one that writes the log. Autovacuum holds no writer up."""
        if self._database.is_sqlite:
            return {}
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type IN ('client backend', 'walwriter')"
        with self._database.raw() as (_, execute):
            pids = execute(query, ()).fetchall()
        seconds = {}
        for (pid,) in pids:
            with suppress(psutil.NoSuchProcess):
                seconds[pid] = sum(psutil.Process(pid).cpu_times()[:2])
        return seconds


class Shop:
    """Its users are drawn evenly, and its items by Zipf's law."""

    def __init__(self, home: Home, model: Recommender) -> None:
        self._home, self._model, self._dataset = home, model, model.card.dataset.name
        self._checker, self._random = Checker(model.card.dataset), np.random.default_rng(0)

    def post(self, kind: str, count: int, together: int = TOGETHER) -> list[float]:
        each_request = POSITIONS if kind == "impression" else 1
        bodies = []
        for user_id, item_ids in self._visits(count // each_request):
            list_id = None if kind == "view" else self._record(user_id, item_ids)
            shared = {"user_id": user_id, "event": kind, "list_id": list_id}
            bodies.append([shared | {"item_id": item_id} for item_id in item_ids[:each_request]])
        self._home.lists.flush()

        started = time.process_time()
        requests = [self._checker.check(body)[0] for body in bodies]
        checking, step = 1e6 * (time.process_time() - started) / count, together // each_request

        def store() -> None:
            for at in range(0, len(requests), step):
                self._home.events.add(requests[at : at + step])

        return [checking, *self._cost(store, count)]

    def record(self, count: int) -> list[Any]:
        visits = self._visits(count)

        def store() -> None:
            for at, visit in enumerate(visits, 1):
                self._record(*visit)
                if at % TOGETHER == 0:
                    self._home.lists.flush()

        return ["", *self._cost(store, count)]

    def follow(self, count: int) -> float:
        follower, meter = Follower(self._home, self._model), Meter(self._home.database)
        follower.catch_up()
        for _ in range(count // FOLLOWED):
            item_ids = self._random.choice(self._model.catalogue.ids, FOLLOWED)
            users = self._random.integers(USERS, size=FOLLOWED)
            events = [
                {"user_id": f"user-{user}", "item_id": item_id, "rating": 5}
                for user, item_id in zip(users, item_ids, strict=True)
            ]
            self._home.events.add([self._checker.check(events)[0]])
            with meter.running():
                follower.catch_up()
        return meter.microseconds(count)

    def expire(self, count: int) -> float:
        with (meter := Meter(self._home.database)).running():
            self._home.database.delete_gradually(StoredImpressions, StoredImpressions.id <= count)
        return meter.microseconds(count)

    def erase(self) -> float:
        with (meter := Meter(self._home.database)).running():
            for user in range(ERASURES):
                self._home.users.erase(self._dataset, f"user-{user}")
        return meter.microseconds(ERASURES)

    def _visits(self, count: int) -> list[tuple[str, list[str]]]:
        """A user, and the items of their list."""
        shares = 1 / np.arange(1, ITEMS + 1)
        drawn = self._random.choice(ITEMS, (count, 3 * POSITIONS), p=shares / shares.sum()).tolist()
        return [
            (f"user-{user}", [f"item-{row}" for row in list(dict.fromkeys(rows))[:POSITIONS]])
            for user, rows in zip(self._random.integers(USERS, size=count), drawn, strict=True)
        ]

    def _record(self, user_id: str, item_ids: list[str]) -> str:
        return self._home.lists.record(self._dataset, "home", user_id, item_ids, [False] * len(item_ids))

    def _cost(self, store: Callable[[], None], count: int) -> list[float]:
        """For each: µs in all, µs of the database's server, and bytes."""
        database = self._home.database
        size = _bytes(database)
        with (meter := Meter(database)).running():
            store()
        return [meter.microseconds(count), 1e6 * meter.servers / count, (_bytes(database) - size) / count]


def _fill(database: Database, dataset: str, count: int) -> None:
    """With rows from yesterday, which the database makes up itself."""
    numbers = f"WITH RECURSIVE made(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM made WHERE n < {count})"
    identity = "randomblob(16)" if database.is_sqlite else "decode(md5(n::text), 'hex')"
    user, moment = f"'user-' || (CAST(n AS BIGINT) * 7919 % {USERS})", time.time() - 86_400
    items = str([f"item-{row}" for row in range(POSITIONS)]).replace("'", '"')
    tables = {
        "events (user_id, item_id, rating, event, timestamp, timed, received_at, identity, dataset)": (
            f"{user}, 'item-1', 1, 'view', {moment}, true, {moment}, {identity}"
        ),
        "impressions (user_id, event, item_ids, timestamp, received_at, identity, dataset)": (
            f"{user}, 'impression', '{items}', {moment}, {moment}, {identity}"
        ),
        "served_lists (id, placement, user_id, shard, item_ids, new_positions, dataset)": (
            f"'{id_prefix(moment)}' || (1000000000000000 + n), 'home', {user}, n % {SHARDS}, '{items}', '[]'"
        ),
    }
    with database.raw() as (connection, execute):
        for table, cells in tables.items():
            execute(f"INSERT INTO {table} {numbers} SELECT {cells}, ? FROM made", [dataset])
        if not database.is_sqlite:
            execute("ANALYZE", ())  # as autovacuum would have
        connection.commit()


def _bytes(database: Database) -> int:
    if database.is_sqlite:
        return _value(database, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return _value(database, "SELECT pg_database_size(current_database())")


def _value(database: Database, query: str) -> int:
    with database.raw() as (_, execute):
        return execute(query, ()).fetchone()[0]
