"""What goes with one item or a basket, in an order that suits the user."""

import numpy as np

from recsys_meta.inference.lists.batch import Batch
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.reasons import Reason, about_item, reasons_from_history
from recsys_meta.inference.lists.sources.base import Source
from recsys_meta.inference.signals.together import Together

FAINT_COSINE = 0.02  # items that go together less than this are as good as strangers
BASKET_WEIGHT = 1.0  # of the logarithm of the items' cosines, beside the model's score


class GoesWith(Source):
    """The model's chance of an item as the user's next, times how often it is in a basket with theirs."""

    name = "together"
    needs_items = True

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        scores = batch.users.scores()
        if baskets := batch.scorer.signal(Together):
            for own, query in zip(scores, batch.queries, strict=True):
                cosines = baskets.cosines(query.items, len(own)) / max(len(query.items), 1)
                own += BASKET_WEIGHT * np.log1p(cosines / FAINT_COSINE)
        return scores

    def reasons(self, batch: Batch, user: int, rows: np.ndarray) -> list[Reason]:
        baskets = batch.scorer.signal(Together)
        listed = set(rows.tolist())
        strongest: dict[int, tuple[float, int]] = {}  # by companion: its cosine, and with which item
        for item in batch.queries[user].items if baskets else ():
            assert baskets
            companions, cosines = baskets.of(item)
            for row, cosine in zip(companions.tolist(), cosines.tolist(), strict=True):
                if row in listed:
                    strongest[row] = max(strongest.get(row, (0, item)), (cosine, item))
        text = "Often bought with {}" if batch.dataset.has_purchases else "Often goes with {}"
        strangers = [row for row in rows.tolist() if row not in strongest]
        others = iter(reasons_from_history(batch, user, np.array(strangers, np.int64)))
        return [
            about_item("together", text, batch.catalogue, strongest[row][1])
            if row in strongest
            else next(others)
            for row in rows.tolist()
        ]
