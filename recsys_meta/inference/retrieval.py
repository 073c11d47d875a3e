"""The best items of a large catalogue, found by scoring only the index's cells that could hold them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History
from recsys_meta.inference.ivf import IvfIndex
from recsys_meta.inference.patched import LARGE
from recsys_meta.inference.ranking import Eligible, Ranked, best, top, top_of
from recsys_meta.inference.scorer import Scorer

MOST_STRAYS = 2_000  # added or changed items, beyond which they get cells of their own
FIRST_LOOK = 50  # items, beyond twice k, that set the score to beat
TOO_FEW = 4_000  # items that pass the filters: scoring them all beats looking for them
TOO_MANY = 1 / 4  # of the catalogue: scoring all beats gathering so many rows
MADE_UP_USERS, FAMOUS = 256, 20_000


def with_index(scorer: Scorer) -> Scorer:
    """With cells for all but a few items, if it has a ranking head and a large catalogue. Else the same."""
    index, keys = scorer.index, scorer.items.keys
    if keys is None or scorer.item_count < LARGE or (index and len(index.strays) <= MOST_STRAYS):
        return scorer
    rows, queries = index.strays if index else np.arange(scorer.item_count), _typical_queries(scorer)
    features = scorer.trends.features[rows] if scorer.trends else np.empty((len(rows), 0), np.float32)
    built = IvfIndex.build(keys.take(rows, 0), features, scorer.counts[rows], queries)
    return replace(scorer, index=index.joined(built, queries) if index else built).with_trends(scorer.trends)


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
    """Score the most promising cells and the linked items, then every cell that could beat their k-th."""
    index, allowed = scorer.index, eligible.allowed
    assert index is not None and taste.query is not None
    passing = scorer.item_count if allowed is None else np.count_nonzero(allowed)
    wanted = FIRST_LOOK + 2 * k + len(eligible.hidden)
    if passing < TOO_FEW + 4 * wanted:
        return top(scorer, taste, [eligible], k, by_rating=False)

    def best_of(*groups: np.ndarray) -> Ranked:
        rows = np.concatenate([[BLANK], *groups])
        rows.sort()
        rows = rows[1:][rows[1:] > rows[:-1]]  # each once and BLANK never, far quicker than np.unique
        if allowed is not None:
            rows = rows[allowed[rows]]
        return top_of(scorer, taste, rows, eligible.hidden, k, by_rating=False)

    order, ceilings = index.by_promise(taste.query[0])
    totals = index.sizes(order).cumsum() * (passing / scorer.item_count)
    looked = totals.searchsorted(wanted) + 1
    linked = [] if taste.linked is None else [taste.linked[0]]
    first = best_of(index.rows(order[:looked]), index.strays, index.hot, *linked)
    promising = np.count_nonzero(ceilings >= (first.scores[0, -1] if first.rows.size == k else -np.inf))
    if promising <= looked:
        return first
    if totals[promising - 1] > TOO_MANY * scorer.item_count:
        return top(scorer, taste, [eligible], k, by_rating=False)
    return best_of(first.rows[0], index.rows(order[looked:promising]))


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
