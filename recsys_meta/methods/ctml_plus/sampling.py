"""The random choices of a training batch: which events are shown and asked, and which items compete."""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK

# The styles of picking a support from a history. The network is told which was used; in serving, the first.
FIRST_EVENTS, LATER_RUN, SPREAD_OUT = range(3)
STYLE_SHARES = 0.35, 0.35, 0.3
# A batch's supports are padded to one of two widths, so that short ones are cheap and shapes are few.
SHORT_SUPPORT = 12
LONG_SUPPORT = 160
TINY_SUPPORT_SHARE = 0.3  # of the short supports may have any size from 0; the others nearly fill the width
NEARLY_FULL = 8  # the least size of those others
LATEST_START = 0.8  # a later run starts within this share of the events that it leaves over

WHOLE_CATALOGUE = 4_096  # items: a larger catalogue is sampled
DRAWS = 2_048  # of other items than the batch's own, at least
SAMPLE_STEP = 1_024  # a sample's size is a multiple of this, which keeps the shapes of batches few
PADDING_LOG_CHANCE = 1e4  # the loss subtracts it from a logit, which takes a padding row out of the softmax


class Picked(NamedTuple):
    """Each is [users, width]."""

    places: np.ndarray  # in the user's history
    mask: np.ndarray  # false for padding


def split_histories(
    lengths: np.ndarray, style: np.ndarray, width: int, query_size: int, random: np.random.Generator
) -> tuple[Picked, Picked]:
    """A support and a query that share no event, for `lengths` and `style` [users, 1].

    The query is spread evenly over what follows the support, or lies between the events of a spread-out one.
    """
    tiny_draw, size_draw, start_draw, query_draw = random.random((4, *lengths.shape))  # each in [0, 1)
    is_spread = style == SPREAD_OUT

    least = (
        np.where(tiny_draw < TINY_SUPPORT_SHARE, 0, NEARLY_FULL) if width == SHORT_SUPPORT else SHORT_SUPPORT
    )
    size = least + (size_draw * (width + 1 - least)).astype(int)
    size = np.minimum(size, lengths * 2 // 3)  # which leaves a third of the history for the query
    stride = np.where(is_spread, lengths // size.clip(min=1), 1)
    start_range = np.where(is_spread, stride, LATEST_START * (lengths - size) * (style == LATER_RUN))
    start = (start_draw * start_range).astype(int)
    shown = start + stride * np.arange(width)

    query_start = np.where(is_spread, 0, start + size)
    spacing = np.maximum(1, (lengths - query_start) / query_size)
    asked = query_start + ((np.arange(query_size) + query_draw) * spacing).astype(int)
    strides, remainder = np.divmod(asked - start, stride)
    is_shown = (remainder == 0) & (strides >= 0) & (strides < size)

    support = Picked(np.minimum(shown, lengths - 1), mask=np.arange(width) < size)
    query = Picked(np.minimum(asked, lengths - 1), mask=(asked < lengths) & ~is_shown)
    return support, query


class CatalogueSampler:
    """Stands in for a large catalogue by a batch's own items and some others, so that a step stays cheap."""

    def __init__(self, counts: np.ndarray) -> None:
        """counts [items]: the more an item is rated, the more often it is drawn."""
        self.chances = (counts + 1) / (counts + 1).sum()
        self.boundaries = self.chances.cumsum()[:-1]
        self.is_whole = len(counts) <= WHOLE_CATALOGUE

    def sample(self, needed: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Catalogue rows, with all the needed ones, and the log of each one's chance of being among them.

        A sum over the rows, each divided by its chance, is an unbiased estimate of that over the catalogue.
        """
        if self.is_whole:
            return np.arange(len(self.chances)), np.zeros(len(self.chances), np.float32)
        own = np.unique(needed[needed != BLANK])
        draws = DRAWS + up_to_multiple(len(own), SAMPLE_STEP)
        others = np.setdiff1d(self.boundaries.searchsorted(random.random(draws)), own)
        chances = 1 - (1 - self.chances[others]) ** draws  # of being drawn at least once
        padding = draws - len(others)
        rows = np.r_[own, others, np.full(padding, BLANK)]
        log_chances = np.r_[np.zeros(len(own)), np.log(chances), np.full(padding, PADDING_LOG_CHANCE)]
        return rows, log_chances.astype(np.float32)


def up_to_multiple(count: int, step: int) -> int:
    """How many more make a multiple of the step."""
    return -count % step
