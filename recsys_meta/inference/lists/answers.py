"""Turns a batch's lists of catalogue rows into answers."""

from typing import Any

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.lists.batch import Batch
from recsys_meta.inference.lists.cut import Lists
from recsys_meta.inference.lists.explain import explain
from recsys_meta.inference.lists.reasons import UNKNOWN, Reason, with_promotions
from recsys_meta.inference.model.predictions import Predictions
from recsys_meta.schema import ITEM_ID


def figures_of(batch: Batch, lists: Lists) -> dict[str, np.ndarray]:
    """[users, k] each: the score, and any predicted ratings."""
    rows, scores, figures = lists.ranked
    if not batch.scorer.codebook.scale or not batch.queries[0].request.predict:
        return {"score": scores}
    if figures is None:
        figures = batch.scorer.figures(batch.taste, rows)
    return {"score": scores, **dict(zip(Predictions._fields, figures, strict=True))}


def as_answers(batch: Batch, lists: Lists) -> list[Answer]:
    ranked = lists.ranked
    tables = batch.catalogue.names(ranked.rows) | figures_of(batch, lists)  # which the answers share
    answers = []
    is_full = (ranked.rows != BLANK).all(1).tolist()
    for user, query in enumerate(batch.queries):
        part = user if is_full[user] else (user, ranked.rows[user] != BLANK)
        history, personalized = query.user.history, batch.histories.personalized[user]
        answer = Answer(
            tables, history.unknown_items, personalized, history.unknown_events, part, query.notes
        )
        if query.request.explain or query.request.reasons:
            rows = ranked.rows[part]
            causes: list[int | None] = lists.rules[user] if lists.rules else [None] * len(rows)
            answer = answer.with_columns(**_why(batch, user, rows, causes))
        answers.append(_with_unranked(answer, query.unranked) if query.unranked else answer)
    return answers


def _why(batch: Batch, user: int, rows: np.ndarray, causes: list[int | None]) -> dict[str, list[Any]]:
    query = batch.queries[user]
    reasons: list[Reason] = query.source.reasons(batch, user, rows) if len(rows) else []
    columns: dict[str, list[Any]] = {"reason": with_promotions(batch, query, rows, reasons, causes)}
    if query.request.rules:
        columns["rule"] = causes
    if query.request.explain:
        columns["because"] = explain(batch, user, rows)
    return columns


def _with_unranked(answer: Answer, item_ids: list[str]) -> Answer:
    """Nothing is known of these items, so all but their id and reason is None."""
    known: dict[str, list[Any]] = {
        ITEM_ID: item_ids,
        "reason": [UNKNOWN.copy() for _ in item_ids],
        "because": [[] for _ in item_ids],
    }
    nothing = [None] * len(item_ids)
    return answer.with_columns(
        **{name: cells + known.get(name, nothing) for name, cells in answer.columns.items()}
    )
