"""The last stages: rules and diversity, and the cut to k items."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.diversity import POOL, diverse_places
from recsys_meta.inference.lists.ranking import Ranked, Ranking
from recsys_meta.inference.lists.row import LOOK_AHEAD, Best, Row, Slot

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
    # The best items of all users are found at once. Most rows need no others.
    depth = max(first.k * LOOK_AHEAD, pool_size(first))
    leading = ranking.best(depth)
    filled = [
        _fill_row(batch, query, _OwnRanking(batch, query, ranking, user, leading, depth))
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


def _fill_row(batch: Batch, query: Query, best: Best) -> list[Slot]:
    row = Row(query.k, query.rules, best, batch.catalogue)
    last_slots = {
        number: last for number, rule in query.rules.items() if (last := rule.last_slots(query, batch.scorer))
    }
    slots = row.fill(last_slots, query.source.keeps_all)
    query.notes += row.notes
    return slots


@dataclass(slots=True)
class _OwnRanking:
    """Gives one user's best items, in the order that their `diversity` asks for."""

    batch: Batch
    query: Query
    ranking: Ranking  # the whole batch's
    user: int
    leading: Ranked  # its best
    depth: int  # how many of those were asked for

    def __call__(
        self, count: int, among: np.ndarray | None, bonus: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        request = self.query.request
        if bonus is not None:
            bonus = self.query.source.unit * bonus
            rows, scores = self._best(count, among, bonus)
            return rows, scores - bonus[rows]
        if not request.diversity:
            return self._best(count, among)
        rows, scores = self._best(max(count, POOL), among)
        chosen = diverse_places(rows, scores, self.batch.similarity, request.diversity, count)
        if request.sort == "rating":
            chosen = np.sort(chosen)
        return rows[chosen], scores[chosen]

    def _best(
        self, count: int, among: np.ndarray | None, bonus: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if among is None and bonus is None and count <= self.depth:
            rows, scores = self.leading.rows[self.user, :count], self.leading.scores[self.user, :count]
        else:
            own = self.ranking.select(slice(self.user, self.user + 1))
            own = own if among is None else own.among(among)
            own = own if bonus is None else replace(own, scores=own.scores + bonus)
            [rows], [scores], _ = own.best(count)
        if rows[-1] == BLANK:
            return rows[rows != BLANK], scores[rows != BLANK]
        return rows, scores


def _causes(batch: Batch, query: Query, slots: list[Slot]) -> list[int | None]:
    """The rule that took each slot, or else the first that raised its item's chance."""
    causes = [slot.rule for slot in slots]
    for number, rule in query.rules.items():
        if (log_factors := rule.log_factors(batch.catalogue)) is not None:
            for place, slot in enumerate(slots):
                if causes[place] is None and log_factors.item(slot.item) > 0:
                    causes[place] = number
    return causes
