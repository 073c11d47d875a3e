"""Posting single events, and lists by user id while events stream in, beside FastAPI peers. Needs `wrk`.

Both servers have one worker and a SQLite file in WAL mode with `synchronous=FULL`, so both reply to an
event only once it is on disk. The peer stores through SQLAlchemy, and folds a history into implicit's ALS.

A row of `POST /v1/lists` holds ten items in stock, at most two of a brand, and is recorded. The peer records
it without waiting for the disk. The product also gives titles, predicted ratings and a reason for each item.
"""

import json
import os
import sqlite3
import statistics
import tempfile
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import sqlalchemy as sa
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks import workloads
from benchmarks.harness import print_table
from benchmarks.http import TOP, UVICORN, Load, load_with_wrk
from benchmarks.peers import Implicit
from benchmarks.servers import PRODUCT, serving
from recsys_meta.data.dataset import Dataset
from recsys_meta.inference.recommender import Recommender
from recsys_meta.methods import DEFAULT_METHOD
from recsys_meta.schema import ITEM_ID, RATING, USER_ID
from recsys_store.home import Home

REQUESTS = 60_000  # in a turn, which must not run out of new events
PAUSE_MS = 4  # between the events that stream in beside the lists
BRANDS, ROW, MOST_OF_A_BRAND = 40, 10, 2
PLACEMENT = {
    "k": ROW,
    "where": {"in_stock": True},
    "rules": [{"type": "cap", "field": "brand", "most": MOST_OF_A_BRAND}],
}
WORKS = "one event", "a plain list by id", "a placement's row by id"


def main(
    size: str = "ml-1m",
    method: str = DEFAULT_METHOD,
    connections: int = 16,
    seconds: int = 3,
    rounds: int = 3,
) -> None:
    """SIZE is ml-1m, or a number of items to generate. The servers take turns; the median round counts."""
    Implicit.trained_on(size)
    data, model = workloads.dataset(size), Recommender.load(workloads.model(size, method))
    with tempfile.TemporaryDirectory(dir=workloads.CACHE) as scratch:
        folder = Path(scratch)
        fill_home(Home(scratch), data, model)
        _fill_peer(folder / "peer.db", data)
        peer = [*UVICORN, "benchmarks.events:peer_app"]
        with (
            serving(PRODUCT, RECSYS_HOME=scratch) as ours,
            serving(peer, BENCHMARK_SIZE=size, BENCHMARK_DATABASE=str(folder / "peer.db")) as theirs,
        ):
            httpx.put(f"{ours}/v1/placements/home", json=PLACEMENT, trust_env=False).raise_for_status()
            turns = [
                [_turn(url, folder, data, turn, connections, seconds) for url in (ours, theirs)]
                for turn in range(rounds)
            ]
    rows = []
    for at, work in enumerate(WORKS):
        own, other = (statistics.median(turn[server][at].per_second for turn in turns) for server in (0, 1))
        rows.append([work, own, other, own / other])
    title = f"Requests a second on {size} with {method}, one worker, {connections} connections"
    print_table(title, ["request", "recsys-meta", "FastAPI peer", "times the peer"], rows)


def fill_home(home: Home, data: Dataset, model: Recommender) -> None:
    attributes = {
        item_id: {"in_stock": row % 2 == 0, "brand": f"brand {row // 2 % BRANDS}"}
        for item_id, row in model.catalogue.rows.items()
    }
    home.datasets.publish(data, data.manifest.name)
    home.models.publish(model.with_items(attributes, partial=True), "main")


def _turn(url: str, folder: Path, data: Dataset, turn: int, connections: int, seconds: int) -> list[Load]:
    random = np.random.default_rng(turn)

    def drawn(column: str) -> list[str]:
        ids = (data.users if column == USER_ID else data.items)[column]
        return ids.take(random.integers(len(ids), size=REQUESTS)).to_pylist()

    for name in ("alone", "beside lists", "beside rows"):
        events = (
            {USER_ID: user, ITEM_ID: item, RATING: 5}
            for user, item in zip(drawn(USER_ID), drawn(ITEM_ID), strict=True)
        )
        (folder / name).write_text(
            "".join(f"POST /v1/events {json.dumps({'events': [each]})}\n" for each in events)
        )
    (folder / "lists").write_text(
        "".join(f"GET /v1/users/{user}/recommendations?k={TOP}\n" for user in drawn(USER_ID))
    )
    pages = ({"placements": ["home"], USER_ID: user} for user in drawn(USER_ID))
    (folder / "rows").write_text("".join(f"POST /v1/lists {json.dumps(page)}\n" for page in pages))

    loads = [load_with_wrk(url, folder / "alone", connections, seconds)]
    with ThreadPoolExecutor(1) as thread:
        for name in "lists", "rows":
            beside = thread.submit(load_with_wrk, url, folder / f"beside {name}", 1, seconds, PAUSE_MS)
            loads.append(load_with_wrk(url, folder / name, connections, seconds))
            beside.result()
    return loads


def _fill_peer(path: Path, data: Dataset) -> None:
    users, items = (
        data.users[USER_ID].take(data.ratings["user"]),
        data.items[ITEM_ID].take(data.ratings["item"]),
    )
    rows = zip(*(column.to_pylist() for column in (users, items, data.ratings[RATING])), strict=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE events (user_id, item_id, rating)")
        database.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
        database.execute("CREATE INDEX by_user ON events (user_id)")


class Event(BaseModel):
    user_id: str
    item_id: str
    rating: float


class Body(BaseModel):
    events: list[Event]


class Page(BaseModel):
    placements: list[str]
    user_id: str


def peer_app() -> FastAPI:
    """Without the ORM, and with no thread hop for a list."""
    app, model = FastAPI(), Implicit.trained_on(os.environ["BENCHMARK_SIZE"])
    path = os.environ["BENCHMARK_DATABASE"]
    engine = sa.create_engine(
        f"sqlite:///{path}", pool_size=1, max_overflow=0
    )  # writers queue, and never sleep
    sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=FULL"))
    events, reader = sa.table("events", *map(sa.column, Event.model_fields)), sqlite3.connect(path)
    records = sqlite3.connect(f"{path}.lists", isolation_level=None)  # apart, so that no event holds it up
    records.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; "
        "CREATE TABLE lists (id PRIMARY KEY, placement, user_id, item_ids)"
    )
    sold_out = np.arange(1, len(model.ids), 2, dtype=np.int32)
    brands = {item_id: row // 2 % BRANDS for item_id, row in model.rows.items()}

    def history_of(user_id: str) -> dict[str, float]:
        return dict(reader.execute("SELECT item_id, rating FROM events WHERE user_id = ?", [user_id]))

    @app.post("/v1/events")
    def store(body: Body) -> dict[str, int]:
        with engine.begin() as connection:
            connection.execute(events.insert(), [event.model_dump() for event in body.events])
        return {"stored": len(body.events)}

    @app.get("/v1/users/{user_id}/recommendations")
    async def recommend(user_id: str, k: int = 10) -> dict[str, list[dict[str, str | float]]]:
        ids, scores = model.recommend(history_of(user_id), k)
        return {"items": [{"item_id": item, "score": score} for item, score in zip(ids, scores, strict=True)]}

    @app.post("/v1/lists")
    async def make_row(page: Page) -> dict[str, list[dict[str, Any]]]:
        items: list[dict[str, Any]] = []
        taken: Counter[int] = Counter()
        for item_id, score in zip(*model.recommend(history_of(page.user_id), 3 * ROW, sold_out), strict=True):
            if len(items) < ROW and taken[brands[item_id]] < MOST_OF_A_BRAND:
                taken[brands[item_id]] += 1
                items.append({"item_id": item_id, "score": score})
        list_id, listed = uuid.uuid4().hex, json.dumps([item["item_id"] for item in items])
        records.execute(
            "INSERT INTO lists VALUES (?, ?, ?, ?)", [list_id, page.placements[0], page.user_id, listed]
        )
        return {"lists": [{"placement": page.placements[0], "list_id": list_id, "items": items}]}

    return app
