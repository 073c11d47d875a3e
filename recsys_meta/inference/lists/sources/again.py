"""Only what the user has taken, by how soon they will want it again."""

import numpy as np

from recsys_meta.inference.history.reading import TAKEN
from recsys_meta.inference.lists.batch import Query
from recsys_meta.inference.lists.sources.for_you import ForYou
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.schema import Manifest


class Again(ForYou):
    name = "again"

    def usually_hides(self, dataset: Manifest) -> list[str]:
        return ["negative"]

    def narrow(self, query: Query, scorer: Scorer, dataset: Manifest) -> np.ndarray:
        events = query.user.history.events
        standings = scorer.reading.judge(events, query.user.until).standings
        return events["item"][standings & TAKEN > 0]
