"""Every list is made here. Alike requests share one pass through the stages."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from recsys_meta.data.history import EVENTS_AT_ONCE
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.reader import HistoryReader, User
from recsys_meta.inference.history.reading import LATEST_EVENTS
from recsys_meta.inference.lists.answers import as_answers
from recsys_meta.inference.lists.batch import AdaptedUsers, Batch, Query
from recsys_meta.inference.lists.checking import RequestChecker
from recsys_meta.inference.lists.cut import Lists, apply_boost_rules, cut, pool_size
from recsys_meta.inference.lists.kept_tastes import length_class
from recsys_meta.inference.lists.ranking import Ranked, Ranking, Rater
from recsys_meta.inference.lists.similarity import Similarity
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import Request
from recsys_meta.schema import Manifest

USERS_AT_ONCE = 32  # their scores then stay in the processor's cache
SCORES_AT_ONCE = 2**23  # users times items, so a large catalogue takes fewer users at once


Asked = TypeVar("Asked")
Result = TypeVar("Result")


class Checked(NamedTuple):
    queries: Any  # one, or those of a page
    key: object  # which those share that can go through the stages together
    length: int  # about how many events the model will read


class Pipeline:
    def __init__(self, scorer: Scorer, catalogue: Catalogue, dataset: Manifest) -> None:
        self.scorer, self.catalogue, self.dataset = scorer, catalogue, dataset
        self.similarity = Similarity(scorer, catalogue)
        self.reader = HistoryReader(dataset, catalogue, scorer.codebook.user_vocabulary, scorer.reading)
        self._checker = RequestChecker(scorer, catalogue, dataset, self.reader)

    def with_parts(self, scorer: Scorer, catalogue: Catalogue) -> "Pipeline":
        """For a scorer and a catalogue that have the same items, encoded as they were."""
        pipeline = copy(self)
        pipeline.scorer, pipeline.catalogue = scorer, catalogue
        pipeline._checker = replace(self._checker, scorer=scorer, catalogue=catalogue)
        return pipeline

    @property
    def most_users(self) -> int:
        """In one batch."""
        return min(USERS_AT_ONCE, SCORES_AT_ONCE // (len(self.catalogue) or 1)) or 1

    def check(self, request: Request) -> Query:
        return self._checker.query(request)

    def batch(self, queries: list[Query], users: AdaptedUsers) -> Batch:
        """Of queries that share a group key."""
        return Batch(queries, users, self.catalogue, self.dataset, self.similarity)

    def lists(self, batch: Batch) -> Lists:
        """The stages from the candidates to the cut."""
        first = batch.queries[0]
        source = first.source
        if not len(self.catalogue):  # that of a new dataset
            return Lists(Ranked.of_nothing(len(batch.queries)))
        # A rule can bring in any item, so then every item is scored.
        candidates = None if first.rules else source.candidates(batch, pool_size(first))
        ranking = Ranking.of(candidates, source.scores(batch, candidates), batch.eligible)
        if source.scores_by_model and self.scorer.codebook.dislike_below and not batch.by_rating:
            ranking.rater = Rater(self.scorer, batch.taste)
        if first.rules:
            apply_boost_rules(batch, ranking)
        return cut(batch, ranking)

    def _run(self, queries: list[Query], users: AdaptedUsers | None = None) -> list[Answer]:
        """All stages after the check."""
        batch = self.batch(queries, users or self._read_histories(queries))
        return as_answers(batch, self.lists(batch))

    def answer(self, request: Request) -> Answer:
        return self._run([self._checker.query(request)])[0]

    def answer_many(self, requests: Sequence[Request]) -> list[Answer | UserError]:
        """A bad request gets its error in its place."""
        return self._in_groups(requests, self._check_one, self._run)

    def answer_page(self, requests: Sequence[Request]) -> list[Answer]:
        """Several rows for one user, in which no item stands twice.

        The requests must agree in their `profile`, `now` and `item_ids`. For those whose `ratings` are one
        object, the model adapts once.
        """
        return self._run_pages([self._check_page(requests).queries])[0]

    def answer_pages(self, pages: Sequence[Sequence[Request]]) -> list[list[Answer] | UserError]:
        """As `answer_page`, for many users. A bad page gets its error in its place."""
        return self._in_groups(pages, self._check_page, self._run_pages)

    def _in_groups(
        self,
        asked: Sequence[Asked],
        check: Callable[[Asked], Checked],
        run: Callable[[list[Any]], list[Result]],
    ) -> list[Result | UserError]:
        results: list[Any] = [None] * len(asked)
        groups: dict[object, dict[int, Any]] = defaultdict(dict)  # of what was checked, by its place

        def finish(group: dict[int, Any]) -> None:
            for place, result in zip(group, run(list(group.values())), strict=True):
                results[place] = result

        most_users = self.most_users
        for place, each in enumerate(asked):
            try:
                queries, key, length = check(each)
            except UserError as error:
                results[place] = error
                continue
            group = groups[key]
            group[place] = queries
            if len(group) >= most_users or len(group) * length >= EVENTS_AT_ONCE:
                finish(groups.pop(key))
        for group in groups.values():
            finish(group)
        return results

    def _check_one(self, request: Request) -> Checked:
        query = self._checker.query(request)
        length = self._events_read(query)
        return Checked(query, _group_key(query, length), length)

    def _check_page(self, requests: Sequence[Request]) -> Checked:
        queries: list[Query] = []
        users: dict[int, User] = {}  # by the identity of their ratings
        for request in requests:
            queries.append(self._checker.query(request, users.get(id(request.ratings))))
            users[id(request.ratings)] = queries[-1].user
        lengths = list(map(self._events_read, queries))
        return Checked(
            queries, (*map(_group_key, queries, lengths), *_leaders(queries)), max(lengths, default=0)
        )

    def _run_pages(self, pages: list[list[Query]]) -> list[list[Answer]]:
        """Of pages that are alike, row by row."""
        answers: list[list[Answer]] = [[] for _ in pages]
        leaders = _leaders(pages[0])
        adapted: dict[int, AdaptedUsers] = {}
        for row, leader in enumerate(leaders):
            queries = [page[row] for page in pages]
            if leader == row:
                adapted[row] = self._read_histories(queries)
                adapted[row].is_shared = leaders.count(row) > 1
            for query, earlier in zip(queries, answers, strict=True):
                self._leave_out(query, earlier)
            for earlier, answer in zip(answers, self._run(queries, adapted[leader]), strict=True):
                earlier.append(answer)
        return answers

    def _leave_out(self, query: Query, earlier: list[Answer]) -> None:
        if earlier:
            listed = {item_id for answer in earlier for item_id in answer.item_ids}
            query.excluded = query.excluded + self.catalogue.rows_of(listed, "item_ids")
            query.unranked = [item_id for item_id in query.unranked if item_id not in listed]

    def _read_histories(self, queries: list[Query]) -> AdaptedUsers:
        users = [query.user for query in queries]
        return AdaptedUsers(self.scorer, self.reader.read(users), users, queries[0].request.rehearsed)

    def _events_read(self, query: Query) -> int:
        """About how many of the user's events the model will read."""
        events = query.user.history.events
        if len(events) > LATEST_EVENTS and self.scorer.codebook.reads_events and events[-1]["is_timed"]:
            return LATEST_EVENTS
        return len(events)


def _group_key(query: Query, length: int) -> tuple[object, ...]:
    """Queries that agree in this can share a pass."""
    request = query.request
    return (
        query.source,
        query.k,
        bool(query.rules),
        request.diversity > 0,
        request.adaptation,
        request.predict,
        query.by_rating,
        query.by_rating and query.allowed is not None,  # then only the allowed items are rated
        # Most kept histories need no adapting, which alone suffers from padding.
        None if query.user.history.is_kept and length <= LATEST_EVENTS else length_class(length),
    )


def _leaders(page: list[Query]) -> list[int]:
    """For each row, the first that has the same taste.

    The model is told whether repeats may be listed, so rows that hide different things adapt apart.
    """
    asked = [(id(query.request.ratings), query.user.hiding, query.request.adaptation) for query in page]
    return list(map(asked.index, asked))
