"""A new user's top 20 from ten ratings, in process, beside implicit and LensKit on the same threads."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import workloads
from benchmarks.harness import print_table, race
from benchmarks.peers import Implicit, LensKit
from recsys_meta import Recommender
from recsys_meta.inference.request import Request, as_support, read_user
from recsys_meta.methods import DEFAULT_METHOD

K = 20
Ratings = dict[str, float]


def main(
    catalogues: str = "ml-1m,160000,1000000", method: str = DEFAULT_METHOD, cpu_time: bool = False
) -> None:
    """CATALOGUES are ml-1m or numbers of items to generate. On a busy machine use `--cpu-time`."""
    for name in catalogues.split(","):
        model = Recommender.load(workloads.model(name, method))
        with threadpool_limits(1):
            compare(name, model, time.process_time if cpu_time else time.perf_counter)


def compare(name: str, model: Recommender, clock: Callable[[], float]) -> None:
    data, implicit = workloads.dataset(name), Implicit.trained_on(name)
    small = len(data.items) < 10_000
    users = workloads.users(data, 2_000 if small else 128)
    few = users[: len(users) // 4]
    matrices, matrix = [implicit.matrix([user]) for user in few], implicit.matrix(users)

    def each(answer: Callable[[Any], object], inputs: Sequence[Any] = few) -> Callable[[], object]:
        return lambda: [answer(user) for user in inputs]

    def fold_in(ids: Any, ratings: Any) -> object:
        return implicit.als.recommend(ids, ratings, K, recalculate_user=True)

    singles = {
        "recsys-meta": each(lambda user: model.recommend(user, K)),
        "implicit": each(lambda user: implicit.recommend(user, K)),
        "implicit, rows in and out": each(lambda ratings: fold_in(0, ratings), matrices),
    }
    if small:
        lenskit = LensKit(data)
        singles["LensKit"] = each(lambda user: lenskit.recommend(user, K))
    batches = {
        "recsys-meta": lambda: model.recommend_many([Request(user, K) for user in users]),
        "implicit": lambda: implicit.recommend_many(users, K),
        "implicit, rows in and out": lambda: fold_in(np.arange(len(users)), matrix),
    }
    rows = []
    for work, contenders, count in ("one user", singles, len(few)), ("batch", batches, len(users)):
        seconds = race(contenders, 7 if small else 3, clock)
        rows += [
            [work, who, 1e6 * took / count, took / seconds["recsys-meta"]] for who, took in seconds.items()
        ]
    title = f"{model.card.method} on {name}: {len(data.items):,} items, one thread, batches of {len(users):,}"
    print_table(title, ["Work", "Library", "µs a user", "Times ours"], rows)
