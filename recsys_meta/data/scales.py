"""Carries ratings from the scale that they were given on to another."""

import numpy as np

from recsys_meta.schema import Scale

Ends = tuple[float, float, float]  # of a scale: its lowest rating, its highest, and its lowest like
NO_SCALE = np.nan, np.nan, np.nan


def ends(scale: Scale | None) -> Ends:
    return (scale.low, scale.high, scale.liked_from) if scale else NO_SCALE


def converted(ratings: np.ndarray, given_on: np.ndarray | Ends, scale: Scale | None) -> np.ndarray:
    """Likes are spread over the new scale's likes, and the rest over its rest, so none changes sides.

    `given_on` is [3] or [3, ratings]. Between equal lowest and highest ratings, stars stay as they are.
    """
    low, high, liked_from = np.asarray(given_on, np.float32)
    ratings = ratings.astype(np.float32)
    liked = np.where(np.isnan(low), ratings > 0, ratings >= liked_from)
    if scale is None:
        return liked.astype(np.float32)
    same = (low == np.float32(scale.low)) & (high == np.float32(scale.high))
    if same.all():
        return ratings
    with np.errstate(all="ignore"):
        above = np.nan_to_num((ratings - liked_from) / (high - liked_from), nan=1).clip(0, 1)
        below = np.nan_to_num((ratings - low) / (liked_from - low), nan=0)
    likes = scale.liked_from + above * (scale.high - scale.liked_from)
    rest = scale.low + below.clip(0, 0.999) * (scale.liked_from - scale.low)
    moved = np.where(liked, likes.clip(scale.liked_from, scale.high), rest)
    return np.where(same, ratings, moved).astype(np.float32)
