"""What goes with one item or a basket, in an order that suits the user."""

import numpy as np

from recsys_meta.inference.lists.baskets import Baskets
from recsys_meta.inference.lists.batch import Batch
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.reasons import Reason, about_item, reasons_from_history
from recsys_meta.inference.lists.sources.base import Source

FAINT_COSINE = 0.02  # items that go together less than this are as good as strangers
BASKET_WEIGHT = 1.0  # of the logarithm of the items' cosines, beside the model's score
LIKENESS_WEIGHT = 4.0  # in their place, for items that have been in no basket yet


class GoesWith(Source):
    """The model's chance of an item as the user's next, times how often it is in a basket with theirs."""

    name = "together"
    needs_items = True

    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        bounds = batch.users.bounds()
        if baskets := Baskets.of(batch.scorer):
            for own, query in zip(bounds.scores, batch.queries, strict=True):
                sums = baskets.cosines(query.items, len(own))
                [companions] = (sums > 0).nonzero()
                cosines = sums[companions] / max(len(query.items), 1)
                own[companions] += BASKET_WEIGHT * np.log1p(cosines / FAINT_COSINE)
                if not len(companions):  # or a long history would drown the items out
                    own += LIKENESS_WEIGHT * batch.similarity.to_all(query.items)
        return bounds

    def reasons(self, batch: Batch, user: int, rows: np.ndarray) -> list[Reason]:
        partners = _partners(Baskets.of(batch.scorer), batch.queries[user].items, rows)
        text = "Often bought with {}" if batch.dataset.has_purchases else "Often goes with {}"
        by_partner = {
            item: about_item("together", text, batch.catalogue, item) for item in {*partners.values()}
        }
        strangers = [row for row in rows.tolist() if row not in partners]
        others = iter(reasons_from_history(batch, user, np.array(strangers, np.int64)))
        return [by_partner[partners[row]] if row in partners else next(others) for row in rows.tolist()]


def _partners(baskets: Baskets | None, items: list[int], rows: np.ndarray) -> dict[int, int]:
    """For each of the rows that goes with any of these items, the one that it goes with most."""
    if baskets is None:
        return {}
    listed = set(rows.tolist())
    strongest: dict[int, tuple[float, int]] = {}  # by row: its cosine, and with which item
    for item in items:
        companions, cosines = baskets.companions(item)
        for place, row in enumerate(companions.tolist()):
            if row in listed:
                strongest[row] = max(strongest.get(row, (0, item)), (cosines.item(place), item))
    return {row: item for row, (_, item) in strongest.items()}
