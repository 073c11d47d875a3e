"""Replays a log after a cut: at sampled moments, how good was each user's list for what they did next?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.event_log import EventLog
from recsys_meta.inference.history.histories import MOST_EVENTS, User, narrow, stack
from recsys_meta.inference.lists.liking import recommend
from recsys_meta.inference.lists.ranking import Eligible
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.trends import VISIT_GAP, Stream
from recsys_meta.metrics.averages import means_of
from recsys_meta.metrics.formulas import DISCOUNTS
from recsys_meta.metrics.per_user import PAIRS_AT_ONCE, most_ranked, ranks_by
from recsys_meta.schema import Period
from recsys_meta.storage import Record

GROUPS = {
    "visitor": "No event before the cut, and 1 to 10 since. Hits are the next five new items.",
    "returning": "Users with events before the cut. Hits are their next five new items.",
    "again": "Returning users as a visit starts, with repeats. Hits are all the items of that visit.",
    "new_items": "Only items with no event before the cut are listed. Hits are those taken later.",
    "live": "As visitor and returning, while everyone's events are posted as they happen.",
}
TRENDING = "trending"  # the baseline that a version's margin is measured against
TOP, AHEAD, FIRST_EVENTS = 10, 5, 10
MOST_USERS = 600  # in a group
POSTS = 60  # the parts in which the events after the cut are posted
OFTEN = 0.05  # the share of repeats among events from which `again` is scored
USERS_AT_ONCE = 64


class Baseline(NamedTuple):
    scorer: Scorer
    groups: Sequence[str]  # those that it is made for


class BacktestReport(Record):
    """NDCG@10 by group. A group that has no user is left out."""

    cut: datetime
    users: dict[str, int]
    ndcg: dict[str, float]
    baselines: dict[str, dict[str, float]] = {}  # by name, on the same users


class Case(NamedTuple):
    """One user at one moment."""

    user: int
    stop: int  # the place in the log of their next event, whose time the moment is
    hits: np.ndarray  # catalogue rows


def ndcg(lists: np.ndarray, cases: Sequence[Case]) -> np.ndarray:
    """[cases], of lists [cases, TOP] of catalogue rows."""
    hits = [np.isin(rows, case.hits) for rows, case in zip(lists, cases, strict=True)]
    best = DISCOUNTS.cumsum()[[min(len(case.hits), TOP) - 1 for case in cases]]
    return np.array(hits) @ DISCOUNTS[:TOP] / best


class Backtest:
    """A scorer must have learned only from events up to `trained`. It is told the others up to `cut`."""

    def __init__(
        self, log: EventLog, trained: float, cut: float, item_count: int, most: int = MOST_USERS
    ) -> None:
        self.log, self.cut = log, cut
        self.stream = Stream.of(log, log.times > trained)
        self.is_new = np.bincount(log.items[log.times <= cut], minlength=item_count) == 0
        random, self.cases = np.random.default_rng(0), defaultdict[str, list[Case]](list)
        users = np.unique(log.users[log.times > cut])
        for user in random.permutation(users[np.diff(log.offsets)[users] > 1])[: 5 * most]:
            for group, case in self._cases_of(user, random):
                if len(self.cases[group]) < most:
                    self.cases[group].append(case)
        sample = slice(0, 1_000_000)
        pairs = log.users[sample].astype(np.int64) << 32 | log.items[sample]
        if len(np.unique(pairs)) > (1 - OFTEN) * len(pairs):
            self.cases.pop("again", None)

    @classmethod
    def of(cls, dataset: Dataset, period: Period = Period.TEST, most: int = MOST_USERS) -> Self | None:
        """Of a period, for scorers of the training period. None for a dataset that is not split in time."""
        if (cuts := dataset.manifest.cuts) is None:
            return None
        trained, validated = (np.array(cuts, "datetime64[us]").astype(np.int64) / 1e6).tolist()
        cut = validated if period is Period.TEST else trained
        return cls(EventLog.of(dataset, period), trained, cut, len(dataset.items), most)

    def _cases_of(self, user: int, random: np.random.Generator) -> Iterator[tuple[str, Case]]:
        start, stop = self.log.offsets[user : user + 2]
        items, times, wanted = (
            column[start:stop] for column in (self.log.items, self.log.times, self.log.wanted)
        )
        before, first = int(times.searchsorted(self.cut, "right")), np.unique(items, return_index=True)[1]
        fresh = np.sort(first[np.isin(items[first], items[wanted])])
        last = min(int(fresh.max(initial=0)), len(items) if before else FIRST_EVENTS)
        if last >= max(before, 1):
            at = random.integers(max(before, 1), last + 1)
            case = Case(user, start + at, items[fresh[fresh >= at][:AHEAD]])
            yield from ((group, case) for group in ("returning" if before else "visitor", "live"))
        visit = (np.diff(times, prepend=times[0]) > VISIT_GAP).cumsum()
        if before and len(later := np.unique(visit[wanted & (visit > visit[before - 1])])):
            own = np.flatnonzero(visit == random.choice(later))
            yield "again", Case(user, start + own[0], np.unique(items[own[wanted[own]]]))
        if len(new := fresh[self.is_new[items[fresh]] & (fresh > 0)]):
            yield "new_items", Case(user, start + new[0], items[new])

    def report(
        self, scorer: Scorer, users: pa.Table, baselines: Mapping[str, Baseline]
    ) -> tuple[BacktestReport, np.ndarray]:
        """Also returns each case's gain over trending items. `users` are the dataset's."""
        profiles = scorer.codebook.user_vocabulary.encode_table(users)
        ours, theirs = self.score(scorer, profiles), {}
        for name, (rival, groups) in baselines.items():
            scores = self.score(rival, profiles, groups, len(max(ours.values(), key=len, default=())))
            theirs[name] = {group: values[: len(ours[group])] for group, values in scores.items()}
        report = BacktestReport(
            cut=datetime.fromtimestamp(self.cut, UTC),
            users={group: len(values) for group, values in ours.items()},
            ndcg=means_of(ours),
            baselines={name: means_of(scores) for name, scores in theirs.items() if scores},
        )
        return report, np.hstack(
            [[], *(ours[group] - rival for group, rival in theirs.get(TRENDING, {}).items())]
        )

    def score(
        self,
        scorer: Scorer,
        profiles: np.ndarray,
        groups: Sequence[str] = tuple(GROUPS),
        most: int | None = None,
    ) -> dict[str, np.ndarray]:
        """By group, the NDCG@10 of each case, or of the first if ranking is dear."""
        scores = {}
        for group in (group for group in groups if self.cases.get(group)):
            cases = self.cases[group][: most or most_ranked(scorer) // len(GROUPS)]
            scores[group] = ndcg(self.lists(scorer, profiles, group, cases), cases)
        return scores

    def lists(self, scorer: Scorer, profiles: np.ndarray, group: str, cases: Sequence[Case]) -> np.ndarray:
        """[cases, TOP]. Each is made from nothing later than its moment."""
        times, known = self.stream.times, self.stream.times.searchsorted(self.cut, "right")
        posts = np.array([known])
        if group == "live" and scorer.trends and known < len(times):
            posts = np.unique(
                times.searchsorted(times[np.linspace(known, len(times) - 1, POSTS).astype(int)])
            )
        stops = np.array([case.stop for case in cases])
        turns = posts.searchsorted(times.searchsorted(self.log.times[stops]), "right") - 1
        lengths = stops - self.log.offsets[[case.user for case in cases]]
        lists, done = np.full((len(cases), TOP), BLANK), 0
        size = np.clip(PAIRS_AT_ONCE[ranks_by(scorer)] // scorer.item_count, 1, USERS_AT_ONCE)
        for turn in np.unique(turns).tolist():
            scorer, done = (
                scorer.with_events(Stream(*(part[done : posts[turn]] for part in self.stream))),
                posts[turn],
            )
            places = np.flatnonzero(turns == turn)
            places = places[np.argsort(lengths[places], kind="stable")]
            for some in np.split(places, range(size, len(places), size)):
                users = [self._user(cases[at], scorer, profiles, group == "again") for at in some]
                eligible = [
                    Eligible(user.hidden, self.is_new if group == "new_items" else None) for user in users
                ]
                (rows, scores), _ = recommend(scorer, scorer.adapt(stack(users)), eligible, TOP)
                lists[some, : rows.shape[1]] = np.where(scores > -np.inf, rows, BLANK)
        return lists

    def _user(self, case: Case, scorer: Scorer, profiles: np.ndarray, repeats: bool) -> User:
        log = self.log
        rows = slice(max(log.offsets[case.user], case.stop - MOST_EVENTS // 10), case.stop)
        columns = log.items, log.ratings, log.times, log.kinds, log.amounts
        events = np.array([column[rows] for column in columns], float).T
        read = narrow(events, scorer.codebook, repeats)
        return User(*read, repeats, [], [], profiles[case.user], log.times[case.stop])
