"""Episodes of what users did next.

Each is built around an *anchor*, an event after a fold's cut. The support is what its user did before it,
and the query what they did from it on. In service the trends may lag behind by anything from seconds to
weeks, so an episode reads one of a few *snapshots* of the trends, taken some while before its anchor.
"""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.event_log import EventLog
from recsys_meta.data.stream import VISIT_GAP, Stream, worth
from recsys_meta.inference.history.reading import LATEST_EVENTS
from recsys_meta.methods.ctml_plus.episodes import NO_EVENT, TrainingEpisodes
from recsys_meta.methods.ctml_plus.folds import Fold
from recsys_meta.methods.ctml_plus.running_counts import RunningCounts
from recsys_meta.methods.ctml_plus.sampling import FIRST_EVENTS, SHORT_SUPPORT

HORIZON = 0.3  # the anchors are the events right after the cut, up to this share of all events
SNAPSHOTS = 10  # in a batch. The first is taken at the cut, as for a model that is posted no events.
STALE_SHARE = 0.44  # of the episodes read that first snapshot
SHORTEST_WINDOW = 0.0007  # the least share of the anchors that a snapshot serves
UNTIMED_SHARE = 0.12  # of the episodes have their times hidden
REPEATS_SHARE = 0.3  # of the episodes allow repeats, if the model learns those

# An anchor's chance of being drawn:
USER_POWER = -0.8  # its user's number of anchors to this power, so that all users count about alike
FIRST_EVENT_WEIGHT = 0.2  # if it is its user's first event, and so has an empty support
MID_VISIT_WEIGHT = 0.1  # with repeats, if it starts no visit: a list to buy again is asked for at the start
OTHER_WIDTH_WEIGHT = 1e-6  # if its support suits the batches of the other width; above 0, as all may do so

QUERY_SIZE = 24
NEW_ITEM_QUERY_SIZE = 4
# The weight of a query's events in the loss. With times, the first five count in full and later ones less.
WEIGHT_BY_PLACE = np.r_[np.ones(5), 3 / np.arange(6, QUERY_SIZE + 1) ** 1.2]
REPEATS_WEIGHT = 0.03  # with repeats, each has this weight
SAME_VISIT_WEIGHT = 0.4  # and those of the anchor's own visit this much more


class Snapshots(NamedTuple):
    """Each is [SNAPSHOTS]. A snapshot serves the anchors from `first` to `last`, by their places in time."""

    first: np.ndarray
    last: np.ndarray
    sizes: np.ndarray  # how many events after the cut it has counted
    times: np.ndarray  # of its newest event


class NextEpisodes:
    """Of one cut. Its `folds` differ only in the items that they hide."""

    def __init__(self, log: EventLog, targets: np.ndarray, folds: list[Fold], learns_repeats: bool) -> None:
        """`targets` are the log's own."""
        self.log = log
        self.folds = folds
        self.cut = folds[0].left_out.after
        self.repeats_share = REPEATS_SHARE if learns_repeats else 0

        later = np.flatnonzero(log.times > self.cut)
        by_time = later[np.argsort(log.times[later], kind="stable")]
        self.anchors = by_time[: int(HORIZON * len(log.users)) + 1]
        self.anchor_times = log.times[self.anchors]
        self.cumulative_chances = _cumulative_chances(log, self.anchors)

        is_anchor = np.zeros(len(log.users), bool)
        is_anchor[self.anchors] = True
        self.counts = RunningCounts(folds[0].trends, Stream.of(log, is_anchor))

        # The events that a query may hold, as ascending rows of the log.
        self.wanted = later[log.wanted[later]]
        self.unrepeated = targets[log.times[targets] > self.cut]
        items = log.items[self.unrepeated]
        self.of_new_items = [self.unrepeated[fold.counts[items] == 0] for fold in folds]

    def draw(
        self, fold_number: int, size: int, is_short: bool, random: np.random.Generator
    ) -> TrainingEpisodes:
        """`size` episodes, with short supports or with long ones."""
        log = self.log
        width = SHORT_SUPPORT if is_short else LATEST_EVENTS
        cumulative = self.cumulative_chances["short" if is_short else "long"]
        snapshots = self._draw_snapshots(cumulative[0], random)  # by the chances without repeats
        in_turn = 1 + np.arange(size) % (SNAPSHOTS - 1)
        snapshot = np.where(random.random(size) < STALE_SHARE, 0, in_turn)
        repeats = (random.random(size) < self.repeats_share).astype(int)
        anchors = self._draw_anchors(
            cumulative, repeats, snapshots.first[snapshot], snapshots.last[snapshot], random
        )
        is_timed = random.random(size) >= UNTIMED_SHARE

        # Without times nothing is "next", so such a query is spread over all that the user did later.
        unrepeated = self._following(anchors, self.unrepeated, QUERY_SIZE, spread=~is_timed[:, None])
        query = np.where(repeats[:, None], self._following(anchors, self.wanted, QUERY_SIZE), unrepeated)
        same_visit = log.times[query] <= log.times[anchors, None] + VISIT_GAP
        query_weights = np.where(
            repeats[:, None],
            REPEATS_WEIGHT + SAME_VISIT_WEIGHT * same_visit,
            np.where(is_timed[:, None], WEIGHT_BY_PLACE, 1),
        )

        # Of a timed history, the reading keeps as many events as a long support has room for. Any other
        # history is cut to the width here.
        lengths = anchors - log.offsets[log.users[anchors]]
        lengths = np.where(is_timed & (not is_short), lengths, lengths.clip(max=width))
        return TrainingEpisodes(
            users=log.users[anchors],
            histories=np.concatenate(list(map(np.arange, anchors - lengths, anchors))),
            history_lengths=lengths,
            width=width,
            style=np.full(size, FIRST_EVENTS),
            query=query,
            query_weights=query_weights * worth(log.looked[query]),
            new_item_query=self._following(anchors, self.of_new_items[fold_number], NEW_ITEM_QUERY_SIZE),
            repeats=repeats,
            snapshot=snapshot,
            trend_time=np.where(is_timed, snapshots.times[snapshot], np.nan),
            trend_age=log.times[anchors] - snapshots.times[snapshot],
            snapshot_sizes=snapshots.sizes,
        )

    def _draw_snapshots(self, cumulative: np.ndarray, random: np.random.Generator) -> Snapshots:
        """Each is taken at the start of a window of anchors. Most are short; the first has them all."""
        count = len(self.anchors)
        centres = cumulative.searchsorted(cumulative[-1] * random.random(SNAPSHOTS))
        lengths = (count * SHORTEST_WINDOW ** np.sqrt(random.random(SNAPSHOTS))).astype(int)
        centres[0], lengths[0] = 0, count
        start_times = self.anchor_times[(centres - lengths // 2).clip(min=0)]
        first = self.anchor_times.searchsorted(start_times)  # events of one time are never parted
        sizes = self.counts.times.searchsorted(start_times)
        newest_times = np.r_[self.cut, self.counts.times][sizes]
        return Snapshots(first, (first + lengths).clip(max=count - 1), sizes, newest_times)

    def _draw_anchors(
        self,
        cumulative: np.ndarray,
        repeats: np.ndarray,
        first: np.ndarray,
        last: np.ndarray,
        random: np.random.Generator,
    ) -> np.ndarray:
        """[users] of events: for each, one of the anchors from `first` to `last`, by their chances."""
        low = np.where(first > 0, cumulative[repeats, first - 1], 0)
        high = cumulative[repeats, last]
        drawn = low + random.random(len(repeats)) * (high - low)
        places = np.choose(repeats, [row.searchsorted(drawn) for row in cumulative])
        return self.anchors[places.clip(max=len(self.anchors) - 1)]

    def _following(
        self, anchors: np.ndarray, targets: np.ndarray, count: int, spread: np.ndarray | bool = False
    ) -> np.ndarray:
        """[users, count]: the user's next targets from each anchor on, or with `spread` an even sample."""
        start = targets.searchsorted(anchors)[:, None]
        stop = targets.searchsorted(self.log.offsets[self.log.users[anchors] + 1, None])
        stride = np.maximum(1, spread * (stop - start) / count)
        places = start + (np.arange(count) * stride).astype(int)
        padded = np.r_[targets, NO_EVENT]
        return np.where(places < stop, padded[places.clip(max=len(targets))], NO_EVENT)


def _cumulative_chances(log: EventLog, anchors: np.ndarray) -> dict[str, np.ndarray]:
    """For short and for long supports, [2, anchors]: without repeats, and with them."""
    users = log.users[anchors]
    earlier_events = anchors - log.offsets[users]
    chances = np.bincount(users)[users] ** USER_POWER * np.where(earlier_events, 1, FIRST_EVENT_WEIGHT)

    starts_visit = (earlier_events > 0) & (log.times[anchors] - log.times[anchors - 1] > VISIT_GAP)
    visits = np.bincount(users, starts_visit)[users].clip(min=1)
    with_repeats = starts_visit * visits**USER_POWER + MID_VISIT_WEIGHT * chances

    both = np.stack([chances, with_repeats])
    is_short = earlier_events <= SHORT_SUPPORT
    return {
        "short": (both * (is_short + OTHER_WIDTH_WEIGHT)).cumsum(1),
        "long": (both * (~is_short + OTHER_WIDTH_WEIGHT)).cumsum(1),
    }
