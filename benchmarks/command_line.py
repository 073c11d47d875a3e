"""`recommend` for many users beside a script of pandas and implicit, each on all cores, top 20s as Parquet.

With `--input` both read a CSV of new users. With `--all-users` the script reads the dataset's Parquet files,
and folds each user in as well, since their stored factors would lack all that they did since training.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

K = 20


def main(file_of: str = "ml-1m", users: int = 100_000, all_users_of: str = "globo", rounds: int = 3) -> None:
    """FILE_OF and ALL_USERS_OF are ml-1m, retail, globo, a number of items, or "" to leave one out.

    The times include starting Python and loading. Both write the same columns, except that on ratings the
    product adds five of predicted ratings.
    """
    from benchmarks import workloads
    from benchmarks.harness import print_table, race
    from benchmarks.peers import Implicit
    from recsys_meta import Recommender
    from recsys_store.home import Home

    home, rows = Home(workloads.HOME), []
    for size, option in (file_of, "--input"), (all_users_of, "--all-users"):
        if not size:
            continue
        data, name = workloads.dataset(size), f"bench-{size}"
        home.datasets.publish(data, data.manifest.name)
        home.models.publish(Recommender.load(workloads.model(size)), name, go_live=True)
        Implicit.trained_on(size)
        with tempfile.TemporaryDirectory() as folder:
            source, lists = f"{folder}/users.csv", f"{folder}/lists.parquet"
            ours = ["recommend", name, "--output", lists, "-k", str(K), option]
            stored = workloads.CACHE / "datasets" / size, Implicit.path(size)
            theirs = [sys.executable, "-m", "benchmarks.command_line", *map(str, stored), lists]
            count = len(data.users)
            if option == "--input":
                histories = workloads.users(data, users)
                events = [(user, *event) for user, own in enumerate(histories) for event in own.items()]
                pd.DataFrame(events, columns=["user_id", "item_id", "rating"]).to_csv(source, index=False)
                ours, theirs, count = [*ours, source], [*theirs, source], len(histories)
            contenders: dict[str, Callable[[], object]] = {
                "ours": partial(workloads.command, ours),
                "theirs": partial(subprocess.run, theirs, check=True),
            }
            own, other = race(contenders, rounds).values()
        rows.append([option, size, count, own, other, other / own])
    header = ["Option", "Data", "Users", "recsys-meta, s", "pandas and implicit, s", "Times ours"]
    print_table("Lists for many users", header, rows)


def with_implicit(dataset: str, factors: str, destination: str, source: str | None = None) -> None:
    """The peer, which loads nothing of the product."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    als = AlternatingLeastSquares.load(factors)
    als.num_threads = 0  # all cores
    threadpool_limits(1, "blas")  # as implicit asks
    items = pd.read_parquet(Path(dataset, "items.parquet"), columns=["item_id", "title"])
    if source:
        events = pd.read_csv(source, dtype={"user_id": str, "item_id": str})
        user, user_ids = pd.factorize(events["user_id"])
        item = pd.Index(items["item_id"]).get_indexer(events["item_id"])
    else:
        events = pd.read_parquet(Path(dataset, "ratings.parquet"), columns=["user", "item", "rating"])
        user, item = events["user"], events["item"]
        user_ids = pd.Index(pd.read_parquet(Path(dataset, "users.parquet"))["user_id"])
    matrix = csr_matrix((events["rating"].to_numpy(np.float32), (user, item)), (len(user_ids), len(items)))
    rows, scores = als.recommend(np.arange(len(user_ids)), matrix, K, recalculate_user=True)
    lists = {
        "user_id": user_ids.repeat(K),
        "rank": np.tile(np.arange(1, K + 1), len(user_ids)),
        "item_id": items["item_id"].array.take(rows.ravel()),
        "title": items["title"].array.take(rows.ravel()),
        "score": scores.ravel(),
        "personalized": True,
    }
    pd.DataFrame(lists).to_parquet(destination)


if __name__ == "__main__":
    with_implicit(*sys.argv[1:])
