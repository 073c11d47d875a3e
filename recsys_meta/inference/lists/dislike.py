"""Likely and liked: a list marks down the items that the user is likely to take, but not to like.

Someone who hated two films of a series is likely to see the third, and should not be offered it.
"""

import math

import numpy as np

from recsys_meta.data.arrays import Taste
from recsys_meta.inference.model.scorer import Scorer

SURELY_LIKED = 0.8  # the `p_like` from which there is no penalty. Below it, the score falls by its logarithm
STEEPNESS = 6.0  # and below `Codebook.dislike_below`, by this many times as much more


def dislike_penalty(p_like: np.ndarray, dislike_below: float) -> np.ndarray:
    """It is never negative, so no item that is far down a list before it can be high up after it."""
    logs = np.log(p_like + 1e-9)
    unsure = np.maximum(math.log(SURELY_LIKED) - logs, 0)
    return unsure + STEEPNESS * np.maximum(math.log(dislike_below) - logs, 0)


def list_scores(scorer: Scorer, taste: Taste, rows: np.ndarray) -> np.ndarray:
    """[users, rows]: the scores that these ascending rows have in a list."""
    scores, dislike_below = scorer.rank(taste, rows), scorer.codebook.dislike_below
    if not dislike_below:
        return scores
    p_like = scorer.predict(taste, np.broadcast_to(rows, scores.shape)).p_like
    return scores - dislike_penalty(p_like, dislike_below)
