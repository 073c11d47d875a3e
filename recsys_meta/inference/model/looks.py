"""How much an item that the user has only looked at comes back, where a model has not learned that."""

import numpy as np

from recsys_meta.data.history import History
from recsys_meta.inference.signals.links import ITSELF

# With these, a list of ten mostly holds the latest look, and about three of the last ten.
LATEST_BOOST = 100.0  # of the latest look to its own item: about that of a strong link
FADING = 0.5  # each look boosts this share of what the next one does
HALF_LIFE = 14 * 86_400  # seconds


def with_fixed_looks(event_weights: np.ndarray, support: History, is_learned: bool) -> np.ndarray:
    """The weights [users, events, channels], with a fixed boost from each look to its own item.

    What a model learns of looks holds only for a history with times, whose weights then stay.
    """
    if not support.looked.any():
        return event_weights
    is_timed = ~np.isnan(support.times)
    count = support.looked.sum(1, keepdims=True)
    later_looks = count - support.looked.cumsum(1)
    by_time = FADING**later_looks * 0.5 ** ((support.now[:, None] - support.times) / HALF_LIFE)
    evenly = (1 - FADING**count) / (1 - FADING) / count.clip(min=1)  # the same total, in no order
    boosts = LATEST_BOOST * np.where(is_timed, by_time, evenly)

    is_fixed = (support.looked > 0) & ~(is_timed & is_learned)
    event_weights = event_weights.copy()
    event_weights[is_fixed, ITSELF] = boosts[is_fixed]
    return event_weights
