"""Item-to-item links: each event of a history boosts the items that its own item links to."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys_meta.data.patched import grown
from recsys_meta.inference.signals.base import ItemChange, Signal

# The model gives each event a weight for each channel, which scales that event's links of the channel.
COMPANION = 0  # taken by the same users
SUCCESSOR = 1  # taken soon after
ALIKE = 2  # described alike
NEW_ALIKE = 3  # described alike, and with few events of its own
ITSELF = 4  # the event's own item, for repeats. No table holds these
CHANNELS = 5


@dataclass(frozen=True)
class Links(Signal):
    rows: np.ndarray  # int32 [items + 1]: each item's row in the next two tables, whose last is empty
    targets: np.ndarray  # int32 [sources + 1, links]: catalogue rows, or BLANK
    strengths: np.ndarray  # float32 [sources + 1, links]
    channels: np.ndarray  # int64 [links]

    name = "links"

    @property
    def link_table(self) -> Self:
        return self

    def with_items(self, change: ItemChange) -> Self:
        """An added item has no links."""
        return replace(self, rows=grown(self.rows, change.item_count + 1, change.item_count))


def by_channel(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[CHANNELS, links]: which channel each link is in, and [CHANNELS]: whether any is."""
    of_link = np.eye(CHANNELS, dtype=np.float32).take(channels, 1)
    return of_link, of_link.max(1, initial=0)
