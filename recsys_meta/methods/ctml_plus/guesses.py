"""Learns to guess an item's statistics from its terms, for items that have too few events."""

import numpy as np
from scipy import sparse

from recsys_meta.inference.signals.terms import Terms
from recsys_meta.methods.ctml_plus.statistics import Statistics

PENALTY = 2.0  # of the ridge regression
# Phrases are scaled down, or those of known items take the credit from the words that a new item shares.
PHRASE_SCALE = 0.5
ROUNDS = 8  # of conjugate gradients
RELIABLE_USERS = 3  # from this many users up, an item's statistics are worth learning from
LEAST_EXAMPLE_SHARE = 0.25  # of the items with events: on sparse data, these are learned from all the same
MOST_EXAMPLES = 15_000
TINY = 1e-12


def fit_ridge(
    terms: Terms, matrix: sparse.csr_array, statistics: Statistics, counts: np.ndarray
) -> np.ndarray:
    """[terms, guesses]: a ridge regression from `matrix` [items + 1, terms] to the priors and two factors.

    It learns from the items with the most users, which `counts` [items + 1] gives.
    """
    reliable = np.count_nonzero(counts >= RELIABLE_USERS)
    least = int(LEAST_EXAMPLE_SHARE * np.count_nonzero(counts))
    examples = np.argsort(-counts, kind="stable")[: min(MOST_EXAMPLES, max(reliable, least))]

    guessed = statistics.priors, statistics.taste, statistics.audience  # as `ItemEncoder.guess_columns`
    targets = np.hstack([table[examples] for table in guessed], dtype=np.float32)
    targets -= targets.sum(0) / max(len(examples), 1)
    scales = np.where(terms.is_phrase, PHRASE_SCALE, 1).astype(np.float32)
    inputs = (matrix[examples] * scales).tocsr()
    return scales[:, None] * _solve_ridge(inputs, targets)


def _solve_ridge(inputs: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """Xᵀ (X Xᵀ + PENALTY)⁻¹ targets, by conjugate gradients on all columns of the targets at once.

    This dual form has one unknown for each example, and there are fewer examples than terms.
    """
    transposed = inputs.T.tocsr()
    solution = np.zeros_like(targets)
    residual = targets.copy()
    direction = targets.copy()
    error = _squared_lengths(residual)
    for _ in range(ROUNDS):
        product = inputs @ (transposed @ direction) + PENALTY * direction
        step = error / ((direction * product).sum(0) + TINY)
        solution += step * direction
        residual -= step * product
        previous_error = error
        error = _squared_lengths(residual)
        direction = residual + error / (previous_error + TINY) * direction
    return transposed @ solution


def _squared_lengths(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)
