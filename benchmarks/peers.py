"""implicit and LensKit, set up to do the product's job: a new user's ratings in, the best item ids out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import workloads
from recsys_meta.data.dataset import Dataset
from recsys_meta.schema import ITEM_ID, RATING

FACTORS = 64


class Implicit:
    """Alternating least squares; a new user is folded in."""

    def __init__(self, als: AlternatingLeastSquares, ids: np.ndarray) -> None:
        self.als, self.ids = als, ids
        self.rows = {item_id: row for row, item_id in enumerate(ids)}

    @classmethod
    def trained_on(cls, name: str, threads: int = 1) -> Self:
        """On `workloads.dataset(name)`."""
        threadpool_limits(1, "blas")  # as implicit asks
        data, path = workloads.dataset(name), cls.path(name)
        if not path.exists():
            _fit(data, path)
        als = AlternatingLeastSquares.load(path)
        als.num_threads = threads
        return cls(als, data.items[ITEM_ID].to_numpy(zero_copy_only=False))

    @staticmethod
    def path(name: str) -> Path:
        return workloads.CACHE / "models" / f"{name}-implicit.npz"

    def matrix(self, users: Sequence[Mapping[str, float]]) -> csr_matrix:
        """The form in which implicit takes ratings."""
        ratings = np.array([rating for user in users for rating in user.values()], np.float32)
        rows = np.array([self.rows[item_id] for user in users for item_id in user], np.int32)
        starts = np.cumsum([0, *map(len, users)], dtype=np.int32)
        return csr_matrix((ratings, rows, starts), shape=(len(users), len(self.ids)))

    def recommend(
        self, ratings: Mapping[str, float], k: int, excluded: np.ndarray | None = None
    ) -> tuple[list[str], list[float]]:
        matrix = self.matrix([ratings])
        rows, scores = self.als.recommend(0, matrix, k, filter_items=excluded, recalculate_user=True)
        return self.ids[rows].tolist(), scores.tolist()

    def recommend_many(
        self, users: Sequence[Mapping[str, float]], k: int
    ) -> tuple[list[list[str]], list[list[float]]]:
        rows, scores = self.als.recommend(np.arange(len(users)), self.matrix(users), k, recalculate_user=True)
        return self.ids[rows].tolist(), scores.tolist()


def _fit(data: Dataset, path: Path) -> None:
    users, items, ratings = (data.ratings[name].to_numpy() for name in ("user", "item", RATING))
    matrix = csr_matrix((ratings, (users, items)), shape=(len(data.users), len(data.items)))
    als = AlternatingLeastSquares(FACTORS, iterations=3, random_state=0)  # more would not change its speed
    als.fit(matrix, show_progress=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    als.save(path)


class LensKit:
    """Its biased matrix factorisation in its standard top-N pipeline; a new user is folded in."""

    def __init__(self, data: Dataset) -> None:
        import lenskit  # slow to import, and most benchmarks do without it
        from lenskit.als import BiasedMFScorer
        from lenskit.data import from_interactions_df

        ratings = data.ratings.select(["user", "item", RATING]).to_pandas()
        self.pipeline = lenskit.topn_pipeline(BiasedMFScorer(embedding_size=FACTORS, epochs=1))
        self.pipeline.train(from_interactions_df(ratings, user_col="user", item_col="item"))
        self.ids = data.items[ITEM_ID].to_numpy(zero_copy_only=False)
        self.rows = {item_id: row for row, item_id in enumerate(self.ids)}
        self._lenskit = lenskit

    def recommend(self, ratings: Mapping[str, float], k: int) -> list[str]:
        rows = np.array([self.rows[item_id] for item_id in ratings], np.int32)
        history = self._lenskit.data.ItemList(item_ids=rows, rating=np.array(list(ratings.values())))
        return self.ids[self._lenskit.recommend(self.pipeline, history, k).ids()].tolist()
