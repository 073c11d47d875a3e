"""Draws training episodes from a fold: of a user's lasting taste, or of what they did next."""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.event_log import EventLog
from recsys_meta.inference.signals.trends import VISIT_GAP, Stream
from recsys_meta.methods.ctml_plus.folds import Fold, fullness
from recsys_meta.methods.ctml_plus.interactions import Interactions, is_first
from recsys_meta.methods.ctml_plus.sampling import FIRST, KIND_SHARES, SHORT, Picked, split_histories

NONE = -1  # in place of an event
MOMENTS = 10  # of the trends, in a batch
STALE = 0.44  # the share of episodes whose moment is the first, which lies at the cut: no event was posted
SHORTEST_LAG = 0.0007  # of the events after the cut: how soon after their moment the freshest episodes come
HORIZON = 0.3  # the share of all events that follow a cut and are its episodes
UNTIMED = 0.12  # the share of episodes whose times are hidden
NEXT, NEW = 24, 4  # events in a query, and further ones of items that the fold has no event of
NEXT_WEIGHTS = np.r_[np.ones(5), 3 / np.arange(6, NEXT + 1) ** 1.2]
SEEN = 512  # earlier events whose items a list may not hold
AGAIN = 0.3  # the share of episodes that allow repeats


class Episodes(NamedTuple):
    """Events by their place in the log, or NONE. Each is [users, ...], except the last."""

    users: np.ndarray
    support: np.ndarray  # the latest last
    kind: np.ndarray  # how the support was picked
    query: np.ndarray
    weights: np.ndarray  # of the query's events in the ranking loss
    new: np.ndarray  # later events of items that have none in the fold
    seen: np.ndarray  # whose items may not be listed
    repeats: np.ndarray
    origin: np.ndarray  # the time of the newest event in the user's trends, or NaN to hide the user's times
    now: np.ndarray  # from the trends' newest event
    moment: np.ndarray  # which of the trends
    clocks: np.ndarray  # [moments]: how many events after the cut each has counted


class LastingEpisodes:
    """The users that a fold leaves out, without times."""

    def __init__(self, log: EventLog, events: Interactions, query_size: int) -> None:
        self.log, self.query_size = log, query_size
        self.rows = np.flatnonzero(
            is_first(
                log.users, 2 * (log.items * (1 + np.int64(log.kinds.max())) + log.kinds) + (log.ratings == 0)
            )
        )
        self.lengths = np.bincount(log.users[self.rows], minlength=events.shape[0])
        self.starts = self.lengths.cumsum() - self.lengths
        lateness = np.bincount(events.users, events.lateness, events.shape[0]) / events.user_counts.clip(
            min=1
        )
        self.chances = fullness(events) * np.exp(lateness)  # recent users are more like those to come

    def draw(self, fold: Fold, size: int, width: int, random: np.random.Generator) -> Episodes:
        totals = self.chances[fold.left_out.users].cumsum()
        users = fold.left_out.users[totals.searchsorted(totals[-1] * random.random(size))]
        kind = random.choice(len(KIND_SHARES), size, p=KIND_SHARES)

        def rows(picked: Picked) -> np.ndarray:
            return np.where(picked.mask, self.rows[self.starts[users, None] + picked.places], NONE)

        picks = split_histories(self.lengths[users, None], kind[:, None], width, self.query_size, random)
        support, query = map(rows, picks)
        never, zeros = np.full(size, np.nan), np.zeros(size, int)
        weights = self.log.wanted[query] * 1.0
        moments = {"origin": never, "now": zeros + np.inf, "moment": zeros, "clocks": zeros[:1]}
        return Episodes(users, support, kind, query, weights, query[:, :0], support, zeros, **moments)


class NextEpisodes:
    """Moments after a fold's cut, each with the trends as they were some while before."""

    def __init__(self, log: EventLog, events: Interactions, folds: list[Fold], repeats: bool) -> None:
        self.log, self.folds, self.cut = log, folds, folds[0].left_out.after
        later = np.flatnonzero(log.times > self.cut)
        later = later[np.argsort(log.times[later], kind="stable")][: int(HORIZON * len(log.users)) + 1]
        posted = np.zeros(len(log.users), bool)
        posted[later] = True
        self.counts = RunningCounts(folds[0], Stream.of(events, posted))
        wanted = np.flatnonzero(log.wanted & (log.times > self.cut))
        fresh = wanted[is_first(log.users[wanted], log.items[wanted])]
        self.targets = fresh[events.first[fresh]] if log.wanted.all() else fresh, wanted
        self.new = [fresh[fold.counts[log.items[fresh]] == 0] for fold in folds]
        self.later, self.times = later, log.times[later]

        # Each user counts about alike. A list of repeats is mostly asked for as a visit starts.
        users, places = log.users[later], later - log.offsets[log.users[later]]
        chances = np.bincount(users)[users] ** -0.8 * np.where(places, 1, 0.2)
        starts = (places > 0) & (self.times - log.times[later - 1] > VISIT_GAP)
        again = starts * np.bincount(users, starts)[users].clip(min=1) ** -0.8 + 0.1 * chances
        self.repeats = AGAIN * repeats
        self.totals = {
            width: np.stack([(both * band).cumsum() for both in (chances, again)])
            for width, band in {True: (places <= SHORT) + 1e-6, False: (places > SHORT) + 1e-6}.items()
        }

    def draw(self, part: int, size: int, width: int, random: np.random.Generator) -> Episodes:
        log, count, totals = self.log, len(self.later), self.totals[width == SHORT]
        stale = np.arange(MOMENTS) == 0
        first = np.where(stale, 0, totals[0].searchsorted(totals[0, -1] * random.random(MOMENTS)))
        lag = np.where(stale, count, count * SHORTEST_LAG ** random.random(MOMENTS) ** 0.5).astype(int)
        first = self.times.searchsorted(self.times[(first - lag // 2).clip(min=0)])
        clocks = self.counts.times.searchsorted(self.times[first])
        origins = np.r_[self.cut, self.counts.times][clocks]

        moment = (1 + np.arange(size) % (MOMENTS - 1)) * (random.random(size) >= STALE)
        repeats = (random.random(size) < self.repeats) * 1
        low = np.where(first[moment] > 0, totals[repeats, first[moment] - 1], 0)
        drawn = low + random.random(size) * (totals[repeats, (first + lag).clip(max=count - 1)[moment]] - low)
        at = self.later[np.choose(repeats, [row.searchsorted(drawn) for row in totals]).clip(max=count - 1)]
        users = log.users[at]
        begin, end = log.offsets[users, None], log.offsets[users + 1, None]
        timed = (random.random(size) >= UNTIMED) | (repeats > 0)

        def before(length: int) -> np.ndarray:
            rows = at[:, None] + np.arange(-length, 0)
            return np.where(rows >= begin, rows, NONE)

        def following(targets: np.ndarray, length: int, spread: np.ndarray | int = 0) -> np.ndarray:
            place, stop = targets.searchsorted(at)[:, None], targets.searchsorted(end)
            places = place + (np.arange(length) * np.maximum(1, spread * (stop - place) / length)).astype(int)
            return np.where(places < stop, np.r_[targets, NONE][places.clip(max=len(targets))], NONE)

        fresh, any_wanted = (
            following(self.targets[0], NEXT, ~timed[:, None]),
            following(self.targets[1], NEXT),
        )
        query = np.where(repeats[:, None], any_wanted, fresh)
        same_visit = log.times[query] <= log.times[at, None] + VISIT_GAP
        weights = np.where(
            repeats[:, None], 0.03 + 0.4 * same_visit, np.where(timed[:, None], NEXT_WEIGHTS, 1)
        )
        seen = np.where(repeats[:, None], NONE, before(width if width == SHORT else SEEN))
        return Episodes(
            users=users,
            support=before(width),
            kind=np.full(size, FIRST),
            query=query,
            weights=weights,
            new=following(self.new[part], NEW),
            seen=seen,
            repeats=repeats,
            origin=np.where(timed, origins[moment], np.nan),
            now=log.times[at] - origins[moment],
            moment=moment,
            clocks=clocks,
        )


class RunningCounts:
    """A fold's trends after any number of the events that followed its cut."""

    def __init__(self, fold: Fold, posted: Stream) -> None:
        self.trends, weights = fold.trends, posted.weights()
        self.times, items, weights = (column[weights > 0] for column in (posted.times, posted.items, weights))
        self.clock = np.r_[0, weights.cumsum()][:, None] / fold.trends.spans
        order = np.argsort(items, kind="stable")
        self.keys = np.r_[-1, items[order].astype(np.int64) << 32 | order]
        # Each item's running sum of weight * exp(clock), as a logarithm. The lift starts each item's anew.
        lift = np.unique(items[order], return_inverse=True)[1][:, None] * (self.clock[-1] + 50)
        sums = np.logaddexp.accumulate(np.log(weights[order, None]) + self.clock[order + 1] + lift) - lift
        self.sums = np.ascontiguousarray(np.pad(sums.T, [(0, 0), (1, 0)]))

    def at(self, clocks: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[clocks, rows, spans]"""
        last = np.ascontiguousarray(self.keys.searchsorted(rows[:, None] << 32 | clocks).T) - 1
        has_events = (self.keys[last] >> 32 == rows) & (rows >= 0)
        clock = self.clock[clocks].T[..., None]  # the spans come first, for speed
        posted = np.exp((self.sums.take(last, 1) - clock).clip(-60, 60), dtype=np.float32) * has_events
        settled = np.ascontiguousarray(self.trends.settled[rows].T)[:, None]
        return np.moveaxis(posted + settled * np.exp(-clock.clip(max=60), dtype=np.float32), 0, -1)
