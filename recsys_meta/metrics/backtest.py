"""Replays a log after a cut: at sampled moments, how good was each user's list for what they did next?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.event_log import EventLog
from recsys_meta.data.stream import Stream, visits
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.events import UserHistory
from recsys_meta.inference.history.recorded import logged_events
from recsys_meta.inference.lists.pipeline import Pipeline
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import Request
from recsys_meta.metrics.averages import means_of
from recsys_meta.metrics.formulas import DISCOUNTS
from recsys_meta.metrics.per_user import most_ranked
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
STARTER = "starter"  # and the one that it must beat to take over
TOP, AHEAD, FIRST_EVENTS = 10, 5, 10
MOST_USERS = 600  # in a group
POSTS = 60  # the parts in which the events after the cut are posted
OFTEN = 0.05  # the share of repeats among events from which `again` is scored
SAMPLED_EVENTS = 1_000_000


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
    """Replays one period of a dataset, for scorers that learned from its training period alone."""

    def __init__(self, dataset: Dataset, period: Period = Period.TEST, most: int = MOST_USERS) -> None:
        assert dataset.manifest.cuts is not None
        trained, validated = (cut.replace(tzinfo=UTC).timestamp() for cut in dataset.manifest.cuts)
        self.dataset, self.cut = dataset, validated if period is Period.TEST else trained
        self.log = log = EventLog.of(dataset, period)
        self.stream = Stream.of(log, log.times > trained)  # what a scorer has yet to be told
        self.is_new = np.bincount(log.items[log.times <= self.cut], minlength=len(dataset.items)) == 0

        self.cases = defaultdict[str, list[Case]](list)
        random = np.random.default_rng(0)
        users = np.unique(log.users[log.times > self.cut])
        users = users[np.diff(log.offsets)[users] > 1]
        for user in random.permutation(users)[: len(GROUPS) * most]:
            for group, case in self._cases_of(user, random):
                if len(self.cases[group]) < most:
                    self.cases[group].append(case)
        if _repeat_share(log) < OFTEN:
            self.cases.pop("again", None)

    @classmethod
    def of(cls, dataset: Dataset, period: Period = Period.TEST, most: int = MOST_USERS) -> Self | None:
        """None for a dataset that is not split in time."""
        return cls(dataset, period, most) if dataset.manifest.cuts else None

    def _cases_of(self, user: int, random: np.random.Generator) -> Iterator[tuple[str, Case]]:
        """A moment of this user for each group that they fit. Places count from their first event."""
        start, stop = self.log.offsets[user : user + 2]
        items, times, wanted = (
            self.log.items[start:stop],
            self.log.times[start:stop],
            self.log.wanted[start:stop],
        )
        before_cut = int(times.searchsorted(self.cut, "right"))
        targets = self.log.targets(slice(start, stop)) - start

        earliest = max(before_cut, 1)
        latest = min(int(targets.max(initial=0)), len(items) if before_cut else FIRST_EVENTS)
        if earliest <= latest:
            at = random.integers(earliest, latest + 1)
            case = Case(user, start + at, distinct(items[targets[targets >= at]])[:AHEAD])
            yield "returning" if before_cut else "visitor", case
            yield "live", case

        visit = visits(np.zeros(len(times)), times)
        if before_cut and len(later_visits := np.unique(visit[wanted & (visit > visit[before_cut - 1])])):
            places = np.flatnonzero(visit == random.choice(later_visits))
            yield "again", Case(user, start + places[0], np.unique(items[places[wanted[places]]]))

        if len(new := targets[self.is_new[items[targets]] & (targets > 0)]):
            yield "new_items", Case(user, start + new[0], distinct(items[new]))

    def report(
        self, scorer: Scorer, baselines: Mapping[str, Baseline]
    ) -> tuple[BacktestReport, dict[str, np.ndarray]]:
        """Also returns, by margin, each case's gain: over trending items, and live over the starter."""
        ours, theirs = self.score(scorer), {}
        most = max(map(len, ours.values()), default=0)
        for name, (rival, groups) in baselines.items():
            scores = self.score(rival, groups, most)
            theirs[name] = {group: values[: len(ours[group])] for group, values in scores.items()}
        report = BacktestReport(
            cut=datetime.fromtimestamp(self.cut, UTC),
            users={group: len(values) for group, values in ours.items()},
            ndcg=means_of(ours),
            baselines={name: means_of(scores) for name, scores in theirs.items() if scores},
        )
        gains = [ours[group] - trending for group, trending in theirs.get(TRENDING, {}).items()]
        margins = {"backtest": np.hstack([[], *gains])}
        if "live" in theirs.get(STARTER, ()):
            margins[STARTER] = ours["live"] - theirs[STARTER]["live"]
        return report, margins

    def score(
        self, scorer: Scorer, groups: Sequence[str] = tuple(GROUPS), most: int | None = None
    ) -> dict[str, np.ndarray]:
        """By group, the NDCG@10 of each case, or only of the first ones if the scorer ranks slowly."""
        scores = {}
        for group in (group for group in groups if self.cases.get(group)):
            cases = self.cases[group][: most or most_ranked(scorer) // len(GROUPS)]
            scores[group] = ndcg(self.lists(scorer, group, cases), cases)
        return scores

    def lists(self, scorer: Scorer, group: str, cases: Sequence[Case]) -> np.ndarray:
        """[cases, TOP] of catalogue rows, for one of the `GROUPS`."""
        requests = [self.request(case, scorer, repeats=group == "again") for case in cases]
        catalogue = self._new_catalogue if group == "new_items" else self.catalogue
        return self.replay(scorer, catalogue, cases, requests, live=group == "live")

    def request(self, case: Case, scorer: Scorer, **options: Any) -> Request:
        """What a shop would ask at this moment."""
        history = UserHistory(self._events[self.log.offsets[case.user] : case.stop])
        names = [codes.field.name for codes in scorer.codebook.user_vocabulary.fields]
        profile = {name: self.dataset.users[name][case.user].as_py() for name in names}
        usual = {"k": TOP, "profile": profile, "now": self.log.times[case.stop], "predict": False}
        return Request(history, **usual | options)

    def replay(
        self,
        scorer: Scorer,
        catalogue: Catalogue,
        cases: Sequence[Case],
        requests: Sequence[Request],
        live: bool = False,
    ) -> np.ndarray:
        """[cases, k] of catalogue rows or BLANK, made by the pipeline from nothing later than each moment.

        The scorer is told the events up to the cut and, if `live`, those that follow, in `POSTS` parts.
        """
        times = self.stream.times
        posts = np.array([times.searchsorted(self.cut, "right")])  # how many events it knows after each
        if live and scorer.live_signals and posts[0] < len(times):
            post_times = times[np.linspace(posts[0], len(times) - 1, POSTS).astype(int)]
            posts = np.unique(times.searchsorted(post_times))
        happened = times.searchsorted(self.log.times[[case.stop for case in cases]])
        turns = posts.searchsorted(happened, "right") - 1  # each case's latest post

        lists = np.full((len(cases), max((request.k for request in requests), default=TOP)), BLANK)
        pipeline, told = Pipeline(scorer, catalogue, self.dataset.manifest), 0
        for turn in np.unique(turns).tolist():
            scorer = scorer.with_events(self.stream.select(slice(told, posts[turn])))
            pipeline, told = pipeline.with_parts(scorer, catalogue), posts[turn]
            places = np.flatnonzero(turns == turn).tolist()
            for place, answer in zip(
                places, pipeline.answer_many([requests[at] for at in places]), strict=True
            ):
                if isinstance(answer, UserError):
                    raise answer
                rows = catalogue.rows_of(answer.item_ids, "item_ids")
                lists[place, : len(rows)] = rows
        return lists

    @cached_property
    def catalogue(self) -> Catalogue:
        """With every item on offer: one that is gone by now may have been on sale then."""
        return Catalogue.of(self.dataset.manifest, self.dataset.items)

    @cached_property
    def _new_catalogue(self) -> Catalogue:
        old_items = self.catalogue.ids[~self.is_new]
        return Catalogue.of(self.dataset.manifest, self.dataset.items, withdrawn=old_items)

    @cached_property
    def _events(self) -> np.ndarray:
        return logged_events(self.log, self.dataset.manifest.kinds, self.dataset.manifest.scale)


def distinct(items: np.ndarray) -> np.ndarray:
    """In the order in which they first occur."""
    return items[np.sort(np.unique(items, return_index=True)[1])]


def _repeat_share(log: EventLog) -> float:
    """Of a sample of the events that are more than a look: those whose user has had the item before."""
    sample = np.flatnonzero(~log.looked[:SAMPLED_EVENTS])
    pairs = log.users[sample].astype(np.int64) << 32 | log.items[sample]
    return 1 - len(np.unique(pairs)) / max(len(pairs), 1)
