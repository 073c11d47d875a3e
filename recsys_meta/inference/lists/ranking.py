"""The best items for a batch of adapted users."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK, Rows, Taste
from recsys_meta.errors import UserError
from recsys_meta.inference.model.scorer import Scorer

MOST_RATED = 2_000_000  # items that are ordered by predicted rating for one user
FEW = 1 / 8  # of the catalogue: scoring so few rows alone beats scoring all
PENALTY = np.array([-np.inf, 0], np.float32)  # by whether an item is allowed


class Eligible(NamedTuple):
    """What one user may be given."""

    hidden: Rows
    allowed: np.ndarray | None  # bool [items]; None for all


class Ranked(NamedTuple):
    """Each is [users, k], best first. Where too few items qualify, the last scores are -inf."""

    rows: np.ndarray
    scores: np.ndarray


def check_rateable(count: int) -> None:
    if count > MOST_RATED:
        raise UserError(
            f"{count:,} items are too many to order by predicted rating: narrow them to {MOST_RATED:,} with "
            "`where` or `only`, or sort by the ranking head of a method such as ctml-plus",
            "sort",
        )


def top(scorer: Scorer, taste: Taste, eligible: Sequence[Eligible], k: int, by_rating: bool) -> Ranked:
    """Exactly. Filters apply before the cut."""
    hidden, allowed = eligible[0]
    if (
        len(eligible) == 1
        and allowed is not None
        and (by_rating or np.count_nonzero(allowed) < FEW * len(allowed))
    ):
        return top_of(scorer, taste, np.flatnonzero(allowed), hidden, k, by_rating)
    scores = scorer.rate(taste) if by_rating else scorer.rank(taste)
    users = np.arange(len(eligible)).repeat([len(own.hidden) for own in eligible])
    rows = np.concatenate([own.hidden for own in eligible], dtype=np.int64, casting="unsafe")
    scores[users[rows != BLANK], rows[rows != BLANK]] = -np.inf
    if any(own.allowed is not None for own in eligible):
        _keep_allowed(scores, [own.allowed for own in eligible])
    return best(scores, k)


def _keep_allowed(scores: np.ndarray, masks: Sequence[np.ndarray | None]) -> None:
    """Users mostly share their filter."""
    penalties: dict[int, np.ndarray] = {}
    for own, mask in zip(scores, masks, strict=True):
        if mask is not None:
            if id(mask) not in penalties:
                penalties[id(mask)] = PENALTY.take(mask)
            own += penalties[id(mask)]


def top_of(scorer: Scorer, taste: Taste, rows: np.ndarray, hidden: Rows, k: int, by_rating: bool) -> Ranked:
    """For one user, among these ascending rows."""
    if not len(rows):
        return Ranked(np.array([[BLANK]]), np.array([[-np.inf]]))
    scores = scorer.rate(taste, rows) if by_rating else scorer.rank(taste, rows)
    places = rows[:-1].searchsorted(hidden)
    scores[0, places[rows[places] == hidden]] = -np.inf
    places, scores = best(scores, k)
    return Ranked(rows[places], scores)


def best(scores: np.ndarray, k: int) -> Ranked:
    """The places of each row's k highest scores. Of equal scores the earlier place wins."""
    users, count = scores.shape
    k = min(k, count)
    reached = scores >= np.partition(scores, count - k)[:, count - k, None]
    places = reached.ravel().nonzero()[0]
    user = np.arange(users)[:, None]
    if len(places) == users * k:
        places = places.reshape(users, k) - user * count
    else:  # a tie at the cut
        tied = zip(scores, map(np.flatnonzero, reached), strict=True)
        places = np.array([found[np.argsort(-own[found], kind="stable")[:k]] for own, found in tied])
    found = scores[user, places]
    order = (-found).argsort(kind="stable") + user * k
    return Ranked(places.take(order), found.take(order))
