"""The best items of a large catalogue, found by scoring only the index's cells that could hold them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History
from recsys_meta.data.patched import LARGE
from recsys_meta.inference.lists.ranking import Eligible, Ranked, best, top, top_of
from recsys_meta.inference.model.ivf import NO_CELL, IvfIndex, find_cells
from recsys_meta.inference.model.scorer import Scorer

MOST_STRAYS = 2_000  # added or changed items, beyond which they get cells of their own
SPARE = 30  # candidates beyond k, for those that the index holds as they were
TOO_FEW = 4_000  # items that pass the filters, and 1% more of all: scoring them beats looking for them
MADE_UP_USERS, FAMOUS = 256, 20_000


def with_index(scorer: Scorer) -> Scorer:
    """With cells for all but a few items, if it has a ranking head and a large catalogue. Else the same."""
    index, keys = scorer.index, scorer.items.keys
    if keys is None or scorer.item_count < LARGE or (index and len(index.strays) <= MOST_STRAYS):
        return scorer
    cells = index.cell_numbers(scorer.item_count) if index else np.full(scorer.item_count, NO_CELL, np.int32)
    rows, features = np.flatnonzero(cells == NO_CELL), scorer.trend_features
    points = np.hstack([keys.take(rows, 0), features[rows]])
    cells[rows] = cells.max() + 1 + find_cells(points, scorer.counts[rows], _typical_queries(scorer))
    return replace(scorer, index=IvfIndex.of(cells, keys, features))


def search(scorer: Scorer, taste: Taste, eligible: Sequence[Eligible], k: int, by_rating: bool) -> Ranked:
    """As `top`, through the cells if there are any: then an item may be missed."""
    if by_rating or scorer.index is None:
        return top(scorer, taste, eligible, k, by_rating)
    shape = len(eligible), min(k, scorer.item_count)
    ranked = Ranked(np.full(shape, BLANK), np.full(shape, -np.inf, np.float32))
    for user, own in enumerate(eligible):
        own_taste = taste.select(slice(user, user + 1))
        for table, found in zip(ranked, _search_cells(scorer, own_taste, own, k), strict=True):
            table[user, : found.size] = found
    return ranked


def _search_cells(scorer: Scorer, taste: Taste, eligible: Eligible, k: int) -> Ranked:
    """Score the index's candidates and the linked items, or all that pass the filters if they are few."""
    hidden, allowed = eligible
    assert scorer.index is not None and taste.query is not None
    passing = scorer.item_count if allowed is None else np.count_nonzero(allowed)
    wanted = SPARE + k + len(hidden)
    if passing < TOO_FEW + scorer.item_count // 100 + 4 * wanted:
        return top(scorer, taste, [eligible], k, by_rating=False)
    linked = scorer.boosted(taste)
    rows = np.concatenate([[BLANK], *scorer.index.candidates(taste.query, wanted, allowed), *linked])
    rows.sort()
    rows = rows[1:][rows[1:] > rows[:-1]]  # each once and BLANK never, far quicker than np.unique
    return top_of(scorer, taste, rows if allowed is None else rows[allowed[rows]], hidden, k, by_rating=False)


def _typical_queries(scorer: Scorer) -> np.ndarray:
    """Of made-up users: each likes one well-known item, and rates up to 20 of those that it leads to."""
    random, scale = np.random.default_rng(0), scorer.codebook.scale
    levels = np.array(scale.levels if scale else [1.0])
    famous = np.sort(best(scorer.counts[None, :BLANK], FAMOUS).rows[0])
    profile = np.full((MADE_UP_USERS, scorer.codebook.user_vocabulary.slots), MISSING)

    def adapt(items: np.ndarray) -> Taste:
        ratings = random.choice(levels, (2, *items.shape)).max(0)  # people mostly rate what they like
        return scorer.adapt(History.of(items, ratings.astype(np.float32), profile))

    scores = scorer.rank(adapt(random.choice(famous, (MADE_UP_USERS, 1))), famous)
    drawn = famous[best(scores + random.gumbel(size=scores.shape), 20).rows]
    shown = np.arange(drawn.shape[1]) < random.integers(21, size=(MADE_UP_USERS, 1))
    queries = adapt(np.where(shown, drawn, BLANK)).query
    assert queries is not None
    return queries
