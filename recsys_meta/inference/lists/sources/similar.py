"""Alternatives to some items: those most like them in audience, words and fields."""

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import History
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.candidates import Candidates, Eligible
from recsys_meta.inference.lists.ranking import Scores, rank_by_model
from recsys_meta.inference.lists.sources.base import Source

POOL = 120  # candidates beyond k, from each of the ways to find them


class Similar(Source):
    name = "similar"

    def candidates(self, batch: Batch, k: int) -> Candidates:
        pairs = zip(batch.queries, batch.eligible, strict=True)
        return [_candidates(batch, query, eligible, k + POOL) for query, eligible in pairs]

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        assert candidates is not None
        return [
            batch.similarity.between(np.array(query.items), rows).mean(0)
            for query, rows in zip(batch.queries, candidates, strict=True)
        ]


def _candidates(batch: Batch, query: Query, eligible: Eligible, count: int) -> np.ndarray:
    """What a fan of the items would be recommended, and their nearest neighbours."""
    scorer, items = batch.scorer, np.array([query.items])
    top_rating = scorer.codebook.scale.high if scorer.codebook.scale else 1
    ratings = np.full(items.shape, top_rating, np.float32)
    fan = History.of(items, ratings, query.user.profile[None], now=np.array([query.user.now]))
    found = [rank_by_model(scorer, scorer.adapt(fan), [eligible], count).best(count).rows[0]]
    found += [batch.similarity.neighbours(item, eligible.allowed, count) for item in query.items]
    rows = np.array(list(dict.fromkeys(np.concatenate(found).tolist())), np.int64)
    return eligible.keep(rows[rows != BLANK])
