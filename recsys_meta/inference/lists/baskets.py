"""What is taken together: as counted in training, and in the events posted since."""

from typing import NamedTuple, Self

import numpy as np

from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.live_links import LiveLinks
from recsys_meta.inference.signals.together import Together


class Baskets(NamedTuple):
    trained: Together
    live: LiveLinks | None

    @classmethod
    def of(cls, scorer: Scorer) -> Self | None:
        trained = scorer.signal(Together)
        return cls(trained, scorer.signal(LiveLinks)) if trained else None

    def companions(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and cosines from 0 to 1. Where both counts have a companion, the closer holds."""
        rows, cosines = self.trained.of(row)
        if self.live is None or not len((live := self.live.companions(row))[0]):
            return rows, cosines
        rows, cosines = np.concatenate([rows, live[0]]), np.concatenate([cosines, live[1]])
        closest_first = np.argsort(-cosines)
        rows, firsts = np.unique(rows[closest_first], return_index=True)
        return rows, cosines[closest_first[firsts]]

    def cosines(self, rows: list[int], item_count: int) -> np.ndarray:
        """float32 [items]: the sum of each one's cosines with these."""
        sums = np.zeros(item_count, np.float32)
        for companions, cosines in map(self.companions, rows):
            sums[companions] += cosines
        return sums
