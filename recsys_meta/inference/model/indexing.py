"""Gives the scorer of a large catalogue its index."""

from dataclasses import replace

import numpy as np

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History
from recsys_meta.data.patched import LARGE
from recsys_meta.data.top_k import top_k
from recsys_meta.inference.model.ivf import NO_CELL, IvfIndex, find_cells
from recsys_meta.inference.model.scorer import Scorer

MOST_UNINDEXED = 2_000  # added or changed items, beyond which they get cells of their own
# The cells suit made-up users, so that the index holds nothing of real ones.
MADE_UP_USERS, MOST_RATINGS, WELL_KNOWN = 256, 20, 20_000


def with_index(scorer: Scorer) -> Scorer:
    """With cells for all but a few items, if it ranks by keys and has a large catalogue. Else the same."""
    index, keys = scorer.index, scorer.items.keys
    if keys is None or not keys.shape[1] or scorer.item_count < LARGE:
        return scorer
    if index and len(index.unindexed) <= MOST_UNINDEXED:
        return scorer
    cells = index.cell_numbers(scorer.item_count) if index else np.full(scorer.item_count, NO_CELL, np.int32)
    rows = np.flatnonzero(cells == NO_CELL)
    points = np.hstack([keys.take(rows, 0), scorer.features[rows]])
    queries = _typical_queries(scorer) if index is None or index.queries is None else index.queries
    first_cell = index.cells.max() + 1 if index else 0
    cells[rows] = first_cell + find_cells(points, scorer.counts[rows], queries)
    index = (
        index.with_cells(cells, keys, scorer.features) if index else IvfIndex.of(cells, keys, scorer.features)
    )
    return replace(scorer, index=replace(index, queries=queries))


def _typical_queries(scorer: Scorer) -> np.ndarray:
    """Of made-up users: each likes one well-known item, and rates some of those that it leads to."""
    random, scale = np.random.default_rng(0), scorer.codebook.scale
    levels = np.array(scale.levels if scale else [1.0])
    most_rated, _ = top_k(scorer.counts[None, :BLANK].astype(float), WELL_KNOWN)
    well_known = np.sort(most_rated[0])
    profile = np.full((MADE_UP_USERS, scorer.codebook.user_vocabulary.slots), MISSING)

    def adapt(items: np.ndarray) -> Taste:
        ratings = random.choice(levels, (2, *items.shape)).max(0)  # people mostly rate what they like
        return scorer.adapt(History.of(items, ratings.astype(np.float32), profile))

    scores = scorer.rank(adapt(random.choice(well_known, (MADE_UP_USERS, 1))), well_known)
    drawn, _ = top_k(scores + random.gumbel(size=scores.shape), MOST_RATINGS)  # each by its chance
    lengths = random.integers(MOST_RATINGS + 1, size=(MADE_UP_USERS, 1))
    queries = adapt(np.where(np.arange(drawn.shape[1]) < lengths, well_known[drawn], BLANK)).query
    assert queries is not None
    return queries
