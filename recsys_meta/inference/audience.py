"""The users most likely to want an item.

A list's score compares items for one user. To compare users, this multiplies how many items a user tends to
take by how much of their taste the item has.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import logsumexp, softmax

from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.inference.ageing import Ageing
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.events import UserHistory
from recsys_meta.inference.history.reader import User
from recsys_meta.inference.history.reading import INTEREST, NEGATIVE, TAKEN
from recsys_meta.inference.lists.dislike import list_scores
from recsys_meta.inference.lists.pipeline import USERS_AT_ONCE
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import ItemId, ItemIds, Names, Time, check_k
from recsys_meta.schema import ITEM_ID, USER_ID

MOST_ITEMS = 1_000
USERS_A_CHUNK = 1_024  # whose histories are held at once
MOST_RIVALS = 8_192  # the most popular items, among which a user's chance is shared out

IDLE = 0.1  # the activity of a user without items
TEMPERATURE = 2.0  # the model's chances are for a user's next few items, and too sure for the weeks ahead
SHARE_POWER = 0.5
LIKENESS_POWER = 0.5
CLOSENESS = 3  # the power of each likeness, so that close items count far more than vague ones
PRIOR_ITEMS = 5  # of average likeness, that each user is taken to have beside their own
FAINT = 1e-6


class OwnItems(NamedTuple):
    """What one user has taken or shown interest in."""

    rows: np.ndarray  # ascending
    weights: np.ndarray  # by how long ago they first did
    is_liked: np.ndarray


class Audience:
    """Weighs users for some items, a batch at a time.

    Args:
        model, item_ids, repeats, hide, now: See `KnownUsers.audience`.
        ageing: How much each event still counts.
    """

    def __init__(
        self,
        model: Recommender,
        item_ids: ItemId | ItemIds,
        ageing: Ageing,
        *,
        repeats: bool = False,
        hide: Names | None = None,
        now: Time | None = None,
    ) -> None:
        self._scorer, self._reader = model.scorer, model.pipeline.reader
        self._similarity = model.pipeline.similarity
        self._hiding = self._reader.hiding(hide, repeats)
        self._ageing, self._now = ageing, now
        self.rows = _offered_rows(model.catalogue, item_ids)  # ascending

        counts = self._scorer.counts[: len(model.catalogue)] + 1
        popular = np.argsort(-counts, kind="stable")[:MOST_RIVALS]
        self._rivals = np.union1d(popular, self.rows)
        self._usual_closeness = np.average(self._closeness(popular), 0, counts[popular]) + FAINT

    def best(self, users: Iterable[tuple[str, UserHistory]], k: int) -> pa.Table:
        """Of users by id, the table that `KnownUsers.audience` describes."""
        check_k(k)
        ids, parts = list[str](), [np.empty(0)]
        remaining = iter(users)
        while chunk := dict(islice(remaining, USERS_A_CHUNK)):
            ids += chunk
            parts.append(logsumexp(self.log_demand(list(chunk.values())), axis=1))
        logs = np.concatenate(parts)
        eligible = np.flatnonzero(logs > -np.inf)
        chosen = eligible[np.argsort(-logs[eligible], kind="stable")[:k]]
        scores = softmax(logs)[chosen] * len(eligible) if len(eligible) else np.empty(0)
        return pa.table(
            {
                USER_ID: pa.array(ids, pa.string()).take(chosen),
                "rank": np.arange(1, len(chosen) + 1),
                "score": scores,
            }
        )

    def log_demand(self, histories: Sequence[UserHistory]) -> np.ndarray:
        """[users, rows]: -inf where the user's lists hide the item."""
        users = [self._reader.user(each, now=self._now)._replace(hiding=self._hiding) for each in histories]
        by_length = np.argsort(
            [len(each.events) for each in histories]
        )  # so that a batch needs little padding
        logs = np.empty((len(users), len(self.rows)))
        for start in range(0, len(users), USERS_AT_ONCE):
            places = by_length[start : start + USERS_AT_ONCE]
            batch = [users[place] for place in places]
            logs[places] = SHARE_POWER * self._log_shares(batch) + self._log_habits(batch)
        return logs

    def _log_shares(self, users: list[User]) -> np.ndarray:
        """[users, rows]: each item's share of the chance that the model gives to all the user's items."""
        support, hidden, _ = self._reader.read(users)
        if (
            self._hiding.roles & TAKEN
        ):  # with times it would say what ends the last visit, not what lies ahead
            support = support._replace(times=np.full_like(support.times, np.nan))
        taste = self._scorer.adapt(support)
        rivals = self._scorer.rank(taste, self._rivals) / TEMPERATURE
        wanted = list_scores(self._scorer, taste, self.rows) / TEMPERATURE
        for user, rows in enumerate(hidden):
            rivals[user, np.isin(self._rivals, rows)] = np.finfo(np.float32).min
            wanted[user, np.isin(self.rows, rows)] = -np.inf
        return wanted - logsumexp(rivals, axis=1, keepdims=True)

    def _log_habits(self, users: list[User]) -> np.ndarray:
        """[users, rows]: how many items each user took lately, and how like each item those are."""
        own = [self._own_items(user) for user in users]
        items = np.unique(np.concatenate([each.rows for each in own]))
        closeness = self._closeness(items) / self._usual_closeness
        logs = np.empty((len(users), len(self.rows)))
        for user, (rows, weights, is_liked) in enumerate(own):
            activity = weights.sum()
            alike = (weights * is_liked) @ closeness[items.searchsorted(rows)]
            likeness = (alike + PRIOR_ITEMS) / (activity + PRIOR_ITEMS)
            logs[user] = np.log(activity + IDLE) + LIKENESS_POWER * np.log(likeness)
        return logs

    def _own_items(self, user: User) -> OwnItems:
        events = user.history.events
        standings = self._scorer.reading.judge(events, user.until).standings
        places = np.flatnonzero(standings & (INTEREST | TAKEN))
        rows, firsts = np.unique(events["item"][places], return_index=True)
        weights = self._ageing.weights(events["time"][places[firsts]])
        disliked = events["item"][standings & NEGATIVE > 0]
        return OwnItems(rows, weights, ~np.isin(rows, disliked))

    def _closeness(self, others: np.ndarray) -> np.ndarray:
        """[others, rows]"""
        return self._similarity.between(others, self.rows).clip(min=0) ** CLOSENESS


def _offered_rows(catalogue: Catalogue, item_ids: ItemId | ItemIds) -> np.ndarray:
    if isinstance(item_ids, str) or not isinstance(item_ids, Iterable):
        item_ids = [item_ids]
    ids = catalogue.own_ids(item_ids, ITEM_ID)
    if not 1 <= len(ids) <= MOST_ITEMS:
        raise UserError(f"an audience is for 1 to {MOST_ITEMS:,} items, not {len(ids):,}", ITEM_ID)
    for item_id in ids:
        if item_id in catalogue.rows and not catalogue.listed[catalogue.rows[item_id]]:
            raise NotFoundError(f"item {item_id!r} is withdrawn: nobody can be offered it", ITEM_ID)
    return np.unique([catalogue.row(item_id) for item_id in ids])
