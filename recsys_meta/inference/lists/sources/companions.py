"""What was taken in the same order, session or visit as an item: counted, and the same for every user."""

import numpy as np

from recsys_meta.errors import UserError
from recsys_meta.inference.lists.baskets import Baskets
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.sources.base import Source
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.schema import Manifest


class Companions(Source):
    """`Recommender.together`. It lists only known companions, where the source `together` fills its row."""

    name = "companions"
    is_placement = False
    needs_items = True

    def narrow(self, query: Query, scorer: Scorer, dataset: Manifest) -> np.ndarray:
        if (baskets := Baskets.of(scorer)) is None:
            raise UserError(
                "this version does not know what is taken together: train the model again", "model"
            )
        return np.flatnonzero(baskets.cosines(query.items, scorer.item_count))

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        baskets = Baskets.of(batch.scorer)
        assert baskets
        return np.array([baskets.cosines(query.items, len(batch.catalogue)) for query in batch.queries])
