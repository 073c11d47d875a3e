"""Which items are worth scoring with the model: all of a small catalogue, and few of a large one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.patched import LARGE
from recsys_meta.data.ragged import Ragged
from recsys_meta.inference.model.ivf import can_scan
from recsys_meta.inference.model.scorer import Scorer

SPARE = 30  # candidates beyond those needed, since the index holds some items as they once were
# The index is not worth searching unless this many items pass the filters, plus a share of the catalogue,
# plus so many for each item wanted. It is quicker to score them all.
TOO_FEW = 4_000
TOO_FEW_PER_WANTED = 4
TOO_FEW_PERCENT = 1
NARROW_FILTER = 1 / 8  # if a smaller share of a large catalogue passes, only those items are scored

Candidates = list[np.ndarray] | None  # for each user, catalogue rows that they may be given; None for all


class Eligible(NamedTuple):
    """What one user may be given."""

    hidden: np.ndarray  # int64: catalogue rows, or BLANK
    allowed: np.ndarray | None = None  # bool [items]; None for all

    def keep(self, rows: np.ndarray) -> np.ndarray:
        """The eligible ones of these catalogue rows, in the same order."""
        if self.allowed is not None:
            rows = rows[self.allowed[rows]]
        return rows[~np.isin(rows, self.hidden)] if len(self.hidden) else rows

    def all_rows(self, item_count: int) -> np.ndarray:
        mask = np.ones(item_count, bool) if self.allowed is None else self.allowed.copy()
        mask[self.hidden[self.hidden != BLANK]] = False
        return np.flatnonzero(mask)


@dataclass(slots=True)
class Eligibility:
    """What each user of a batch may be given."""

    hidden: Ragged
    allowed: Sequence[np.ndarray | None]

    @classmethod
    def of(cls, users: Sequence[Eligible]) -> "Eligibility":
        return cls(Ragged.of([own.hidden for own in users]), [own.allowed for own in users])

    def __iter__(self) -> Iterator[Eligible]:
        return map(Eligible, self.hidden, self.allowed)

    def rule_out(self, scores: np.ndarray) -> None:
        """Gives every other item -inf, in scores [users, items]."""
        _drop_hidden(scores, self.hidden.values, self.hidden.offsets)
        for user, allowed in enumerate(self.allowed):
            if allowed is not None:
                _keep_allowed(scores[user], allowed)


def model_candidates(
    scorer: Scorer, taste: Taste, eligible: Eligibility, depth: int, by_rating: bool
) -> Candidates:
    """Ascending rows that should hold each user's `depth` best items. Only an index may miss one."""
    if scorer.index and not by_rating and can_scan():
        return [
            _from_index(scorer, taste.select(slice(user, user + 1)), own, depth)
            for user, own in enumerate(eligible)
        ]
    # A filter saves much where each item must be rated, or where it passes few of many.
    filters = [allowed for allowed in eligible.allowed if allowed is not None]
    if len(filters) < len(eligible.allowed):
        return None
    if by_rating or (scorer.item_count >= LARGE and all(mask.mean() < NARROW_FILTER for mask in filters)):
        return [own.all_rows(scorer.item_count) for own in eligible]
    return None


def _from_index(scorer: Scorer, taste: Taste, eligible: Eligible, depth: int) -> np.ndarray:
    """The index's best and the boosted items, or all that pass the filters if they are few."""
    assert scorer.index is not None and taste.query is not None
    passing = scorer.item_count if eligible.allowed is None else np.count_nonzero(eligible.allowed)
    wanted = SPARE + depth + len(eligible.hidden)
    too_few = TOO_FEW + scorer.item_count * TOO_FEW_PERCENT // 100 + TOO_FEW_PER_WANTED * wanted
    if not passing or passing < too_few:
        return eligible.all_rows(scorer.item_count)
    found = scorer.index.candidates(taste.query, wanted, eligible.allowed)
    rows = np.concatenate([[BLANK], *found, *scorer.boosted(taste)])
    rows.sort()
    # As `np.unique`, but quicker. The first row is the BLANK put in above, so every BLANK is dropped too.
    differs_from_previous = rows[1:] > rows[:-1]
    return eligible.keep(rows[1:][differs_from_previous])


@compiled
def _drop_hidden(scores: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> None:
    for user in range(len(scores)):
        for row in rows[offsets[user] : offsets[user + 1]]:
            if row != BLANK:
                scores[user, row] = -np.inf


@compiled
def _keep_allowed(scores: np.ndarray, allowed: np.ndarray) -> None:
    for row in range(len(scores)):
        scores[row] = scores[row] if allowed[row] else -np.inf
