"""The random choices of a training batch: which ratings are shown and asked, and which items compete."""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK

FIRST, RUN, SPREAD = range(3)  # the support is a user's first ratings, a later run, or spread over them all
KIND_SHARES = 0.35, 0.35, 0.3
SHORT, LONG = 12, 160  # the two widths of a batch's support
WHOLE_CATALOGUE = 4_096  # a larger one is sampled
DRAWS = 2_048  # of rival items, at least
SAMPLE_STEP = 1_024  # samples grow by this much, which keeps the shapes of batches few
ABSENT = 1e4  # as the log chance of a padding row, it takes the row out of the softmax


class Picked(NamedTuple):
    """Each is [users, width]."""

    places: np.ndarray  # in the user's history
    mask: np.ndarray


def split_histories(
    lengths: np.ndarray, kind: np.ndarray, width: int, query_size: int, random: np.random.Generator
) -> tuple[Picked, Picked]:
    """Support and query, for `lengths` and `kind` [users, 1]. They share no rating.

    The query is spread evenly over what follows the support, or lies between its ratings.
    """
    few, extent, shift, jitter = random.random((4, *lengths.shape))
    least = np.where(few < 0.3, 0, width * 2 // 3) if width == SHORT else SHORT
    count = np.minimum(least + (extent * (width + 1 - least)).astype(int), lengths * 2 // 3)
    stride = np.where(kind == SPREAD, lengths // count.clip(min=1), 1)
    room = np.where(kind == SPREAD, stride, 0.8 * (lengths - count) * (kind == RUN))
    start = (shift * room).astype(int)
    shown = start + stride * np.arange(width)

    begin = np.where(kind == SPREAD, 0, start + count)
    spacing = np.maximum(1, (lengths - begin) / query_size)
    asked = begin + ((np.arange(query_size) + jitter) * spacing).astype(int)
    turn, remainder = np.divmod(asked - start, stride)
    is_shown = (remainder == 0) & (turn >= 0) & (turn < count)
    support = Picked(np.minimum(shown, lengths - 1), np.arange(width) < count)
    return support, Picked(np.minimum(asked, lengths - 1), (asked < lengths) & ~is_shown)


class CatalogueSampler:
    """Stands in for a large catalogue by a batch's own items and some others, so that a step stays cheap."""

    def __init__(self, counts: np.ndarray) -> None:
        """counts [items]: the more an item is rated, the more often it is drawn."""
        self.chances = (counts + 1) / (counts + 1).sum()
        self.totals = self.chances.cumsum()[:-1]
        self.is_whole = len(counts) <= WHOLE_CATALOGUE

    def sample(self, needed: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and the log of each one's chance of being there. Weighted so, sums over them are unbiased."""
        if self.is_whole:
            return np.arange(len(self.chances)), np.zeros(len(self.chances), np.float32)
        own = np.unique(needed[needed != BLANK])
        draws = DRAWS + -len(own) % SAMPLE_STEP
        others = np.setdiff1d(self.totals.searchsorted(random.random(draws)), own)
        chances = 1 - (1 - self.chances[others]) ** draws
        spare = draws - len(others)
        log_chances = np.r_[np.zeros(len(own)), np.log(chances), np.full(spare, ABSENT)]
        return np.r_[own, others, np.full(spare, BLANK)], log_chances.astype(np.float32)
