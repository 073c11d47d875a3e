"""Alternatives to some items: those most like them in audience, words and fields."""

import numpy as np

from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.reasons import Reason, about_item
from recsys_meta.inference.lists.sources.base import Source
from recsys_meta.inference.model.bounds import Bounds
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.content import FEW_EVENTS
from recsys_meta.inference.signals.live_links import LiveLinks
from recsys_meta.inference.signals.pairs import USERS
from recsys_meta.schema import Manifest

# What the model's score adds to a likeness of at most 1. It reorders close alternatives, and lifts no
# unrelated item above them.
TASTE_WEIGHT = 0.04
TIE_BREAK = 1e-5  # fields alone make many items equally alike. What a fan of the item would take comes first


class Similar(Source):
    name = "similar"
    needs_items = True
    unit = 0.1  # a likeness is at most 1, so a `boost` rule must add less than it would to a log of a chance

    def narrow(self, query: Query, scorer: Scorer, dataset: Manifest) -> np.ndarray | None:
        """Nothing is known to be like items that the catalogue lacks."""
        return None if query.items else np.empty(0, np.int64)

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        likeness = np.array([_likeness(batch, query.items) for query in batch.queries], np.float32)
        weights = TASTE_WEIGHT * np.array([query.has_history for query in batch.queries], np.float32)
        if not batch.similarity.is_learned:
            weights += TIE_BREAK
        if not weights.any():
            return likeness
        scores, slack = batch.users.bounds().times(weights)
        return Bounds(likeness + scores, slack)

    def reasons(self, batch: Batch, user: int, rows: np.ndarray) -> list[Reason]:
        items = batch.queries[user].items
        if len(items) == 1:
            return [about_item("similar", "Similar to {}", batch.catalogue, items[0])] * len(rows)
        closest = batch.similarity.between(np.array(items), rows).argmax(0)
        return [about_item("similar", "Similar to {}", batch.catalogue, items[place]) for place in closest]


def _likeness(batch: Batch, items: list[int]) -> np.ndarray:
    """[all items]. Where the model has not learned the audience of one of two items, live links tell it."""
    likeness, counts = batch.similarity.to_all(items), batch.scorer.counts
    if links := batch.scorer.signal(LiveLinks):
        for item in items:
            rows, cosines = links.companions(item, USERS)
            if batch.similarity.is_learned and counts[item] >= FEW_EVENTS:
                cosines = cosines * (counts[rows] < FEW_EVENTS)
            likeness[rows] += (1 - likeness[rows]) * cosines / len(items)
    return likeness
