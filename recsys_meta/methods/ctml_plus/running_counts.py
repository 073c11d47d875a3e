"""A fold's trends after any number of the events that followed its cut, without replaying those events."""

import numpy as np

from recsys_meta.data.stream import Stream
from recsys_meta.inference.signals.trends import Trends

PLACE_BITS = 32  # a key packs an item above its event's place in time, so keys sort by item and then by time
NEGLIGIBLE = 50  # exp(-this) is nothing beside 1, even in float64
LARGEST_EXPONENT = 60  # keeps exp() within float32's normal range


class RunningCounts:
    """Gives the counts that `Trends.with_events` would, for many moments at once.

    For each span, the *clock* is the weight of all posted events so far, in spans. An event of weight w at
    clock c adds w * exp(c - now) to its item's count. So each item's running sum of w * exp(c) is kept, as a
    logarithm, and a count takes one look-up.
    """

    def __init__(self, trends: Trends, posted: Stream) -> None:
        self.settled = trends.settled
        weights = posted.weights()
        counted = weights > 0
        self.times = posted.times[counted]
        items = posted.items[counted]
        weights = weights[counted]
        self.clocks = np.r_[0, weights.cumsum()][:, None] / trends.spans  # [events + 1, spans]

        by_item = np.argsort(items, kind="stable")
        self.keys = np.r_[-1, items[by_item].astype(np.int64) << PLACE_BITS | by_item]
        terms = np.log(weights[by_item, None]) + self.clocks[by_item + 1]
        # One running sum goes over all items. Each item's terms are raised so far above those of the item
        # before that the sum in effect starts anew there, and are lowered again afterwards.
        _, item_numbers = np.unique(items[by_item], return_inverse=True)
        raised_by = item_numbers[:, None] * (self.clocks[-1] + NEGLIGIBLE)
        log_sums = np.logaddexp.accumulate(terms + raised_by) - raised_by
        self.log_sums = np.ascontiguousarray(np.pad(log_sums.T, [(0, 0), (1, 0)]))  # [spans, keys]

    def at(self, sizes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[sizes, rows, spans]: these items' counts after each number of events. BLANK has no events.

        The spans are the first axis while it works, which is quicker.
        """
        next_keys = self.keys.searchsorted(rows[:, None] << PLACE_BITS | sizes)
        latest = np.ascontiguousarray(next_keys.T) - 1  # [sizes, rows]: the item's latest key, if it has any
        has_events = (self.keys[latest] >> PLACE_BITS == rows) & (rows >= 0)
        now = self.clocks[sizes].T[..., None]  # [spans, sizes, 1]
        log_counts = (self.log_sums.take(latest, 1) - now).clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
        posted = np.exp(log_counts, dtype=np.float32) * has_events
        settled = np.ascontiguousarray(self.settled[rows].T)[:, None]
        fading = np.exp(-now.clip(max=LARGEST_EXPONENT), dtype=np.float32)
        return np.moveaxis(posted + settled * fading, 0, -1)
