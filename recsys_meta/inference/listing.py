"""Turns requests into lists: alike requests share one pass through the model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.catalogue import Catalogue
from recsys_meta.inference.explain import explain
from recsys_meta.inference.ranking import Choice, Ranked, check_rateable, top
from recsys_meta.inference.request import RATINGS_AT_ONCE, Request, User, as_support, read_ids, read_user
from recsys_meta.inference.scorer import Scorer
from recsys_meta.inference.shortlist import top_by_cells
from recsys_meta.inference.similarity import Similarity, diversify

USERS_AT_ONCE = 128
SCORES_AT_ONCE = 2**23
POOL = 100  # a diverse list is drawn from this many more of the best items


class Job(NamedTuple):
    """A checked request."""

    request: Request
    user: User
    choice: Choice
    by_rating: bool


class Lister:
    def __init__(self, scorer: Scorer, catalogue: Catalogue) -> None:
        self.scorer, self.catalogue, self.similarity = scorer, catalogue, Similarity(scorer, catalogue)

    def answer_one(self, request: Request) -> Answer:
        return self._answer([self._check(request)])[0]

    def answer_many(self, requests: Sequence[Request]) -> list[Answer | UserError]:
        answers: dict[int, Answer | UserError] = {}
        groups: dict[tuple[object, ...], dict[int, Job]] = defaultdict(dict)
        for place, request in enumerate(requests):
            try:
                job = self._check(request)
            except UserError as error:
                answers[place] = error
                continue
            length = max(len(job.user.rows), 16).bit_length()  # so padding at most doubles the work
            alone = place if job.by_rating and job.choice.allowed is not None else None
            groups[length, request.k, request.diversity > 0, request.adaptation, job.by_rating, alone][
                place
            ] = job
        for group in groups.values():
            jobs = list(group.values())
            longest = max(len(job.user.rows) for job in jobs) + 1
            size = max(
                1, min(USERS_AT_ONCE, RATINGS_AT_ONCE // longest, SCORES_AT_ONCE // len(self.catalogue))
            )
            batches = (self._answer(jobs[at : at + size]) for at in range(0, len(jobs), size))
            answers.update(zip(group, (answer for batch in batches for answer in batch), strict=True))
        return [answers[place] for place in range(len(requests))]

    def _check(self, request: Request) -> Job:
        request.check()
        rows = self.catalogue.rows
        user = read_user(request.ratings, request.profile, rows, self.scorer.codebook)
        hidden = user.rows
        if request.exclude is not None:
            hidden = [
                *{*hidden, *(rows[item] for item in read_ids(request.exclude, "exclude") if item in rows)}
            ]
        only = None if request.only is None else read_ids(request.only, "only")
        allowed = self.catalogue.allowed(only, request.where)
        by_rating = request.sort == "rating" or self.scorer.items.keys is None
        if by_rating:
            if self.scorer.codebook.scale is None:
                raise UserError("this model learned from purchases or clicks: sort by relevance", "sort")
            check_rateable(len(rows) if allowed is None else np.count_nonzero(allowed))
        return Job(request, user, Choice(hidden, allowed), by_rating)

    def _answer(self, jobs: Sequence[Job]) -> list[Answer]:
        """The jobs agree in k, adaptation and order, and in whether they want diversity."""
        request, scorer = jobs[0].request, self.scorer
        taste = scorer.adapt(as_support([job.user for job in jobs]), request.rehearsed)
        depth = request.k + POOL if request.diversity else request.k
        if scorer.cells and not jobs[0].by_rating:
            ranked = top_by_cells(scorer, taste, [job.choice for job in jobs], depth)
        else:
            ranked = top(scorer, taste, [job.choice for job in jobs], depth, jobs[0].by_rating)
        rows, scores = self._diversified(jobs, ranked) if request.diversity else ranked
        columns = self.catalogue.names(rows) | {"score": scores.tolist()}
        if scorer.codebook.scale is not None:
            figures = scorer.predict(taste, rows)
            columns |= {name: figure.tolist() for name, figure in zip(figures._fields, figures, strict=True)}
        answers = []
        for place, (job, *lists) in enumerate(zip(jobs, *columns.values(), strict=True)):
            own = dict(zip(columns, lists, strict=True))
            if own["score"][-1] == -np.inf:
                length = own["score"].index(-np.inf)
                own = {name: column[:length] for name, column in own.items()}
            if job.request.explain:
                listed = rows[place, : len(own["score"])]
                own["because"] = explain(
                    scorer, self.catalogue, self.similarity, job.user, job.request, listed
                )
            answers.append(Answer(own, job.user.unknown_items, bool(job.user.rows)))
        return answers

    def _diversified(self, jobs: Sequence[Job], pools: Ranked) -> Ranked:
        shape = len(jobs), min(jobs[0].request.k, pools.rows.shape[1])
        lists = Ranked(np.full(shape, BLANK), np.full(shape, -np.inf))
        for place, (job, rows, scores) in enumerate(zip(jobs, *pools, strict=True)):
            rows, scores = rows[scores > -np.inf], scores[scores > -np.inf]
            if len(rows):
                chosen = diversify(
                    scores, self.similarity.between(rows, rows), job.request.diversity, shape[1]
                )
                lists.rows[place, : len(chosen)], lists.scores[place, : len(chosen)] = (
                    rows[chosen],
                    scores[chosen],
                )
        return lists
