"""What is taken in the same order, session or visit as some items."""

import numpy as np

from recsys_meta.errors import UserError
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.sources.base import Source
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.together import Together as Baskets


class Together(Source):
    name = "together"

    def check(self, query: Query, scorer: Scorer) -> None:
        if scorer.signal(Baskets) is None:
            raise UserError("this version does not know what is taken together: train it again", "model")

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        baskets = batch.scorer.signal(Baskets)
        assert baskets
        scores = np.full((len(batch.queries), len(batch.catalogue)), -np.inf, np.float32)
        for own, query in zip(scores, batch.queries, strict=True):
            for item in query.items:
                rows, cosines = baskets.of(item)
                own[rows] = np.maximum(own[rows], 0) + cosines
        return scores
