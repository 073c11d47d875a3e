"""What a list by user id costs, as the dataset's users and the user's own events grow in number."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import workloads
from benchmarks.harness import print_table, race
from recsys_meta.data.dataset import Dataset
from recsys_meta.inference.recommender import Recommender
from recsys_meta.methods import DEFAULT_METHOD
from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, USER_ID
from recsys_store.events import Checker
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers

FEW, REGULAR, LISTS, ROUNDS, START = 5, 300, 200, 7, 1_000_000_000


def main(
    size: str = "ml-1m", method: str = DEFAULT_METHOD, users: int = 1_000_000, events: int = 200_000
) -> None:
    """SIZE is ml-1m, or a number of items to generate. Users' events are of random items."""
    model = Recommender.load(workloads.model(size, method))
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (_known(Path(scratch, str(count)), model, count, events) for count in (10_000, users))
        random = np.random.default_rng(0)
        cases = {
            f"10,000 users, each with {FEW} events": (small, iter(random.permutation(10_000))),
            f"{users:,} users, each with {FEW} events": (large, iter(random.permutation(users))),
            f"a user with {REGULAR} events": (large, itertools.repeat("regular")),
            f"a user with {events:,} events in the dataset": (large, itertools.repeat("filed")),
            f"a user with {events:,} posted events": (large, itertools.repeat("posted")),
        }
        first = [_milliseconds(partial(known.recommend, str(next(ids)))) for known, ids in cases.values()]
        seconds = race(
            {name: partial(_lists, *case) for name, case in cases.items()}, ROUNDS, time.thread_time
        )
    print_table(
        f"A list by user id with {method} on {size}, in CPU time. The first two rows ask for no user twice",
        ["case", "first list, ms", "later lists, µs"],
        [[name, once, 1e6 * seconds[name] / LISTS] for name, once in zip(cases, first, strict=True)],
    )


def _known(folder: Path, model: Recommender, users: int, events: int) -> StoredUsers:
    random, manifest, item_ids = np.random.default_rng(0), model.card.dataset, model.catalogue.table[ITEM_ID]
    names = pa.array([*map(str, range(users)), "regular", "filed", "posted"])
    owners = np.arange(users + 3).repeat([*[FEW] * users, REGULAR, events, events])
    columns = {
        USER_ID: names.take(owners),
        ITEM_ID: item_ids.take(random.integers(len(item_ids), size=len(owners))),
        RATING: random.integers(1, 6, len(owners)),
        TIMESTAMP: START + random.integers(10**7, size=len(owners)),
    }
    home, log = Home(folder), pa.table(columns).drop_columns([] if manifest.scale else [RATING])
    home.datasets.publish(Dataset.from_frames(log[:-events]), manifest.name)
    home.events.add([Checker(manifest).check(log[-events:].to_pylist())[0]])
    known = StoredUsers(home, model)
    known.recommend("nobody")
    return known


def _lists(known: StoredUsers, user_ids: Iterator[object]) -> None:
    for user_id in itertools.islice(user_ids, LISTS):
        known.recommend(str(user_id))


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.thread_time()
    work()
    return 1e3 * (time.thread_time() - start)
