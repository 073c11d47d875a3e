"""Likely and liked: a list ranks by how likely the user is to take an item, less the doubt that they like it.

The doubt needs the rating head, so only the likeliest items are rated. It never raises a score, which shows
when enough have been: no item further down could still enter the list.
"""

import math
from collections.abc import Sequence

import numpy as np

from recsys_meta.data.arrays import Taste
from recsys_meta.inference.lists.ranking import Eligible, Ranked
from recsys_meta.inference.lists.retrieval import search
from recsys_meta.inference.model.predictions import Predictions
from recsys_meta.inference.model.scorer import Scorer

SURE = 0.8  # from this `p_like` up there is no doubt
STEEPNESS = 6.0  # below `Codebook.doubt_below`, the score falls by this many times the log of `p_like` more
SPARE, DEEPEST = 2, 2_048  # items that are rated beyond twice k at first, and at the most


def doubt(p_like: np.ndarray, below: float) -> np.ndarray:
    logs = np.log(p_like + 1e-9)
    return np.maximum(math.log(SURE) - logs, 0) + STEEPNESS * np.maximum(math.log(below) - logs, 0)


def list_scores(scorer: Scorer, taste: Taste, rows: np.ndarray) -> np.ndarray:
    """[users, rows]: what lists are ordered by, for these ascending rows."""
    scores, below = scorer.rank(taste, rows), scorer.codebook.doubt_below
    if not below:
        return scores
    return scores - doubt(scorer.predict(taste, np.broadcast_to(rows, scores.shape)).p_like, below)


def recommend(
    scorer: Scorer, taste: Taste, eligible: Sequence[Eligible], k: int, by_rating: bool = False
) -> tuple[Ranked, Predictions | None]:
    """Each adapted user's k best items, and their ratings if choosing the items took those."""
    if by_rating or not scorer.codebook.doubt_below:
        return search(scorer, taste, eligible, k, by_rating), None
    lists = _liked_first(scorer, taste, eligible, k, min(2 * k + SPARE, max(k, DEEPEST)))
    return Ranked(*lists[:2]), Predictions(*lists[2:])


def _liked_first(
    scorer: Scorer, taste: Taste, eligible: Sequence[Eligible], k: int, depth: int
) -> list[np.ndarray]:
    """Rows, scores and figures, from each user's `depth` likeliest items or, where needed, from more."""
    rows, likely = search(scorer, taste, eligible, depth, False)
    figures = scorer.predict(taste, rows)
    scores = likely - doubt(figures.p_like, scorer.codebook.doubt_below)
    picked = (-scores).argsort(kind="stable")[:, :k] + np.arange(0, rows.size, rows.shape[1])[:, None]
    lists = [column.take(picked) for column in (rows, scores, *figures)]
    unsure = (lists[1][:, -1] < likely[:, -1]).nonzero()[0]
    if len(unsure) and rows.shape[1] == depth < DEEPEST:
        others = taste.select(unsure), [eligible[user] for user in unsure]
        for column, deeper in zip(
            lists, _liked_first(scorer, *others, k, min(5 * depth, DEEPEST)), strict=True
        ):
            column[unsure] = deeper
    return lists
