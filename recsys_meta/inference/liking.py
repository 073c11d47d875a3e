"""Likely and liked: a list ranks by how likely the user is to take an item, less the doubt that they like it.

The doubt needs the rating head, so only the likeliest items are rated. It never raises a score, which shows
when enough have been: no item further down could still enter the list.
"""

from collections.abc import Callable, Sequence

import numpy as np

from recsys_meta.data.arrays import Taste
from recsys_meta.inference.predictions import Predictions
from recsys_meta.inference.ranking import Eligible, Ranked
from recsys_meta.inference.retrieval import search
from recsys_meta.inference.scorer import Codebook, Scorer

SURE = 0.8  # from this `p_like` up there is no doubt
STEEPNESS = 6.0  # below `Codebook.doubt_below`, the score falls by this many times the log of `p_like` more
SPARE, DEEPEST = 12, 2_048  # items that are rated beyond twice k at first, and at the most

# From some users' places (None for all) and a depth: their likeliest items, and those items' ratings.
Finder = Callable[[np.ndarray | None, int], tuple[Ranked, Predictions | None]]


def doubt(p_like: np.ndarray, below: float) -> np.ndarray:
    logs = np.log(p_like + 1e-9)
    return np.maximum(np.log(SURE) - logs, 0) + STEEPNESS * np.maximum(np.log(below) - logs, 0)


def list_scores(scorer: Scorer, taste: Taste, rows: np.ndarray) -> np.ndarray:
    """[users, rows]: what lists are ordered by, for these ascending rows."""
    scores, below = scorer.rank(taste, rows), scorer.codebook.doubt_below
    if not below:
        return scores
    return scores - doubt(scorer.predict(taste, np.broadcast_to(rows, scores.shape)).p_like, below)


def recommend(
    scorer: Scorer, taste: Taste, eligible: Sequence[Eligible], k: int, by_rating: bool = False
) -> Ranked:
    """Each adapted user's k best items."""
    if by_rating or not scorer.codebook.doubt_below:
        return search(scorer, taste, eligible, k, by_rating)

    def find(users: np.ndarray | None, depth: int) -> tuple[Ranked, Predictions]:
        places = list(range(len(eligible))) if users is None else users.tolist()
        ranked = search(scorer, own := taste.select(places), [eligible[at] for at in places], depth, False)
        return ranked, scorer.predict(own, ranked.rows)

    return liked_first(find, k, scorer.codebook)[0]


def liked_first(find: Finder, k: int, codebook: Codebook) -> tuple[Ranked, Predictions | None]:
    if not codebook.doubt_below:
        return find(None, k)
    deepest = max(k, DEEPEST)
    users, depth = None, min(2 * k + SPARE, deepest)
    while True:
        (rows, likely), figures = find(users, depth)
        assert figures is not None
        scores = likely - doubt(figures.p_like, codebook.doubt_below)
        picked = np.arange(len(rows))[:, None], (-scores).argsort(kind="stable")[:, :k]
        found = [column[picked] for column in (rows, scores, *figures)]
        unsure = np.flatnonzero(found[1][:, -1] < likely[:, -1])
        if users is None:
            lists, users = found, unsure
        else:
            for column, part in zip(lists, found, strict=True):
                column[users] = part
            users = users[unsure]
        if not len(users) or depth == deepest or rows.shape[1] < depth:
            return Ranked(*lists[:2]), Predictions(*lists[2:])
        depth = min(5 * depth, deepest)
