"""What was counted of each item in training, which a method reads in place of an id embedding."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys_meta.data.patched import grown
from recsys_meta.inference.signals.base import ItemChange, Signal


@dataclass(frozen=True)
class ItemStatistics(Signal):
    statistics: np.ndarray  # float16 [items + 1, columns]

    name = "statistics"

    def item_inputs(self, rows: np.ndarray) -> np.ndarray:
        return self.statistics[rows]

    def with_items(self, change: ItemChange) -> Self:
        """An added item gets the BLANK row's: those of an item without events."""
        return type(self)(grown(self.statistics, change.item_count + 1, change.item_count))
