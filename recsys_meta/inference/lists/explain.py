"""Which of a user's ratings moved each item most, found by adapting again without each."""

from functools import partial
from typing import Any

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import History
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.lists.liking import list_scores
from recsys_meta.inference.lists.similarity import Similarity
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import Request
from recsys_meta.schema import ITEM_ID, TITLE

REASONS = 3  # per item
MOST_TRIED = 100  # items left out in turn; of more, those most like the listed ones
NOTHING = 1e-5  # a smaller effect is rounding


def explain(
    scorer: Scorer,
    catalogue: Catalogue,
    similarity: Similarity,
    history: History,
    request: Request,
    rows: np.ndarray,
) -> list[list[dict[str, Any]]]:
    """For each row, ratings and their effect: the item's score less its score without that rating."""
    if not history.mask.any() or not len(rows):
        return [[] for _ in rows]
    rated = np.unique(history.items)
    if len(rated) > MOST_TRIED:
        rated = rated[np.argsort(-similarity.between(rated, rows).max(1), kind="stable")[:MOST_TRIED]]
    others = np.where(history.items == np.r_[BLANK, rated][:, None], BLANK, np.arange(history.items.size))
    variants = history.select(np.zeros(len(others), int)).take(others)
    score = scorer.rate if request.sort == "rating" else partial(list_scores, scorer)
    ascending = np.sort(rows)
    tastes = (scorer.adapt(support, request.rehearsed) for support in variants.in_batches())
    scores = np.vstack([score(taste, ascending) for taste in tastes])
    effects = (scores[0] - scores[1:]).T[ascending.searchsorted(rows)]
    names = catalogue.names(rated)
    return [
        [
            {ITEM_ID: names[ITEM_ID][place], TITLE: names[TITLE][place], "effect": float(own[place])}
            for place in np.argsort(-abs(own), kind="stable")[:REASONS]
            if abs(own[place]) > NOTHING
        ]
        for own in effects
    ]
