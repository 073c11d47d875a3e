"""Trends that find out for themselves how fast things change: within hours for news, and slowly in a shop."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.stream import Stream
from recsys_meta.inference.signals.trends import SPANS, Trends, advanced

FORECAST_SPANS = 20.0, 100.0, 700.0, 4_000.0, 30_000.0
JUDGED = 4_000  # the latest events, by which the spans are weighed
LAG = 30  # each is foretold from the counts of so many events earlier, as a list is a little out of date
ROUNDS = 30  # of expectation and maximisation
START_CREDIT = 2.0  # events that each span is given for a start
CARRIED = 500  # events that the credit from a dataset counts for, at most
EVEN_WORTH = 0.6  # of an item's even share, in a score


@dataclass(frozen=True)
class Forecast(Trends):
    """Each item's chance of the next event: a mixture of its share of each span, and of an even share.

    The mixture is the one that would best have foretold the latest events.
    """

    credit: np.ndarray = field(default_factory=lambda: np.zeros(SPANS + 1))  # before the `posted` events

    name = "forecast"

    @classmethod
    def of(cls, stream: Stream, item_count: int) -> Self:
        spans, latest = np.array(FORECAST_SPANS), slice(-JUDGED - LAG, None)
        earlier = cls.count(stream.select(slice(latest.start)), item_count, spans)
        return replace(
            cls.count(stream, item_count, spans),
            credit=replace(earlier, posted=stream.select(latest))._carried,
        )

    @cached_property
    def features(self) -> np.ndarray:
        """[items + 1, 1]: the logarithm of each one's chance, over that of an item without events."""
        mixture = self._credit + START_CREDIT
        even = EVEN_WORTH * mixture[-1] / len(self.counts)
        per_count = mixture[:-1] / (self.counts.sum(0, float) + 1) / even
        return np.log1p(self.counts @ per_count.astype(np.float32))[:, None]

    def tables(self) -> dict[str, np.ndarray]:
        return super().tables() | {"credit": self._carried}

    @property
    def _carried(self) -> np.ndarray:
        return self._credit * CARRIED / max(self._credit.sum(), CARRIED)

    @cached_property
    def _credit(self) -> np.ndarray:
        """[SPANS + 1]: how many of the latest events each part of the mixture accounts for."""
        items, weights = self.posted.items[self._weights > 0], self._weights[self._weights > 0]
        first = max(len(items) - JUDGED - LAG, 0)
        if len(items) <= LAG:
            return self.credit
        counts = advanced(self.settled, self.spans, items[:first], weights[:first])
        judged, places = np.unique(items[first:], return_inverse=True)
        shares = _shares(
            counts[judged].astype(float), counts.sum(0, float), self.spans, places, weights[first:]
        )
        shares = np.c_[shares, np.full(len(shares), 1 / len(counts[:BLANK]))]
        credit = self.credit
        for _ in range(ROUNDS):
            mixture = credit + START_CREDIT
            credit = self.credit + mixture * (weights[first + LAG :] / (shares @ mixture) @ shares)
        return credit


@compiled
def _shares(
    counts: np.ndarray, totals: np.ndarray, spans: np.ndarray, items: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[events after the first `LAG`, SPANS]: the share that each one's item had, `LAG` events before it.

    counts [items, SPANS] and their totals [SPANS] are those before the first event. They are overwritten.
    """
    shares = np.empty((len(items) - LAG, len(spans)))
    for column, span in enumerate(spans):
        growth = 1.0  # new events count more, in place of old ones fading
        for event in range(len(items) - LAG):
            shares[event, column] = counts[items[event + LAG], column] / (totals[column] + growth)
            growth *= np.exp(weights[event] / span)
            counts[items[event], column] += growth * weights[event]
            totals[column] += growth * weights[event]
    return shares
