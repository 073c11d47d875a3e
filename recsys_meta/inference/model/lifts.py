"""What live links and like words add to a score. Their weights need no training: they follow the stream.

Each adds weight · log(1 + sum / faint), where the sum is over the user's events. Below 0 it is mirrored.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.inference.signals.forecast import Forecast
from recsys_meta.inference.signals.live_links import LiveLinks
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.inference.signals.words import Words

FAINT_LINK = 4.2  # a sum of links well below this is as good as none
CANDIDATE_LINK = 0.2  # of that: with an index, a weaker link alone does not get its target scored
FAINT_COSINE = 0.1  # the same for words, and an item without events
USERS_POWER = 0.33  # words say less of an item, the more users it has

# In the starter, beside the forecast's weight of 1, and in a trained model that keeps the starter's signals.
STARTING_LINK_WEIGHT = 4.3
WORD_WEIGHT = 3.4

# In a trained model. *Novelty* is the share of recent events whose items it has learned nothing of.
LINK_WEIGHT = 2.0
LINK_WEIGHT_OF_NOVELTY = 3.0
TREND_WEIGHT_OF_NOVELTY = 1.2
TREND_SPAN = 2  # the one that gets this weight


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
        matrix = links.matrix(usual)
        gains = 1 / (FAINT_COSINE * (usual + 1) ** USERS_POWER) if words else None
        if isinstance(trends, Forecast):
            return cls(*matrix, STARTING_LINK_WEIGHT, words=words, word_gains=gains)
        novelty = links.novelty(counts)
        weight = np.float32(TREND_WEIGHT_OF_NOVELTY * novelty)
        for_all = weight * trends.features[: len(counts) - 1, TREND_SPAN] if novelty else None
        link_weight = STARTING_LINK_WEIGHT if words else LINK_WEIGHT + LINK_WEIGHT_OF_NOVELTY * novelty
        return cls(*matrix, link_weight, for_all, words, gains)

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
            _add_links(scores, taste.linked, taste.pulls, *links, chosen, self.link_weight, FAINT_LINK)
        if self.words and self.word_gains is not None:
            gains = self.word_gains if rows is None else self.word_gains[rows]
            sums = self.words.likeness(taste.linked, taste.pulls, rows) * gains
            scores += WORD_WEIGHT * np.copysign(np.log(1 + abs(sums)), sums)

    def lifted(self, taste: Taste) -> list[np.ndarray]:
        """The rows that links raise much for these users, which an index would not find."""
        if taste.linked is None or taste.pulls is None or not len(self.targets):
            return []
        links, least = (self.offsets, self.targets, self.strengths), CANDIDATE_LINK * FAINT_LINK
        return [_strong_targets(taste.linked.ravel(), taste.pulls.ravel(), *links, least)]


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
    faint: float,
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
            pull = np.float32(pulls[user, event] / faint)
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
