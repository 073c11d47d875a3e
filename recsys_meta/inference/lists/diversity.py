"""Lists that avoid sameness."""

import numpy as np

from recsys_meta.inference.lists.similarity import Similarity

POOL = 120  # a diverse list is drawn from this many of the best items, and goes on with the rest


def diverse_places(
    rows: np.ndarray, scores: np.ndarray, similarity: Similarity, diversity: float, k: int
) -> np.ndarray:
    """Which k of these items to list, in order, by maximal marginal relevance. Their scores descend.

    A longer list starts with the shorter one.
    """
    pool, pool_scores = rows[:POOL], scores[:POOL]
    if not len(pool):
        return np.empty(0, int)
    likeness = similarity.between(pool, pool)
    spread = pool_scores[0] - pool_scores[-1] + 1e-12
    worth = (1 - diversity) * (pool_scores - pool_scores[-1]) / spread
    chosen, sameness = [0], likeness[0]  # each item's likeness to the closest of those chosen
    for _ in range(min(k, len(pool)) - 1):
        worth[chosen[-1]] = -np.inf
        chosen.append(int(np.argmax(worth - diversity * sameness)))
        sameness = np.maximum(sameness, likeness[chosen[-1]])
    return np.r_[chosen, POOL : min(k, len(rows))]
