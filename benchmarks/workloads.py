"""The datasets, models and users that the benchmarks share. What is built once is kept in `CACHE`."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import recsys_meta
from recsys_meta.data.dataset import Dataset
from recsys_meta.methods import DEFAULT_METHOD, load_method
from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, TITLE, USER_ID
from recsys_store.home import Home

CACHE = Path(os.environ.get("RECSYS_BENCH_CACHE", "build/benchmarks")).resolve()
HOME = CACHE / "home"
LOGS = {"retail": "retail/online-retail.csv.xz", "globo": "events/globo.csv.xz"}
TOPICS, GENRES, USERS = 400, 20, 30_000


def dataset(name: str) -> Dataset:
    """A number of items to generate, one of `LOGS` in RECSYS_TEST_DATA, or `ml-1m` there or downloaded."""
    folder = CACHE / "datasets" / name
    if not folder.exists():
        (_generated(int(name)) if name.isdigit() else _public(name)).save(folder)
    return Dataset.load(folder)


def model(name: str, method: str = DEFAULT_METHOD) -> Path:
    """The folder of a model trained on `dataset(name)` without the refit.

    Only the default method on real ratings is judged for quality too; other networks train for two epochs.
    """
    folder = CACHE / "models" / f"{name}-{method}"
    if not folder.exists():
        brief = (name.isdigit() or method != DEFAULT_METHOD) and "epochs" in load_method(
            method
        ).Config.model_fields
        settings: dict[str, Any] = {"epochs": 2} if brief else {}
        recsys_meta.train(dataset(name), method, refit=False, **settings).save(folder)
    return folder


def users(data: Dataset, count: int, ratings: int = 10) -> list[dict[str, float]]:
    """Different users: each is a run of ratings from a real history, the latest users first."""
    episodes = data.episodes.to_pylist()[::-1]
    ids = data.items[ITEM_ID].take(data.ratings["item"]).to_numpy(zero_copy_only=False)
    values = data.ratings[RATING].to_numpy() if data.manifest.scale else np.ones(len(ids))
    runs = (
        slice(episode["start"] + shift, episode["start"] + shift + ratings)
        for shift in range(count)
        for episode in episodes
        if episode["start"] + shift + ratings <= episode["stop"]
    )
    chosen = (run for _, run in zip(range(count), runs, strict=False))
    return [dict(zip(ids[run], values[run].tolist(), strict=True)) for run in chosen]


def command(arguments: list[str]) -> None:
    """Run `recsys-meta` in the benchmarks' own home."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("RECSYS_")}
    program = Path(sys.executable).with_name("recsys-meta")
    subprocess.run(
        [program, *arguments],
        env=settings | {"RECSYS_HOME": str(HOME)},
        check=True,
        stdout=subprocess.DEVNULL,
    )


def _public(name: str) -> Dataset:
    folder = os.environ.get("RECSYS_TEST_DATA")
    if name in LOGS:
        source = ["table", f"{folder}/{LOGS[name]}"]
    else:
        source = ["movielens", f"{folder}/{name}.zip" if folder else name]
    command(["etl", *source, "--name", name])
    return Home(HOME).datasets.load(name)


def _generated(items: int) -> Dataset:
    """Items fall into topics, with Zipf's popularity in each. A user mostly rates within three topics."""
    random = np.random.default_rng(0)
    # Only the one user in 40 with a long history is an episode, which keeps the model's report short.
    user = np.arange(USERS).repeat(np.where(np.arange(USERS) % 40, 40, 100))
    own_topics = (TOPICS * random.random((USERS, 3)) ** 2).astype(int)
    is_own = random.random(len(user)) < 0.8
    topic = np.where(
        is_own, own_topics[user, random.integers(3, size=len(user))], random.integers(TOPICS, size=len(user))
    )
    place = ((items // TOPICS + 1) ** random.random(len(user))).astype(int) - 1
    item = place * TOPICS + topic
    quality, generosity = random.normal(0, 0.4, items), random.normal(3, 0.4, USERS)
    stars = generosity[user] + quality[item] + is_own + random.normal(0, 0.7, len(user))
    times = 1_700_000_000 + 600 * user + random.integers(3_600, size=len(user))
    rows = np.arange(items)
    ratings = {USER_ID: user, ITEM_ID: item, RATING: stars.round().clip(1, 5), TIMESTAMP: times}
    catalogue = {
        ITEM_ID: rows,
        TITLE: [f"Item {row}" for row in range(items)],
        "genre": [f"genre {row % GENRES}" for row in range(items)],
        "year": random.integers(1960, 2025, items),
    }
    return Dataset.from_frames(
        pa.table(ratings), pa.table(catalogue), name=f"generated-{items}", min_ratings=50
    )
