"""What a training episode holds, and the episodes of lasting taste."""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.event_log import EventLog
from recsys_meta.data.stream import worth
from recsys_meta.methods.ctml_plus.folds import Fold, episode_worth
from recsys_meta.methods.ctml_plus.interactions import Interactions, is_first
from recsys_meta.methods.ctml_plus.sampling import STYLE_SHARES, Picked, split_histories

NO_EVENT = -1
QUERY_SIZE = 96  # the most events in a query of lasting taste


class TrainingEpisodes(NamedTuple):
    """One episode for each of some users. An event is given by its row in the `EventLog`, or is NO_EVENT."""

    users: np.ndarray  # [users]
    histories: np.ndarray  # of events: each episode's, oldest first, end to end. Its support is read from it.
    history_lengths: np.ndarray  # [users]
    width: int  # to which the supports are padded
    style: np.ndarray  # [users]: how the support was picked, as in `sampling`
    query: np.ndarray  # [users, query] of events
    query_weights: np.ndarray  # [users, query]: in the ranking loss
    new_item_query: np.ndarray  # [users, any number] of later events, whose items have none in the fold
    repeats: np.ndarray  # [users]: 1 if the list may hold the user's own items
    snapshot: np.ndarray  # [users]: which snapshot of the trends the user reads
    trend_time: np.ndarray  # [users]: of that snapshot's newest event, or NaN to hide the support's times
    trend_age: np.ndarray  # [users]: seconds from that event to the moment asked about
    snapshot_sizes: np.ndarray  # [snapshots]: how many events after the cut each has counted


class LastingEpisodes:
    """Of the users that a fold leaves out: some of their events, without times, are to predict the others."""

    def __init__(self, log: EventLog, events: Interactions) -> None:
        self.log = log
        # Episodes are picked from each user's first event of each item, kind and sign, so that an item
        # which they take every week is shown and asked no more often than any other.
        kind_count = 1 + np.int64(log.kinds.max())
        is_negative = log.ratings == 0
        item_kind_and_sign = 2 * (log.items * kind_count + log.kinds) + is_negative
        self.rows = np.flatnonzero(is_first(log.users, item_kind_and_sign))
        self.lengths = np.bincount(log.users[self.rows], minlength=events.user_count)
        self.starts = self.lengths.cumsum() - self.lengths

        # Recent users are drawn more often, since they are more like those to come.
        total_lateness = np.bincount(events.users, events.lateness, events.user_count)
        self.chances = episode_worth(events) * np.exp(total_lateness / events.user_counts.clip(min=1))

    def draw(self, fold: Fold, size: int, width: int, random: np.random.Generator) -> TrainingEpisodes:
        """`size` episodes, with supports of at most `width` events."""
        cumulative = self.chances[fold.left_out.users].cumsum()
        users = fold.left_out.users[cumulative.searchsorted(cumulative[-1] * random.random(size))]
        style = random.choice(len(STYLE_SHARES), size, p=STYLE_SHARES)
        shown, asked = split_histories(self.lengths[users, None], style[:, None], width, QUERY_SIZE, random)
        query = self._events(users, asked)
        return TrainingEpisodes(
            users=users,
            histories=self._events(users, shown)[shown.mask],
            history_lengths=shown.mask.sum(1),
            width=width,
            style=style,
            query=query,
            query_weights=self.log.wanted[query] * worth(self.log.looked[query]),
            new_item_query=np.empty((size, 0), int),
            repeats=np.zeros(size, int),
            snapshot=np.zeros(size, int),
            trend_time=np.full(size, np.nan),
            trend_age=np.full(size, np.inf),
            snapshot_sizes=np.empty(0, int),
        )

    def _events(self, users: np.ndarray, picked: Picked) -> np.ndarray:
        return np.where(picked.mask, self.rows[self.starts[users, None] + picked.places], NO_EVENT)
