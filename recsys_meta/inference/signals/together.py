"""Which items are taken in the same order or session."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.event_log import EventLog
from recsys_meta.data.sparse import as_matrix, most_frequent, strongest
from recsys_meta.data.stream import visits
from recsys_meta.inference.signals.base import Signal
from recsys_meta.schema import NO_SESSION

MOST_ITEMS = 200_000  # that have companions: those taken most often
MOST_COMPANIONS = 100  # of each
LARGEST_BASKET = 128  # a larger one is cut into runs, so that the work grows no faster than the events
FULLNESS_POWER = 0.25  # two items say less about each other in a fuller basket
DAMPING = 3.0  # as if every pair had also been apart in this many baskets


@dataclass(frozen=True)
class Together(Signal):
    """Each item's companions, closest first, as the parts of a sparse matrix."""

    offsets: np.ndarray  # [items + 1]
    rows: np.ndarray
    scores: np.ndarray  # a damped cosine of the two items' baskets, from 0 to 1

    name = "together"

    @classmethod
    def learn(cls, data: TrainingData) -> Self:
        item_count = data.item_count
        baskets, items = _baskets(data.log)
        shape = baskets.max(initial=0) + 1, item_count
        taken = sparse.csr_array((np.ones(len(items), np.float32), (baskets, items)), shape).sign()
        taken = (taken * (taken.sum(1)[:, None] + 1) ** -FULLNESS_POWER).tocsr()
        taken = (taken * (taken.power(2).sum(0) + DAMPING) ** -0.5).tocsr()  # so that products are cosines
        sources = most_frequent(items, MOST_ITEMS)
        found = as_matrix(*strongest(taken.T.tocsr()[sources], taken, MOST_COMPANIONS, sources), item_count)
        lengths = np.zeros(item_count + 1, int)
        lengths[sources + 1] = np.diff(found.indptr)
        return cls(lengths.cumsum(), found.indices, found.data)

    def of(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and scores. An item that was added since has none."""
        part = slice(*self.offsets[row : row + 2]) if row < len(self.offsets) - 1 else slice(0)
        return self.rows[part], self.scores[part]


def _baskets(log: EventLog) -> tuple[np.ndarray, np.ndarray]:
    """The basket and the item of each liked event. Where an event has no session, its visit stands in."""
    sessions = log.sessions[log.liked]
    visit = visits(log.users[log.liked], log.times[log.liked])
    baskets = np.where(sessions == NO_SESSION, -visit - 1, sessions)  # negative, so unlike any session
    order = np.argsort(baskets, kind="stable")
    baskets = baskets[order]
    place_in_basket = np.arange(len(baskets)) - baskets.searchsorted(baskets)
    return (place_in_basket % LARGEST_BASKET == 0).cumsum(), log.items[log.liked][order]
