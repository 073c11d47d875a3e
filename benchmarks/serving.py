"""A new user's top 20 from ten ratings, in process, beside implicit and LensKit on the same threads."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import workloads
from benchmarks.harness import print_table, race
from benchmarks.peers import Implicit, LensKit
from recsys_meta import Recommender
from recsys_meta.inference.request import Request
from recsys_meta.methods import DEFAULT_METHOD

K = 20
Clock = Callable[[], float]


def main(
    catalogues: str = "ml-1m,160000,1000000", method: str = DEFAULT_METHOD, cpu_time: bool = False
) -> None:
    """CATALOGUES are ml-1m or numbers of items to generate. On a busy machine use `--cpu-time`."""
    clock = time.process_time if cpu_time else time.perf_counter
    for name in catalogues.split(","):
        model = Recommender.load(workloads.model(name, method))
        with threadpool_limits(1):
            compare(name, model, clock)
            if model.scorer.index:
                check_index(name, model, clock)
    with threadpool_limits(1):
        compare_adaptations(catalogues.split(",")[0], clock)


def compare(name: str, model: Recommender, clock: Clock) -> None:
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
        "recsys-meta": each(lambda user: model.recommend(user, K).item_ids),
        "implicit": each(lambda user: implicit.recommend(user, K)),
        "implicit, rows in and out": each(lambda ratings: fold_in(0, ratings), matrices),
    }
    if small:
        lenskit = LensKit(data)
        singles["LensKit"] = each(lambda user: lenskit.recommend(user, K))
    batches = {
        "recsys-meta": lambda: list(
            map(attrgetter("item_ids"), model.recommend_many([Request(user, K) for user in users]))
        ),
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


def check_index(name: str, model: Recommender, clock: Clock) -> None:
    """The lists of the index beside those from scoring every item."""
    scorer = replace(model.scorer, index=None)
    exact = Recommender(model.card, model.catalogue, scorer, lambda: scorer)
    users, rows = workloads.users(workloads.dataset(name), 50), []
    for where in None, {"genre": "genre 3"}, {"genre": "genre 3", "year": {"min": 2020}}:
        allowed = model.catalogue.allowed(where=where)
        truths = [exact.recommend(user, K, where=where).item_ids for user in users]
        model.recommend(where=where)  # the first use of a condition reads the whole column
        start = clock()
        lists = [model.recommend(user, K, where=where).item_ids for user in users]
        seconds, pairs = clock() - start, zip(lists, truths, strict=True)
        found = np.mean([len({*ours} & {*truth}) / K for ours, truth in pairs])
        share = 1.0 if allowed is None else float(allowed.mean())
        rows.append([f"{share:.1%}", 1e6 * seconds / len(users), f"{found:.1%}"])
    print_table(
        f"The index on {name}", ["Items that pass `where`", "µs a user", f"Of the exact top {K}"], rows
    )


def compare_adaptations(name: str, clock: Clock) -> None:
    model = Recommender.load(workloads.model(name, "ctml"))
    scorer, rows = model.scorer, []
    reader = model.pipeline.reader
    users = [reader.user(user) for user in workloads.users(workloads.dataset(name), 64)]

    def adapt(supports: list[Any], rehearsed: bool) -> object:
        return [scorer.adapt(support, rehearsed) for support in supports]

    for work, supports in (
        ("one user", [reader.read([user]).support for user in users]),
        ("batch", [reader.read(users).support]),
    ):
        ways = {"shortcut": partial(adapt, supports, False), "rehearsal": partial(adapt, supports, True)}
        short, long = (1e6 * seconds / len(users) for seconds in race(ways, 7, clock).values())
        rows.append([work, short, long, long / short])
    print_table(f"Adapting ctml on {name}, µs a user", ["Work", "Shortcut", "Rehearsal", "Ratio"], rows)
