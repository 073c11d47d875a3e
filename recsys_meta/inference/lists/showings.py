"""How each item has fared when lists showed it, and which items deserve more showings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recsys_meta.inference.catalogue.catalogue import Catalogue

# Until lists have been shown often, their click rate is taken to be about this.
USUAL_CLICK_RATE = 0.02
USUAL_IMPRESSIONS = 500  # that guess weighs as much as this many real ones
OPTIMISM = 2  # standard deviations that `promise` adds to an item's clicks
# An item fails its trial below this share of the others' click rate: not 1, since it stands last in its row.
LEAST_CLICK_SHARE = 0.5
ENOUGH_CLICKS = 20  # a trial ends once an average item, shown as often, would have got this many


@dataclass(frozen=True, eq=False)
class Showings:
    """Both are [items], by catalogue row."""

    impressions: np.ndarray
    clicks: np.ndarray

    @classmethod
    def of(cls, catalogue: Catalogue, counts: Mapping[str, tuple[int, int]]) -> Self:
        """From impressions and clicks by item id."""
        table = np.zeros((len(catalogue), 2), np.float32)
        known = [item_id for item_id in counts if item_id in catalogue.rows]
        if known:
            table[[catalogue.rows[item_id] for item_id in known]] = [counts[item_id] for item_id in known]
        return cls(table[:, 0], table[:, 1])

    def grown(self, item_count: int) -> "Showings":
        """Items that were added since have never been shown."""
        added = item_count - len(self.impressions)
        return (
            Showings(np.pad(self.impressions, (0, added)), np.pad(self.clicks, (0, added))) if added else self
        )

    @cached_property
    def _expected_clicks(self) -> np.ndarray:
        """At the click rate of all other items."""
        clicks = self.clicks.sum() - self.clicks + USUAL_CLICK_RATE * USUAL_IMPRESSIONS
        impressions = self.impressions.sum() - self.impressions + USUAL_IMPRESSIONS
        return self.impressions * clicks / impressions

    @cached_property
    def promise(self) -> np.ndarray:
        """An upper confidence bound on an item's click rate, as a multiple of the others'.

        It starts at 3. Each showing without a click lowers it, and each click raises it.
        """
        clicks = self.clicks + 1  # as if it had got one click, where one was expected
        return (clicks + OPTIMISM * np.sqrt(clicks)) / (self._expected_clicks + 1)

    @cached_property
    def is_on_trial(self) -> np.ndarray:
        """bool [items]: shown too little to judge, and not plainly worse than the others."""
        return (self._expected_clicks < ENOUGH_CLICKS) & (self.promise >= LEAST_CLICK_SHARE)

    @cached_property
    def has_won(self) -> np.ndarray:
        """bool [items]: judged, and clicked often enough for the last place in a row."""
        return (self._expected_clicks >= ENOUGH_CLICKS) & (
            self.clicks >= LEAST_CLICK_SHARE * self._expected_clicks
        )
