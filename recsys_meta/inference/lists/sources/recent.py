"""What the user looked at lately, the latest first."""

import numpy as np

from recsys_meta.inference.history.reading import INTEREST, TAKEN
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.reasons import Reason, reasons_from_own_events
from recsys_meta.inference.lists.sources.base import Source
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.schema import Manifest


class Recent(Source):
    """Where nothing is bought, to look at an item is to take it."""

    name = "recent"

    def usually_hides(self, dataset: Manifest) -> list[str] | None:
        return None if dataset.has_purchases else ["negative"]

    def narrow(self, query: Query, scorer: Scorer, dataset: Manifest) -> np.ndarray:
        return _latest_first(query, scorer, dataset)

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        scores = np.full((len(batch.queries), len(batch.catalogue)), -np.inf, np.float32)
        for own, query in zip(scores, batch.queries, strict=True):
            rows = _latest_first(query, batch.scorer, batch.dataset)
            # As if the n-th had an n-th of the first one's chance.
            own[rows] = -np.log1p(np.arange(len(rows)))
        return scores

    def reasons(self, batch: Batch, user: int, rows: np.ndarray) -> list[Reason]:
        return reasons_from_own_events(batch, user, rows)


def _latest_first(query: Query, scorer: Scorer, dataset: Manifest) -> np.ndarray:
    events = query.user.history.events
    standings = scorer.reading.judge(events, query.user.until).standings
    looking = INTEREST if dataset.has_purchases else INTEREST | TAKEN
    looked_at = events[standings & looking > 0]
    items = looked_at["item"][np.argsort(looked_at["time"], kind="stable")]
    return np.array(list(dict.fromkeys(items[::-1].tolist())), np.int64)
