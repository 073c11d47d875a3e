"""What live links and like words add to a score. Their weights need no training: they follow the stream.

Each adds weight · log(1 + sum), where the sum is over the user's events. Below 0 it is mirrored.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.inference.signals.forecast import Forecast
from recsys_meta.inference.signals.live_links import Discount, LiveLinks
from recsys_meta.inference.signals.trends import SPANS, Trends
from recsys_meta.inference.signals.words import Words

CANDIDATE_LINK = 0.2  # with an index, a weaker link alone does not get its target scored
FAINT_COSINE = 0.1  # for an item without events, a sum of cosines well below this is as good as none
USERS_POWER = 0.33  # words say less of an item, the more users it has

# In the starter, beside the forecast's weight of 1, and in a trained model that keeps the starter's signals.
STARTING_DISCOUNT = Discount(source_power=1.1, share_power=0.45, unit=4.2)
STARTING_LINK_WEIGHT = 4.3
WORD_WEIGHT = 3.4

# In a trained model. It knows what is popular, so a link says only how much likelier it makes its target.
DISCOUNT = Discount(source_power=0.75, share_power=1.0, unit=120.0)
LINK_WEIGHT = 1.8
# *Novelty* is the share of recent events whose items the model has learned nothing of.
LINK_WEIGHT_OF_NOVELTY = 1.6
# By span. The longest counts against an item, so that one on its way up beats one that has had its day.
TREND_WEIGHTS_OF_NOVELTY = np.array([0, 0.4, 0, 2.7, -2.45], np.float32)


@dataclass(frozen=True)
class Lifts:
    offsets: np.ndarray  # these three are the live links, as a sparse matrix
    targets: np.ndarray
    strengths: np.ndarray
    link_weight: float
    for_all: np.ndarray | None = None  # [items]: added to everyone's scores
    words: Words | None = None
    word_gains: np.ndarray | None = None  # [items]: what each one's cosine is multiplied by

    @classmethod
    def of(cls, links: LiveLinks, trends: Trends, words: Words | None, counts: np.ndarray) -> Self:
        """counts [items + 1]: how many ratings of each item the model learned from."""
        usual = trends.counts[: len(counts) - 1, -1]
        gains = 1 / (FAINT_COSINE * (usual + 1) ** USERS_POWER) if words else None
        if isinstance(trends, Forecast):
            return cls(*links.matrix(usual, STARTING_DISCOUNT), STARTING_LINK_WEIGHT, None, words, gains)
        novelty = links.novelty(counts)
        weights = np.float32(novelty) * TREND_WEIGHTS_OF_NOVELTY
        for_all = trends.features[: len(usual), :SPANS] @ weights if novelty else None
        if words:
            return cls(*links.matrix(usual, STARTING_DISCOUNT), STARTING_LINK_WEIGHT, for_all, words, gains)
        link_weight = LINK_WEIGHT + LINK_WEIGHT_OF_NOVELTY * novelty
        return cls(*links.matrix(links.pairs.totals, DISCOUNT), link_weight, for_all)

    def add_for_all(self, scores: np.ndarray, rows: np.ndarray | None) -> None:
        if self.for_all is not None:
            scores += self.for_all if rows is None else self.for_all[rows]

    def add(self, scores: np.ndarray, taste: Taste, rows: np.ndarray | None) -> None:
        """To scores [users, rows] of these ascending catalogue rows, by default all."""
        if taste.linked is None or taste.pulls is None or not scores.size:
            return
        if len(self.targets):
            chosen = np.empty(0, np.int64) if rows is None else rows.astype(np.int64, copy=False)
            links = self.offsets, self.targets, self.strengths
            _add_links(scores, taste.linked, taste.pulls, *links, chosen, self.link_weight)
        if self.words and self.word_gains is not None:
            gains = self.word_gains if rows is None else self.word_gains[rows]
            sums = self.words.likeness(taste.linked, taste.pulls, rows) * gains
            scores += WORD_WEIGHT * np.copysign(np.log(1 + abs(sums)), sums)

    def lifted(self, taste: Taste) -> list[np.ndarray]:
        """The rows that links raise much for these users, which an index would not find."""
        if taste.linked is None or taste.pulls is None or not len(self.targets):
            return []
        links = self.offsets, self.targets, self.strengths
        return [_strong_targets(taste.linked.ravel(), taste.pulls.ravel(), *links, CANDIDATE_LINK)]


@compiled
def _add_links(
    scores: np.ndarray,
    items: np.ndarray,
    pulls: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    strengths: np.ndarray,
    chosen: np.ndarray,
    weight: float,
) -> None:
    """The scores' columns are the `chosen` catalogue rows, or all if none is."""
    mask = 15
    while mask < 4 * len(chosen):
        mask = 2 * mask + 1
    columns = np.full(mask + 1, BLANK, np.int32)  # a hash table of the chosen
    for column, row in enumerate(chosen):
        slot = row * 40_503 & mask
        while columns[slot] != BLANK:
            slot = (slot + 1) & mask
        columns[slot] = column

    sums = np.zeros(scores.shape[1] + 1, np.float32)  # one user's. The last takes what goes to BLANK
    for user in range(len(items)):
        for event, item in enumerate(items[user]):
            pull = np.float32(pulls[user, event])
            if pull == 0 or not 0 <= item < len(offsets) - 1:
                continue
            for link in range(offsets[item], offsets[item + 1]):
                column = targets[link]
                if len(chosen):
                    slot = column * 40_503 & mask
                    while columns[slot] != BLANK and chosen[columns[slot]] != column:
                        slot = (slot + 1) & mask
                    column = columns[slot]
                sums[column] += pull * strengths[link]
        for column in range(scores.shape[1]):
            total = sums[column]
            if total != 0:
                scores[user, column] += weight * np.copysign(np.log(np.float32(1) + abs(total)), total)
                sums[column] = 0


@compiled
def _strong_targets(
    items: np.ndarray,
    pulls: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    strengths: np.ndarray,
    least: float,
) -> np.ndarray:
    found = []
    for event, item in enumerate(items):
        if pulls[event] > 0 and 0 <= item < len(offsets) - 1:
            for link in range(offsets[item], offsets[item + 1]):
                if pulls[event] * strengths[link] > least:
                    found.append(np.int64(targets[link]))
    return np.array(found)
