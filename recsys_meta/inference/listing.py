"""Turns requests into lists. Alike requests share one pass through the model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.catalogue import Catalogue
from recsys_meta.inference.explain import explain
from recsys_meta.inference.predictions import Predictions
from recsys_meta.inference.ranking import Choice, Ranked, check_rateable, penalties
from recsys_meta.inference.request import RATINGS_AT_ONCE, Request, User, as_support, read_ids, read_user
from recsys_meta.inference.scorer import Scorer
from recsys_meta.inference.shortlist import search
from recsys_meta.inference.similarity import Similarity, diversify
from recsys_meta.inference.steps import OnnxSteps

if TYPE_CHECKING:
    from recsys_meta.inference.one_pass import OnePass

USERS_AT_ONCE = 32  # their scores then stay in the processor's cache
SCORES_AT_ONCE = 2**23
POOL = 100  # a diverse list is drawn from this many more of the best items


@dataclass(slots=True)
class Job:
    """A checked request."""

    request: Request
    user: User
    choice: Choice
    by_rating: bool

    def kind(self) -> tuple[object, ...]:
        """Jobs of one kind can share a pass."""
        request, length = self.request, (len(self.user.rows) >> 5).bit_length()  # keeps the padding short
        few_to_rate = self.by_rating and self.choice.allowed is not None  # is best done alone
        return (
            length,
            request.k,
            request.diversity > 0,
            request.adaptation,
            self.by_rating,
            few_to_rate and id(self),
        )


class Lister:
    def __init__(self, scorer: Scorer, catalogue: Catalogue) -> None:
        self.scorer, self.catalogue, self.similarity = scorer, catalogue, Similarity(scorer, catalogue)

    def answer_one(self, request: Request) -> Answer:
        return self._answer([self._check(request)])[0]

    def answer_many(self, requests: Sequence[Request]) -> list[Answer | UserError]:
        answers: list[Any] = [None] * len(requests)
        kinds: dict[tuple[object, ...], dict[int, Job]] = defaultdict(dict)

        def answer(waiting: dict[int, Job]) -> None:
            for place, answer in zip(waiting, self._answer(list(waiting.values())), strict=True):
                answers[place] = answer

        most_users = min(USERS_AT_ONCE, SCORES_AT_ONCE // len(self.catalogue))
        for place, request in enumerate(requests):
            try:
                job = self._check(request)
            except UserError as error:
                answers[place] = error
                continue
            waiting = kinds[kind := job.kind()]
            waiting[place] = job
            if len(waiting) >= most_users or len(waiting) * len(job.user.rows) >= RATINGS_AT_ONCE:
                answer(kinds.pop(kind))
        for waiting in kinds.values():
            answer(waiting)
        return answers

    def _check(self, request: Request) -> Job:
        request.check()
        rows, codebook = self.catalogue.rows, self.scorer.codebook
        user = read_user(request.ratings, request.profile, rows, codebook)
        hidden = user.rows
        if request.exclude is not None:
            excluded = (rows[item] for item in read_ids(request.exclude, "exclude") if item in rows)
            hidden = [*{*hidden, *excluded}]
        only = None if request.only is None else read_ids(request.only, "only")
        allowed = self.catalogue.allowed(only, request.where)
        by_rating = request.sort == "rating" or self.scorer.items.keys is None
        if by_rating:
            if codebook.scale is None:
                raise UserError("this model learned from purchases or clicks: sort by relevance", "sort")
            check_rateable(len(rows) if allowed is None else int(np.count_nonzero(allowed)))
        return Job(request, user, Choice(hidden, allowed), by_rating)

    def _answer(self, jobs: Sequence[Job]) -> list[Answer]:
        """Jobs of one kind."""
        (rows, scores), figures = self._lists(jobs)
        tables = self.catalogue.names(rows) | {"score": scores}
        if figures:
            tables |= figures._asdict()
        answers = []
        for place, (job, last_score) in enumerate(zip(jobs, scores[:, -1].tolist(), strict=True)):
            part = place if last_score > -math.inf else (place, scores[place] > -np.inf)
            answer = Answer(tables, job.user.unknown_items, bool(job.user.rows), part)
            if job.request.explain:
                reasons = explain(
                    self.scorer, self.catalogue, self.similarity, job.user, job.request, rows[part]
                )
                answer = Answer(
                    answer.columns | {"because": reasons}, answer.unknown_items, answer.personalized
                )
            answers.append(answer)
        return answers

    def _lists(self, jobs: Sequence[Job]) -> tuple[Ranked, Predictions | None]:
        request, by_rating, scorer = jobs[0].request, jobs[0].by_rating, self.scorer
        support, choices = as_support([job.user for job in jobs]), [job.choice for job in jobs]
        scale = scorer.codebook.scale
        if not (request.diversity or request.rehearsed or by_rating) and self._one_pass:
            ranked, output = self._one_pass(support, penalties(choices, scorer.item_count), request.k)
            return ranked, scorer.reader.figures(output) if scale else None
        taste = scorer.adapt(support, request.rehearsed)
        depth = request.k + POOL if request.diversity else request.k
        ranked = search(scorer, taste, choices, depth, by_rating)
        if request.diversity:
            ranked = self._diversified(jobs, ranked)
        return ranked, scorer.predict(taste, ranked.rows) if scale else None

    @cached_property
    def _one_pass(self) -> "OnePass | None":
        scorer = self.scorer
        if scorer.cells or scorer.items.keys is None or not isinstance(scorer.steps, OnnxSteps):
            return None
        from recsys_meta.inference.one_pass import OnePass  # onnx is slow to import

        return OnePass(scorer)

    def _diversified(self, jobs: Sequence[Job], pools: Ranked) -> Ranked:
        k = min(jobs[0].request.k, pools.rows.shape[1])
        lists = Ranked(np.full((len(jobs), k), BLANK), np.full((len(jobs), k), -np.inf))
        for place, (job, rows, scores) in enumerate(zip(jobs, *pools, strict=True)):
            rows, scores = rows[scores > -np.inf], scores[scores > -np.inf]
            if len(rows):
                chosen = diversify(scores, self.similarity.between(rows, rows), job.request.diversity, k)
                lists.rows[place, : len(chosen)] = rows[chosen]
                lists.scores[place, : len(chosen)] = scores[chosen]
        return lists
