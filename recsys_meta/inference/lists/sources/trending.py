"""What rises now, for everyone alike."""

import numpy as np

from recsys_meta.inference.lists.batch import Batch
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.reasons import Reason, impersonal_reason
from recsys_meta.inference.lists.sources.base import Source
from recsys_meta.inference.signals.trends import Trends


class Trending(Source):
    """A model that follows no trends lists what was most popular in training."""

    name = "trending"

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        trends = batch.scorer.signal(Trends)
        scores = trends.momentum if trends else np.log1p(batch.scorer.counts, dtype=np.float32)
        return np.tile(scores[: len(batch.catalogue)], (len(batch.queries), 1))

    def reasons(self, batch: Batch, user: int, rows: np.ndarray) -> list[Reason]:
        return [impersonal_reason(batch.scorer, row) for row in rows.tolist()]
