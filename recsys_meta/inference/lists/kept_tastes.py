"""A known user's taste changes only when they act, and slowly with time. So it is kept with their history."""

import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.history import PADDING, History
from recsys_meta.inference.history.reader import User
from recsys_meta.inference.history.reading import TAKEN
from recsys_meta.inference.model.scorer import Scorer

KEPT_FOR = 30  # seconds by which the ages of the user's events, and of the trends, may be behind
SHORT_HISTORY = 32  # events
# The parts of a `Taste` that have an entry for each event, and what pads them.
BY_EVENT = {"linked": BLANK, "event_weights": 0, "pulls": 0}


class Kept(NamedTuple):
    taste: Taste  # of one user, without padding
    item_vectors: weakref.ref  # by which the model and its catalogue are known
    asked: tuple[object, ...]  # all else that the model read
    now: float
    trends_as_of: float


def length_class(events: int) -> int:
    """Histories of like length need little padding. Short ones are all alike, and others by powers of two."""
    return (events // SHORT_HISTORY).bit_length()


def tastes_of(scorer: Scorer, users: Sequence[User], support: History, rehearsed: bool) -> Taste:
    """As `scorer.adapt(support)`, which runs only for the users who have no taste that still holds."""
    if not scorer.codebook.reads_events or not any(user.history.is_kept for user in users):
        return scorer.adapt(support, rehearsed)
    tastes = [_still_holding(scorer, user, rehearsed) for user in users]
    lengths = np.count_nonzero(support.mask, 1).tolist() if not all(tastes) else []
    lacking = defaultdict(list)  # the places of those users, by their `length_class`
    for place, taste in enumerate(tastes):
        if taste is None:
            lacking[length_class(lengths[place])].append(place)
    for places in lacking.values():
        adapted = scorer.adapt(
            support if len(places) == len(users) else _of_users(support, places), rehearsed
        )
        for at, place in enumerate(places):
            tastes[place] = _keep(scorer, users[place], rehearsed, _alone(adapted, at, lengths[place] or 1))
    return _joined([taste for taste in tastes if taste], support.items.shape[1])


def _asked(user: User, rehearsed: bool) -> tuple[object, ...]:
    return user.until, user.hiding.roles & TAKEN, user.profile.tobytes(), rehearsed


def _still_holding(scorer: Scorer, user: User, rehearsed: bool) -> Taste | None:
    kept: Kept | None = user.history.taste
    if (
        kept is None
        or kept.item_vectors() is not scorer.items.vectors
        or kept.asked != _asked(user, rehearsed)
    ):
        return None
    behind = max(abs(user.now - kept.now), abs(scorer.trends_as_of - kept.trends_as_of))
    return kept.taste if behind <= KEPT_FOR else None


def _keep(scorer: Scorer, user: User, rehearsed: bool, taste: Taste) -> Taste:
    vectors = weakref.ref(scorer.items.vectors)
    user.history.taste = Kept(taste, vectors, _asked(user, rehearsed), user.now, scorer.trends_as_of)
    return taste


def _of_users(support: History, users: list[int]) -> History:
    chosen = support.select(users)
    width = np.count_nonzero(chosen.mask, 1).max() or 1
    return chosen._replace(**{name: getattr(chosen, name)[:, :width].copy() for name in PADDING})


def _alone(taste: Taste, user: int, events: int) -> Taste:
    """A copy, so that the batch's arrays can be freed."""
    own = slice(user, user + 1)
    parts = {name: part for name, part in taste._asdict().items() if part is not None}
    return Taste(
        **{
            name: part[(own, slice(events)) if name in BY_EVENT else own].copy()
            for name, part in parts.items()
        }
    )


def _joined(tastes: list[Taste], width: int) -> Taste:
    if len(tastes) == 1:
        return tastes[0]
    joined = {}
    for name, parts in zip(Taste._fields, zip(*tastes, strict=True), strict=True):
        if parts[0] is None:
            continue
        if name in BY_EVENT:
            joined[name] = np.full((len(parts), width, *parts[0].shape[2:]), BY_EVENT[name], parts[0].dtype)
            for padded, own in zip(joined[name], parts, strict=True):
                padded[: own.shape[1]] = own
        else:
            joined[name] = np.concatenate(parts)
    return Taste(**joined)
