"""`recommend --input` beside a script of pandas and implicit: a CSV of users in, top 20s out as Parquet."""

import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from benchmarks import workloads
from benchmarks.harness import print_table, race
from benchmarks.peers import Implicit

K = 20


def main(size: str = "ml-1m", users: int = 100_000) -> None:
    """SIZE is ml-1m, retail or a number of items. The times include starting Python and loading.

    Both write the same columns, except that on ratings the product adds five of predicted ratings.
    """
    from recsys_meta import Recommender
    from recsys_store.home import Home

    name = f"bench-{size}"
    home = Home(workloads.HOME)
    home.models.publish(Recommender.load(workloads.model(size)), name, go_live=True)
    histories = workloads.users(workloads.dataset(size), users)
    rows = [
        (user, item, rating) for user, history in enumerate(histories) for item, rating in history.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, lists = f"{folder}/users.csv", f"{folder}/lists.parquet"
        pd.DataFrame(rows, columns=["user_id", "item_id", "rating"]).to_csv(source, index=False)
        ours = ["recommend", name, "--input", source, "--output", lists, "-k", str(K)]
        theirs = [sys.executable, "-m", "benchmarks.command_line", size, source, lists]
        contenders = {
            "recsys-meta": lambda: workloads.command(ours),
            "pandas and implicit": lambda: subprocess.run(theirs, check=True),
        }
        seconds = race(contenders, rounds=3)
    table = [[who, took, took / seconds["recsys-meta"]] for who, took in seconds.items()]
    print_table(f"A file of {len(histories):,} users on {size}", ["Program", "Seconds", "Times ours"], table)


def with_implicit(size: str, source: str, destination: str) -> None:
    peer = Implicit.trained_on(size)
    ratings = pd.read_csv(source, dtype={"user_id": str, "item_id": str})
    user, user_ids = pd.factorize(ratings["user_id"])
    entries = ratings["rating"].to_numpy(np.float32), (user, ratings["item_id"].map(peer.rows))
    matrix = csr_matrix(entries, shape=(len(user_ids), len(peer.ids)))
    rows, scores = peer.als.recommend(np.arange(len(user_ids)), matrix, K, recalculate_user=True)
    titles = workloads.dataset(size).items["title"].to_numpy(zero_copy_only=False)
    lists = {
        "user_id": user_ids.repeat(K),
        "rank": np.tile(np.arange(1, K + 1), len(user_ids)),
        "item_id": peer.ids[rows.ravel()],
        "title": titles[rows.ravel()],
        "score": scores.ravel(),
        "personalized": True,
    }
    pd.DataFrame(lists).to_parquet(destination)


if __name__ == "__main__":
    with_implicit(*sys.argv[1:])
