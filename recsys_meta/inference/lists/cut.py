"""The last stages: rules and diversity, and the cut to k items."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.diversity import POOL, diverse_places
from recsys_meta.inference.lists.ranking import Ranked, Ranking
from recsys_meta.inference.lists.row import Row, Slot

EMPTY = Slot(BLANK, -np.inf, None)


class Lists(NamedTuple):
    """A batch's finished lists, as catalogue rows."""

    ranked: Ranked
    # For each user, if any has rules: the number of the rule that brought each item in, or None.
    rules: list[list[int | None]] | None = None


def pool_size(query: Query) -> int:
    """How many of the best items the cut looks at, if there are no rules."""
    return max(query.k, POOL) if query.request.diversity else query.k


def apply_boost_rules(batch: Batch, ranking: Ranking) -> None:
    """Changes the scores in place. They must be those of all items."""
    for scores, query in zip(ranking.scores, batch.queries, strict=True):
        for rule in query.rules.values():
            if (log_factors := rule.log_factors(batch.catalogue)) is not None:
                scores += query.source.unit * log_factors


def cut(batch: Batch, ranking: Ranking) -> Lists:
    first = batch.queries[0]
    if not first.rules and not first.request.diversity:
        return Lists(ranking.best(first.k))
    filled = [
        _fill_row(batch, query, ranking.select(slice(user, user + 1)))
        for user, query in enumerate(batch.queries)
    ]
    width = max(1, *map(len, filled))
    padded = [slots + [EMPTY] * (width - len(slots)) for slots in filled]
    ranked = Ranked(
        np.array([[slot.item for slot in slots] for slots in padded]),
        np.array([[slot.score for slot in slots] for slots in padded]),
    )
    return Lists(
        ranked, [_causes(batch, query, slots) for query, slots in zip(batch.queries, filled, strict=True)]
    )


def _fill_row(batch: Batch, query: Query, ranking: Ranking) -> list[Slot]:
    row = Row(query.k, query.rules, partial(_best, batch, query, ranking), batch.catalogue)
    last_slots = {
        number: last for number, rule in query.rules.items() if (last := rule.last_slots(query, batch.scorer))
    }
    slots = row.fill(last_slots, query.source.keeps_all)
    query.notes += row.notes
    return slots


def _best(
    batch: Batch,
    query: Query,
    ranking: Ranking,
    count: int,
    among: np.ndarray | None,
    bonus: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """One user's best items, in the order that their `diversity` asks for."""
    if among is not None:
        ranking = ranking.among(among)
    if bonus is not None:
        ranked = replace(ranking, scores=ranking.scores + query.source.unit * bonus).best(count)
        rows = ranked.rows[ranked.rows != BLANK]
        return rows, ranked.scores[0, : len(rows)] - query.source.unit * bonus[rows]
    diversity = query.request.diversity
    ranked = ranking.best(max(count, POOL) if diversity else count)
    is_item = ranked.rows != BLANK
    rows, scores = ranked.rows[is_item], ranked.scores[is_item]
    if not diversity:
        return rows, scores
    chosen = diverse_places(rows, scores, batch.similarity, diversity, count)
    if query.request.sort == "rating":
        chosen = np.sort(chosen)
    return rows[chosen], scores[chosen]


def _causes(batch: Batch, query: Query, slots: list[Slot]) -> list[int | None]:
    """The rule that took each slot, or else the first that raised its item's chance."""
    causes = [slot.rule for slot in slots]
    for number, rule in query.rules.items():
        if (log_factors := rule.log_factors(batch.catalogue)) is not None:
            for place, slot in enumerate(slots):
                if causes[place] is None and log_factors.item(slot.item) > 0:
                    causes[place] = number
    return causes
