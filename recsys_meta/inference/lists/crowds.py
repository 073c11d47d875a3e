"""Lists for a crowd of users who share all options, as one table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_meta.cluster import on_every_core
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import EVENTS_AT_ONCE
from recsys_meta.errors import UserError
from recsys_meta.inference.history.crowd import Crowd
from recsys_meta.inference.history.events import NO_EVENTS, UserHistory
from recsys_meta.inference.lists.answers import figures_of
from recsys_meta.inference.lists.batch import AdaptedUsers, Query
from recsys_meta.inference.lists.pipeline import Pipeline
from recsys_meta.inference.lists.table_output import as_table, table_of_rows, with_plain_text
from recsys_meta.inference.request import Request

ROWS_A_PART = 100_000  # of the table. A part is one thread's job


def users_a_part(request: Request) -> int:
    return ROWS_A_PART // request.k + 1


def whole_table(pipeline: Pipeline, request: Request, crowds: Iterable[Crowd]) -> pa.Table:
    """Of all the crowds, made on every core."""
    # Every user's query reads the options, and the first would use up an iterator.
    given = {name: getattr(request, name) for name in ("exclude", "only", "item_ids")}
    listed: dict[str, Any] = {name: list(ids) for name, ids in given.items() if isinstance(ids, Iterator)}
    request = replace(request, **listed)
    tables = list(on_every_core(partial(crowd_table, pipeline, request), crowds))
    if not tables:  # the columns are those of anyone's list
        anyone = Crowd.of_histories({"": UserHistory(NO_EVENTS)})
        tables = [crowd_table(pipeline, request, anyone)[:0]]
    return pa.concat_tables(map(with_plain_text, tables))


def crowd_table(pipeline: Pipeline, request: Request, crowd: Crowd) -> pa.Table:
    """A row for each user and listed item. The crowd must have a user."""
    query = pipeline.check(request)
    if _reads_more_than_the_model(query):
        return _one_by_one(pipeline, request, crowd)
    width = min(query.k, len(pipeline.catalogue))
    rows = np.full((len(crowd), width), BLANK)
    figures: dict[str, np.ndarray] = {}
    personalized = np.empty(len(crowd), bool)
    starts, stops = crowd.offsets[:-1], crowd.offsets[1:]
    for users in _passes(stops - starts, pipeline.most_users):
        histories = pipeline.reader.read_alike(crowd.events, starts[users], stops[users], query.user)
        batch = pipeline.batch(
            [query] * len(users), AdaptedUsers(pipeline.scorer, histories, (), request.rehearsed)
        )
        lists = pipeline.lists(batch)
        filled = lists.ranked.rows.shape[1]
        rows[users, :filled] = lists.ranked.rows
        personalized[users] = histories.personalized
        for name, table in figures_of(batch, lists).items():
            if name not in figures:
                figures[name] = np.empty(rows.shape)
            figures[name][users, :filled] = table
    return table_of_rows(crowd.user_ids, rows, figures, personalized, pipeline.catalogue)


def _reads_more_than_the_model(query: Query) -> bool:
    """Whether another stage looks at a user's events too. Each user then needs a query of their own."""
    request = query.request
    has_reasons = request.reasons or request.explain
    is_personal = bool(request.rules or request.item_ids is not None or query.user.hiding.labels)
    return has_reasons or is_personal or request.source != "for_you"


def _one_by_one(pipeline: Pipeline, request: Request, crowd: Crowd) -> pa.Table:
    requests = [replace(request, ratings=crowd.history(user)) for user in range(len(crowd))]
    answers = {}
    for user_id, answer in zip(crowd.user_ids, pipeline.answer_many(requests), strict=True):
        if isinstance(answer, UserError):
            raise UserError(f"user {user_id}: {answer}")
        answers[user_id] = answer
    return as_table(answers)


def _passes(lengths: np.ndarray, most_users: int) -> Iterator[np.ndarray]:
    """The users of each pass through the model. Histories of like length need little padding."""
    longest_first = np.argsort(-lengths, kind="stable")
    while len(longest_first):
        size = min(most_users, EVENTS_AT_ONCE // max(lengths[longest_first[0]], 1)) or 1
        yield longest_first[:size]
        longest_first = longest_first[size:]
