"""How hard each event of a history pulls a list toward its item, for the signals that need no training."""

import numpy as np

from recsys_meta.data.history import History
from recsys_meta.schema import Scale

MEMORY = 0.85  # each event counts this much of the next one
FORGOTTEN_AFTER = 30  # later events


def pulls_of(history: History, scale: Scale | None) -> np.ndarray:
    """float32 [users, events]. A user's sizes sum to 1, and a low rating or a negative event pushes away."""
    later = history.mask.sum(1, keepdims=True) - history.mask.cumsum(1)
    recency = history.mask * np.where(np.isnan(history.times), 1, MEMORY**later * (later < FORGOTTEN_AFTER))
    shares = recency / (recency.sum(1, keepdims=True) + 1e-9)
    return (shares * liking(history.ratings, scale)).astype(np.float32)


def liking(ratings: np.ndarray, scale: Scale | None) -> np.ndarray:
    """From 1 for a like down to -1 for the lowest rating."""
    lowest, liked = (scale.low, scale.liked_from) if scale else (0, 1)
    return np.interp(ratings, [lowest, liked], [-1, 1])
