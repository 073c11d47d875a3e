"""k-means in NumPy. Training needs it, and so cannot use Faiss's: see `ivf.can_scan`."""

import numpy as np
from scipy import sparse

DISTANCES_AT_ONCE = 2**20


def fit_centres(points: np.ndarray, count: int, rounds: int) -> np.ndarray:
    """Up to `count` centres [centres, width], by Lloyd's algorithm from randomly drawn points."""
    drawn = np.random.default_rng(0).permutation(points)
    _, first_places = np.unique(drawn, axis=0, return_index=True)  # of equal centres, all but one stay empty
    centres = drawn[np.sort(first_places)[:count]]
    for _ in range(rounds):
        members = sparse.eye_array(len(centres), format="csr")[nearest(points, centres)]  # [points, centres]
        sizes = members.sum(0)
        has_members = sizes > 0
        centres[has_members] = (members.T @ points)[has_members] / sizes[has_members, None]
    return centres


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """int32 [points]: the place of each one's nearest centre."""
    half_norms = (centres**2).sum(1) / 2
    places = np.empty(len(points), np.int32)
    step = DISTANCES_AT_ONCE // len(centres)
    for start in range(0, len(points), step):
        closeness = points[start : start + step] @ centres.T
        closeness -= half_norms
        places[start : start + step] = closeness.argmax(1)
    return places
