"""The best items of a large catalogue, found by scoring only the cells that could hold them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.inference.cells import Cells
from recsys_meta.inference.ranking import Choice, Ranked, best, top, top_of
from recsys_meta.inference.request import User, as_support, read_user
from recsys_meta.inference.scorer import Scorer

LARGE = 50_000  # items, from which a catalogue is cut into cells
FIRST_LOOK = 50  # items, beyond twice k, that set the score to beat
TOO_FEW = 4_000  # items that pass the filters: scoring them all beats looking for them
TOO_MANY = 1 / 4  # of the catalogue: scoring all beats gathering so many rows
MADE_UP_USERS, FAMOUS = 256, 20_000


def with_cells(scorer: Scorer) -> Scorer:
    """The same scorer, unless it has a ranking head and a large catalogue."""
    if scorer.items.keys is None or scorer.item_count < LARGE:
        return scorer
    cells = Cells.build(scorer.items.keys[:BLANK], scorer.counts[:BLANK], _typical_queries(scorer))
    return replace(scorer, cells=cells)


def search(
    scorer: Scorer, taste: Taste[np.ndarray], choices: Sequence[Choice], k: int, by_rating: bool
) -> Ranked:
    """As `top`, through the cells if there are any: then an item may be missed."""
    if by_rating or scorer.cells is None:
        return top(scorer, taste, choices, k, by_rating)
    shape = len(choices), min(k, scorer.item_count)
    ranked = Ranked(np.full(shape, BLANK), np.full(shape, -np.inf, np.float32))
    for user, choice in enumerate(choices):
        own_taste = Taste(*(part[user : user + 1] for part in taste if part is not None))
        for table, found in zip(ranked, _search_cells(scorer, own_taste, choice, k), strict=True):
            table[user, : found.size] = found
    return ranked


def _search_cells(scorer: Scorer, taste: Taste[np.ndarray], choice: Choice, k: int) -> Ranked:
    """Score the most promising cells and the linked items, then every cell that could beat their k-th."""
    cells, allowed = scorer.cells, choice.allowed
    assert cells is not None and taste.query is not None
    eligible = scorer.item_count if allowed is None else np.count_nonzero(allowed)
    wanted = FIRST_LOOK + 2 * k + len(choice.hidden)
    if eligible < TOO_FEW + 4 * wanted:
        return top(scorer, taste, [choice], k, by_rating=False)

    def best_of(*groups: np.ndarray) -> Ranked:
        rows = np.concatenate([[BLANK], *groups])
        rows.sort()
        rows = rows[1:][rows[1:] > rows[:-1]]  # each once and BLANK never, far quicker than np.unique
        if allowed is not None:
            rows = rows[allowed[rows]]
        return top_of(scorer, taste, rows, choice.hidden, k, by_rating=False)

    order, ceilings = cells.by_promise(taste.query[0])
    totals = cells.sizes(order).cumsum() * (eligible / scorer.item_count)
    looked = totals.searchsorted(wanted) + 1
    linked = [] if taste.linked is None else [taste.linked[0]]
    first = best_of(cells.rows(order[:looked]), cells.strays, *linked)
    promising = np.count_nonzero(ceilings >= (first.scores[0, -1] if first.rows.size == k else -np.inf))
    if promising <= looked:
        return first
    if totals[promising - 1] > TOO_MANY * scorer.item_count:
        return top(scorer, taste, [choice], k, by_rating=False)
    return best_of(first.rows[0], cells.rows(order[looked:promising]))


def _typical_queries(scorer: Scorer) -> np.ndarray:
    """Of made-up users: each likes one well-known item, and rates up to 20 of those that it leads to."""
    random, scale = np.random.default_rng(0), scorer.codebook.scale
    levels = np.array(scale.levels if scale else [1.0])
    famous = np.sort(best(scorer.counts[None, :BLANK], FAMOUS).rows[0])
    stranger = read_user((), None, {}, scorer.codebook)

    def adapt(supports: list[np.ndarray]) -> Taste[np.ndarray]:
        users: list[User] = []
        for rows in supports:
            ratings = random.choice(levels, (2, len(rows))).max(0)  # people mostly rate what they like
            users.append(stranger._replace(rows=rows.tolist(), ratings=ratings.tolist()))
        return scorer.adapt(as_support(users))

    scores = scorer.rank(adapt(list(random.choice(famous, (MADE_UP_USERS, 1)))), famous)
    drawn = famous[best(scores + random.gumbel(size=scores.shape), 20).rows]
    queries = adapt([rows[: random.integers(21)] for rows in drawn]).query
    assert queries is not None
    return queries
