"""Learns to guess an item's statistics from its terms, for items that have too few events."""

import numpy as np
from scipy import sparse

from recsys_meta.inference.signals.terms import Terms
from recsys_meta.methods.ctml_plus.statistics import Statistics

PENALTY = 2.0
PHRASE_SCALE = 0.5  # or known items' phrases take the credit from the words that a new item shares
ROUNDS = 8  # of conjugate gradients
MOST_EXAMPLES, RELIABLE = 15_000, 3  # items, and the users from which an item's statistics are worth learning


def fit_ridge(
    terms: Terms, matrix: sparse.csr_array, statistics: Statistics, counts: np.ndarray
) -> np.ndarray:
    """[terms, guesses]: ridge regression to the priors and the factors, on the items that have events."""
    rows = np.argsort(-counts, kind="stable")[
        : min(MOST_EXAMPLES, max(np.count_nonzero(counts >= RELIABLE), np.count_nonzero(counts) // 4))
    ]
    known = statistics.priors, statistics.taste, statistics.audience
    targets = np.hstack([table[rows] for table in known], dtype=np.float32)
    targets -= targets.sum(0) / max(len(rows), 1)
    scales = np.where(terms.is_phrase, PHRASE_SCALE, 1).astype(np.float32)
    inputs = (matrix[rows] * scales).tocsr()
    across = inputs.T.tocsr()
    # In the dual, which has a weight for each example: there are fewer of them than terms.
    weights, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    error = _squares(residual)
    for _ in range(ROUNDS):
        image = inputs @ (across @ direction) + PENALTY * direction
        step = error / ((direction * image).sum(0) + 1e-12)
        weights += step * direction
        residual -= step * image
        error, before = _squares(residual), error
        direction = residual + error / (before + 1e-12) * direction
    return scales[:, None] * (across @ weights)


def _squares(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)
