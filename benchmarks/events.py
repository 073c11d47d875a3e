"""Posting single events, and lists by user id while events stream in, beside FastAPI peers. Needs `wrk`.

Both servers have one worker and a SQLite file in WAL mode with `synchronous=FULL`, so both reply to an
event only once it is on disk. The peer stores through SQLAlchemy, and folds a history into implicit's ALS.
"""

import json
import os
import sqlite3
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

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
        folder, home = Path(scratch), Home(scratch)
        home.datasets.publish(data, data.manifest.name)
        home.models.publish(model, method)
        _fill_peer(folder / "peer.db", data)
        peer = [*UVICORN, "benchmarks.events:peer_app"]
        with (
            serving(PRODUCT, RECSYS_HOME=scratch) as ours,
            serving(peer, BENCHMARK_SIZE=size, BENCHMARK_DATABASE=str(folder / "peer.db")) as theirs,
        ):
            turns = [
                [_turn(url, folder, data, turn, connections, seconds) for url in (ours, theirs)]
                for turn in range(rounds)
            ]
    rows = []
    for at, work in enumerate(["one event", "a list by id", "events beside the lists"]):
        own, other = (statistics.median(turn[server][at].per_second for turn in turns) for server in (0, 1))
        rows.append([work, own, other, own / other])
    title = f"Requests a second on {size} with {method}, one worker, {connections} connections"
    print_table(title, ["request", "recsys-meta", "FastAPI peer", "times the peer"], rows)


def _turn(url: str, folder: Path, data: Dataset, turn: int, connections: int, seconds: int) -> list[Load]:
    random = np.random.default_rng(turn)

    def drawn(column: str) -> list[str]:
        ids = (data.users if column == USER_ID else data.items)[column]
        return ids.take(random.integers(len(ids), size=REQUESTS)).to_pylist()

    for name in ("alone", "beside"):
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
    alone = load_with_wrk(url, folder / "alone", connections, seconds)
    with ThreadPoolExecutor(1) as thread:
        beside = thread.submit(load_with_wrk, url, folder / "beside", 1, seconds)
        return [alone, load_with_wrk(url, folder / "lists", connections, seconds), beside.result()]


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


def peer_app() -> FastAPI:
    """Without the ORM, and with no thread hop for a list."""
    app, model = FastAPI(), Implicit.trained_on(os.environ["BENCHMARK_SIZE"])
    path = os.environ["BENCHMARK_DATABASE"]
    engine = sa.create_engine(
        f"sqlite:///{path}", pool_size=1, max_overflow=0
    )  # writers queue, and never sleep
    sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=FULL"))
    events, reader = sa.table("events", *map(sa.column, Event.model_fields)), sqlite3.connect(path)

    @app.post("/v1/events")
    def store(body: Body) -> dict[str, int]:
        with engine.begin() as connection:
            connection.execute(events.insert(), [event.model_dump() for event in body.events])
        return {"stored": len(body.events)}

    @app.get("/v1/users/{user_id}/recommendations")
    async def recommend(user_id: str, k: int = 10) -> dict[str, list[dict[str, str | float]]]:
        history = dict(reader.execute("SELECT item_id, rating FROM events WHERE user_id = ?", [user_id]))
        ids, scores = model.recommend(history, k)
        return {"items": [{"item_id": item, "score": score} for item, score in zip(ids, scores, strict=True)]}

    return app
