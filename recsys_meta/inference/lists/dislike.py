"""Likely and liked: a list marks down the items that the user is likely to take, but not to like.

Someone who hated two films of a series is likely to see the third, and should not be offered it.
"""

import math

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import Taste
from recsys_meta.inference.model.scorer import Scorer

SURELY_LIKED = 0.8  # the `p_like` from which there is no penalty. Below it, the score falls by its logarithm
STEEPNESS = 6.0  # and below `Codebook.dislike_below`, by this many times as much more


@compiled
def dislike_penalty(p_like: np.ndarray, dislike_below: float) -> np.ndarray:
    """[users, items]. It is never negative, so no item far down a list before it is high up after it."""
    penalties = np.zeros(p_like.shape)
    for user in range(len(p_like)):
        for item in range(p_like.shape[1]):
            chance = p_like[user, item] + 1e-9
            if chance < SURELY_LIKED:
                penalties[user, item] += math.log(SURELY_LIKED / chance)
            if chance < dislike_below:
                penalties[user, item] += STEEPNESS * math.log(dislike_below / chance)
    return penalties


@compiled
def best_after_penalty(
    rows: np.ndarray, scores: np.ndarray, figures: np.ndarray, dislike_below: float, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The k best of each user's items, which come best first. Of equal scores the earlier stays ahead.

    rows and scores are [users, items], and figures [`Predictions`, users, items], which end with `p_like`.
    """
    users, k = len(rows), min(k, rows.shape[1])
    marked_down = dislike_penalty(figures[-1], dislike_below)
    best_rows, best_scores = np.empty((users, k), np.int64), np.empty((users, k))
    best_figures = np.empty((len(figures), users, k))
    order = np.empty(rows.shape[1], np.int64)
    for user in range(users):
        own = marked_down[user]
        for item in range(len(own)):  # an insertion sort, since few items move far
            own[item] = scores[user, item] - own[item]
            at = min(item, k)
            while at and own[order[at - 1]] < own[item]:
                order[at] = order[at - 1]
                at -= 1
            order[at] = item
        for at in range(k):
            best_rows[user, at], best_scores[user, at] = rows[user, order[at]], own[order[at]]
            for figure in range(len(figures)):
                best_figures[figure, user, at] = figures[figure, user, order[at]]
    return best_rows, best_scores, best_figures


def list_scores(scorer: Scorer, taste: Taste, rows: np.ndarray) -> np.ndarray:
    """[users, rows]: the scores that these ascending rows have in a list."""
    scores, dislike_below = scorer.rank(taste, rows), scorer.codebook.dislike_below
    if not dislike_below:
        return scores
    p_like = scorer.predict(taste, np.broadcast_to(rows, scores.shape)).p_like
    return scores - dislike_penalty(p_like, dislike_below)
