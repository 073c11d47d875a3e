"""The steps of the classic methods, in NumPy."""

from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.history import History

FILE = "classic.safetensors"


@dataclass(frozen=True)
class ClassicSteps:
    """Rates by ridge regression on item factors; may rank by popularity and item-to-item weights.

    Per-item tables end with the BLANK row. All numbers are float32, on the dataset's scale.
    """

    offsets: np.ndarray  # [items + 1]: each item's rating before any taste is known
    factors: np.ndarray  # [items + 1, rank]
    ridge: np.ndarray  # [1]
    popularity: np.ndarray | None = None  # [items + 1]
    head: np.ndarray | None = None  # int64 [head]: the items that have item-to-item weights
    places: np.ndarray | None = None  # int64 [items + 1]: each item's row in `weights`, or BLANK
    weights: np.ndarray | None = None  # [head + 1, head]: from a liked item to the others; ends with zeros
    liked_from: np.ndarray | None = None  # [1]

    def encode_items(self, rows: np.ndarray, fields: np.ndarray, *_: np.ndarray) -> Items:
        keys = None if self.popularity is None else self.popularity[rows, None]
        return Items(np.c_[self.offsets[rows], self.factors[rows]], keys)

    def adapt(self, support: History, vectors: np.ndarray, rehearsed: bool) -> Taste:
        factors = vectors[..., 1:] * support.mask[..., None]
        residuals = (support.ratings - vectors[..., 0])[..., None]
        gram = factors.mT @ factors + self.ridge * np.eye(factors.shape[-1], dtype=np.float32)
        state = np.linalg.solve(gram, factors.mT @ residuals)[..., 0]
        query = None if self.popularity is None else np.ones((len(state), 1), np.float32)
        if self.weights is None or self.places is None or self.head is None:
            return Taste(state, query)
        liked = support.mask * (support.ratings >= self.liked_from)
        boosts = (liked[:, None] @ self.weights[self.places[support.items]])[:, 0]
        return Taste(state, query, np.broadcast_to(self.head, boosts.shape), boosts)

    def score(self, state: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return vectors[..., :1] + vectors[..., 1:] @ state[..., None]

    @property
    def files(self) -> dict[str, bytes]:
        tables = {
            name: np.ascontiguousarray(table) for name, table in vars(self).items() if table is not None
        }
        return {FILE: safetensors.numpy.save(tables)}
