"""Only what the user has taken, by how soon they will want it again."""

import numpy as np

from recsys_meta.inference.history.reading import TAKEN
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.sources.for_you import ForYou
from recsys_meta.inference.model.bounds import Bounds
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.schema import Manifest

HABIT_POWER = 1.5  # the model's chance of an item is multiplied by the times that it was taken, to this power


class Again(ForYou):
    name = "again"

    def usually_hides(self, dataset: Manifest) -> list[str]:
        return ["negative"]

    def narrow(self, query: Query, scorer: Scorer, dataset: Manifest) -> np.ndarray:
        return _takings(query, scorer)

    def candidates(self, batch: Batch, k: int) -> Candidates:
        return [eligible.all_rows(batch.scorer.item_count) for eligible in batch.eligible]

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        scores = super().scores(batch, candidates)
        if not batch.by_rating:
            table = scores.scores if isinstance(scores, Bounds) else scores
            for user, query in enumerate(batch.queries):
                times = np.bincount(_takings(query, batch.scorer), minlength=batch.scorer.item_count)
                times = times if candidates is None else times[candidates[user]]
                table[user] += HABIT_POWER * np.log(times.clip(min=1), dtype=np.float32)
        return scores


def _takings(query: Query, scorer: Scorer) -> np.ndarray:
    """The catalogue row of each event in which the user took an item that they have kept."""
    events = query.user.history.events
    standings = scorer.reading.judge(events, query.user.until).standings
    return events["item"][standings & TAKEN > 0]
