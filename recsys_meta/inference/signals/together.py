"""Which items are taken in the same order or session."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.event_log import EventLog
from recsys_meta.data.sparse import as_matrix, most_frequent, strongest
from recsys_meta.inference.signals.trends import visits

MOST_ITEMS, KEPT = 200_000, 100  # items with companions, and companions of each
LARGEST_BASKET = 128  # a larger one is cut into runs, so that the work grows no faster than the events
DAMPING = 3.0  # as if every pair had also been apart in this many baskets


@dataclass(frozen=True)
class Together:
    """Each item's companions, closest first, as the parts of a sparse matrix."""

    offsets: np.ndarray  # [items + 1]
    rows: np.ndarray
    scores: np.ndarray  # a damped cosine of the two items' baskets, from 0 to 1

    @classmethod
    def count(cls, log: EventLog, item_count: int) -> Self:
        """Where an event has no session, its visit stands in."""
        users, items, times, sessions = (
            part[log.liked] for part in (log.users, log.items, log.times, log.sessions)
        )
        basket = np.where(sessions < 0, -visits(users, times) - 1, sessions)
        order = np.argsort(basket, kind="stable")
        basket, items = basket[order], items[order]
        place = np.arange(len(basket)) - basket.searchsorted(basket)
        basket = (place % LARGEST_BASKET == 0).cumsum()
        shape = basket.max(initial=0) + 1, item_count
        taken = sparse.csr_array((np.ones(len(items), np.float32), (basket, items)), shape).sign()
        # Two items say less about each other in a fuller basket.
        taken = (taken * (taken.sum(1)[:, None] + 1) ** -0.25).tocsr()
        taken = (taken * (taken.power(2).sum(0) + DAMPING) ** -0.5).tocsr()
        sources = most_frequent(items, MOST_ITEMS)
        found = as_matrix(*strongest(taken.T.tocsr()[sources], taken, KEPT, sources), item_count)
        lengths = np.zeros(item_count + 1, int)
        lengths[sources + 1] = np.diff(found.indptr)
        return cls(lengths.cumsum(), found.indices, found.data)

    def of(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and scores. An item that was added since has none."""
        part = slice(*self.offsets[row : row + 2]) if row < len(self.offsets[:BLANK]) else slice(0)
        return self.rows[part], self.scores[part]
