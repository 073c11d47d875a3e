"""Every list is made here. Alike requests share one pass through the stages."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import EVENTS_AT_ONCE
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.reader import HistoryReader
from recsys_meta.inference.history.reading import LATEST_EVENTS
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.diversity import POOL, diverse_places
from recsys_meta.inference.lists.explain import explain
from recsys_meta.inference.lists.ranking import Ranked, Ranking, Rater
from recsys_meta.inference.lists.similarity import Similarity
from recsys_meta.inference.lists.sources.base import find_source
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import Request
from recsys_meta.schema import Manifest

USERS_AT_ONCE = 32  # their scores then stay in the processor's cache
SCORES_AT_ONCE = 2**23
MOST_RATED = 2_000_000  # items that are ordered by predicted rating for one user


class Pipeline:
    def __init__(self, scorer: Scorer, catalogue: Catalogue, dataset: Manifest) -> None:
        self.scorer, self.catalogue = scorer, catalogue
        self.similarity = Similarity(scorer, catalogue)
        self.reader = HistoryReader(dataset, catalogue, scorer.codebook.user_vocabulary, scorer.reading)

    def with_parts(self, scorer: Scorer, catalogue: Catalogue) -> "Pipeline":
        """For a scorer and a catalogue that have the same items, encoded as they were."""
        pipeline = copy(self)
        pipeline.scorer, pipeline.catalogue = scorer, catalogue
        return pipeline

    def answer(self, request: Request) -> Answer:
        return self._run([self._check(request)])[0]

    def answer_many(self, requests: Sequence[Request]) -> list[Answer | UserError]:
        """A bad request gets its error in its place."""
        answers: list[Any] = [None] * len(requests)
        groups: dict[tuple[object, ...], dict[int, Query]] = defaultdict(dict)  # of queries, by their place

        def run(group: dict[int, Query]) -> None:
            for place, answer in zip(group, self._run(list(group.values())), strict=True):
                answers[place] = answer

        most_users = min(USERS_AT_ONCE, SCORES_AT_ONCE // len(self.catalogue))
        for place, request in enumerate(requests):
            try:
                query = self._check(request)
            except UserError as error:
                answers[place] = error
                continue
            length = self._length(query)
            group = groups[key := _group_key(query, length)]
            group[place] = query
            if len(group) >= most_users or len(group) * length >= EVENTS_AT_ONCE:
                run(groups.pop(key))
        for group in groups.values():
            run(group)
        return answers

    def _run(self, queries: list[Query]) -> list[Answer]:
        """The stages, for queries that share a group key."""
        source, request = queries[0].source, queries[0].request
        depth = max(request.k, POOL) if request.diversity else request.k

        histories = self.reader.read([query.user for query in queries])
        batch = Batch(queries, histories, self.scorer, self.catalogue, self.similarity)
        candidates = source.candidates(batch, depth)
        ranking = Ranking.of(candidates, source.scores(batch, candidates), batch.eligible)
        if source.scores_by_model and self.scorer.codebook.dislike_below and not batch.by_rating:
            ranking.rater = Rater(self.scorer, batch.taste)
        ranked = ranking.best(depth)
        if request.diversity:
            ranked = self._diversified(batch, ranked)
        return self._answers(batch, ranked)

    def _check(self, request: Request) -> Query:
        request.check()
        catalogue, source = self.catalogue, find_source(request.source)
        user = self.reader.user(request.ratings, request.profile, request.now, request.hide, request.repeats)
        items = [] if request.item_ids is None else catalogue.rows_of(request.item_ids, "item_ids")
        excluded = items if request.exclude is None else items + catalogue.rows_of(request.exclude, "exclude")
        allowed = catalogue.allowed(request.only, request.where)
        by_rating = request.sort == "rating" or self.scorer.items.keys is None
        if by_rating and source.scores_by_model:
            self._check_rateable(allowed)
        query = Query(request, source, user, items, excluded, allowed, by_rating)
        source.check(query, self.scorer)
        return query

    def _check_rateable(self, allowed: np.ndarray | None) -> None:
        if self.scorer.codebook.scale is None:
            raise UserError("this model learned from purchases or clicks: sort by relevance", "sort")
        count = len(self.catalogue) if allowed is None else np.count_nonzero(allowed)
        if count > MOST_RATED:
            raise UserError(
                f"{count:,} items are too many to order by predicted rating: narrow them to {MOST_RATED:,} "
                "with `where` or `only`, or sort by the ranking head of a method such as ctml-plus",
                "sort",
            )

    def _length(self, query: Query) -> int:
        """About how many of the user's events the model will read."""
        events = query.user.history.events
        if len(events) > LATEST_EVENTS and self.scorer.codebook.reads_events and events[-1]["is_timed"]:
            return LATEST_EVENTS
        return len(events)

    def _diversified(self, batch: Batch, pools: Ranked) -> Ranked:
        shape = len(batch.queries), min(batch.queries[0].request.k, pools.rows.shape[1])
        lists = Ranked(np.full(shape, BLANK), np.full(shape, -np.inf))
        for user, query in enumerate(batch.queries):
            is_item = pools.rows[user] != BLANK
            rows, scores = pools.rows[user, is_item], pools.scores[user, is_item]
            chosen = diverse_places(rows, scores, self.similarity, query.request.diversity, shape[1])
            if query.request.sort == "rating":
                chosen = np.sort(chosen)
            lists.rows[user, : len(chosen)] = rows[chosen]
            lists.scores[user, : len(chosen)] = scores[chosen]
        return lists

    def _answers(self, batch: Batch, ranked: Ranked) -> list[Answer]:
        tables = self.catalogue.names(ranked.rows) | {"score": ranked.scores}
        if self.scorer.codebook.scale and batch.queries[0].request.predict:
            figures = ranked.figures or self.scorer.predict(batch.taste, ranked.rows)
            tables |= figures._asdict()
        answers = []
        for user, (query, last_row) in enumerate(
            zip(batch.queries, ranked.rows[:, -1].tolist(), strict=True)
        ):
            part = user if last_row != BLANK else (user, ranked.rows[user] != BLANK)
            history, personalized = query.user.history, batch.histories.personalized[user]
            answer = Answer(tables, history.unknown_items, personalized, history.unknown_events, part)
            if query.request.explain:
                answer = answer.with_columns(because=explain(batch, user, ranked.rows[part]))
            answers.append(answer)
        return answers


def _group_key(query: Query, length: int) -> tuple[object, ...]:
    """Queries that agree in this can share a pass."""
    request = query.request
    size_class = (length // 32).bit_length()  # histories of like length need little padding
    rates_few = query.by_rating and query.allowed is not None
    return (
        request.source,
        request.k,
        request.diversity > 0,
        request.adaptation,
        request.predict,
        query.by_rating,
        rates_few,
        size_class,
    )
