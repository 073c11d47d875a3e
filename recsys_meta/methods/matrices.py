"""Sparse user-item arithmetic that several methods share."""

import numpy as np
from scipy import linalg, sparse

POWER_STEPS = 4
SPARE_DIRECTIONS = 12


def leading_directions(matrix: sparse.csr_array, count: int, power: float = 0.0) -> np.ndarray:
    """[columns, count]: right singular vectors times their singular values to this `power`, then zeros.

    Randomised (Halko et al., 2011), which unlike SciPy's solvers takes any shape and rank.
    """
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], count + SPARE_DIRECTIONS), np.float32)
    for _ in range(POWER_STEPS):
        basis = linalg.qr(matrix.T @ (matrix @ basis), mode="economic", check_finite=False)[0]
    image = matrix @ basis
    rotation, squared_values, _ = np.linalg.svd(image.T @ image, hermitian=True)
    found = (basis @ (rotation * squared_values ** (power / 2)))[:, :count]
    return np.pad(found, [(0, 0), (0, count - found.shape[1])])
