"""The user's own list."""

from recsys_meta.inference.lists.batch import Batch
from recsys_meta.inference.lists.candidates import Candidates, model_candidates
from recsys_meta.inference.lists.ranking import Scores, depth_for, model_scores
from recsys_meta.inference.lists.sources.base import Source


class ForYou(Source):
    name = "for_you"
    scores_by_model = True

    def candidates(self, batch: Batch, k: int) -> Candidates:
        depth = depth_for(batch.scorer, k)
        return model_candidates(batch.scorer, batch.taste, batch.eligible, depth, batch.by_rating)

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        if candidates is None:
            return batch.users.ratings() if batch.by_rating else batch.users.bounds()
        return model_scores(batch.scorer, batch.taste, candidates, batch.by_rating)
