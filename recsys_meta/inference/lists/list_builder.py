"""Turns requests into lists. Alike requests share one pass through the model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import EVENTS_AT_ONCE
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.histories import HistoryReader, User, stack
from recsys_meta.inference.lists.explain import explain
from recsys_meta.inference.lists.liking import recommend
from recsys_meta.inference.lists.ranking import Eligible, Ranked, check_rateable
from recsys_meta.inference.lists.similarity import Similarity, diversify
from recsys_meta.inference.model.predictions import Predictions
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import Request
from recsys_meta.schema import Manifest

USERS_AT_ONCE = 32  # their scores then stay in the processor's cache
SCORES_AT_ONCE = 2**23
POOL = 120  # a diverse list is drawn from this many of the best items, and goes on with the rest


@dataclass(slots=True)
class CheckedRequest:
    request: Request
    user: User
    eligible: Eligible
    by_rating: bool

    def kind(self) -> tuple[object, ...]:
        """Requests of one kind can share a pass."""
        request = self.request
        length = (len(self.user.events) >> 5).bit_length()  # keeps the padding short
        few_to_rate = self.by_rating and self.eligible.allowed is not None  # is best done alone
        alone = few_to_rate and id(self)
        return length, request.k, request.diversity > 0, request.adaptation, self.by_rating, alone


class ListBuilder:
    def __init__(self, scorer: Scorer, catalogue: Catalogue, dataset: Manifest) -> None:
        self.scorer, self.catalogue, self.similarity = scorer, catalogue, Similarity(scorer, catalogue)
        self.histories = HistoryReader(dataset, catalogue, scorer.codebook)

    def answer_one(self, request: Request) -> Answer:
        return self._answer([self._check(request)])[0]

    def answer_many(self, requests: Sequence[Request]) -> list[Answer | UserError]:
        answers: list[Any] = [None] * len(requests)
        kinds: dict[tuple[object, ...], dict[int, CheckedRequest]] = defaultdict(dict)

        def answer(waiting: dict[int, CheckedRequest]) -> None:
            for place, answer in zip(waiting, self._answer(list(waiting.values())), strict=True):
                answers[place] = answer

        most_users = min(USERS_AT_ONCE, SCORES_AT_ONCE // len(self.catalogue))
        for place, request in enumerate(requests):
            try:
                checked = self._check(request)
            except UserError as error:
                answers[place] = error
                continue
            waiting = kinds[kind := checked.kind()]
            waiting[place] = checked
            if len(waiting) >= most_users or len(waiting) * len(checked.user.events) >= EVENTS_AT_ONCE:
                answer(kinds.pop(kind))
        for waiting in kinds.values():
            answer(waiting)
        return answers

    def _check(self, request: Request) -> CheckedRequest:
        request.check()
        rows, codebook = self.catalogue.rows, self.scorer.codebook
        user = self.histories.read(request.ratings, request.profile, request.now, request.repeats)
        hidden = user.hidden
        if request.exclude is not None:
            hidden = [*hidden, *self.catalogue.rows_of(request.exclude, "exclude")]
        allowed = self.catalogue.allowed(request.only, request.where)
        by_rating = request.sort == "rating" or self.scorer.items.keys is None
        if by_rating:
            if codebook.scale is None:
                raise UserError("this model learned from purchases or clicks: sort by relevance", "sort")
            check_rateable(len(rows) if allowed is None else int(np.count_nonzero(allowed)))
        return CheckedRequest(request, user, Eligible(hidden, allowed), by_rating)

    def _answer(self, batch: Sequence[CheckedRequest]) -> list[Answer]:
        """Requests of one kind."""
        (rows, scores), figures = self._lists(batch)
        tables = self.catalogue.names(rows) | {"score": scores}
        if figures:
            tables |= figures._asdict()
        answers = []
        for place, (checked, last_score) in enumerate(zip(batch, scores[:, -1].tolist(), strict=True)):
            part = place if last_score > -math.inf else (place, scores[place] > -np.inf)
            answer = Answer(tables, *checked.user.notes, part)
            if checked.request.explain:
                models = self.scorer, self.catalogue, self.similarity
                reasons = explain(*models, checked.user.history, checked.request, rows[part])
                answer = Answer(answer.columns | {"because": reasons}, *checked.user.notes)
            answers.append(answer)
        return answers

    def _lists(self, batch: Sequence[CheckedRequest]) -> tuple[Ranked, Predictions | None]:
        request, by_rating, scorer = batch[0].request, batch[0].by_rating, self.scorer
        taste = scorer.adapt(stack([each.user for each in batch]), request.rehearsed)
        eligible = [each.eligible for each in batch]
        ranked, figures = recommend(
            scorer, taste, eligible, max(POOL, request.k) if request.diversity else request.k, by_rating
        )
        if request.diversity:
            ranked, figures = self._diversified(batch, ranked), None
        if scorer.codebook.scale and not figures:
            figures = scorer.predict(taste, ranked.rows)
        return ranked, figures

    def _diversified(self, batch: Sequence[CheckedRequest], pools: Ranked) -> Ranked:
        """A longer list starts with the shorter one, unless it is sorted by rating."""
        k = min(batch[0].request.k, pools.rows.shape[1])
        lists = Ranked(np.full((len(batch), k), BLANK), np.full((len(batch), k), -np.inf))
        for place, (checked, rows, scores) in enumerate(zip(batch, *pools, strict=True)):
            rows, scores = rows[scores > -np.inf], scores[scores > -np.inf]
            if len(rows):
                alike = self.similarity.between(rows[:POOL], rows[:POOL])
                chosen = diversify(scores[:POOL], alike, checked.request.diversity, k)
                chosen = np.r_[chosen, POOL : min(k, len(rows))]
                chosen = np.sort(chosen) if checked.request.sort == "rating" else chosen
                lists.rows[place, : len(chosen)] = rows[chosen]
                lists.scores[place, : len(chosen)] = scores[chosen]
        return lists
