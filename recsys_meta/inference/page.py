"""A page whose rows may come from different models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from recsys_meta.inference.answer import Answer
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Request


def answer_rows(rows: Sequence[tuple[Recommender, Request]]) -> list[Answer]:
    """No item stands twice: the earlier row keeps it. Neighbouring rows of one model share its work."""
    answers: list[Answer] = []
    for model, own_rows in groupby(rows, key=itemgetter(0)):
        requests = [request for _, request in own_rows]
        if listed := [item_id for answer in answers for item_id in answer.item_ids]:
            requests = [replace(each, exclude=[*(each.exclude or ()), *listed]) for each in requests]
        answers += model.pipeline.answer_page(requests)
    return answers
