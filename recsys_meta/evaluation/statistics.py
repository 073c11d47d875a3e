"""Averages over users, and how far they can be trusted. NaN marks a user who is skipped."""

import numpy as np


def mean_of(values: np.ndarray) -> float | None:
    """
    >>> mean_of(np.array([1.0, np.nan, 2.0])), mean_of(np.array([np.nan]))
    (1.5, None)
    """
    present = values[np.isfinite(values)]
    return float(present.mean()) if len(present) else None
