"""A known user's taste is worked out again only when that could change their list."""

import time
from dataclasses import replace

import numpy as np
import pytest

from recsys_meta import KnownUsers, Request
from recsys_meta.inference.lists.kept_tastes import KEPT_FOR
from recsys_meta.inference.model.scorer import Scorer


@pytest.fixture
def model(trained):
    return trained("ctml-plus")


@pytest.fixture
def histories(model, dataset):
    """Of five users, from no events to many."""
    whole = KnownUsers(model, dataset).history("5")
    return [replace(whole, events=whole.events[:length], is_kept=True) for length in (0, 1, 4, 9, 25)]


@pytest.fixture
def adapted(monkeypatch):
    """The number of users in each pass through the model."""
    passes, adapt = [], Scorer.adapt
    monkeypatch.setattr(Scorer, "adapt", lambda *given: passes.append(len(given[1].items)) or adapt(*given))
    return passes


def assert_as_if_new(model, history, answer, **options):
    expected = model.recommend(replace(history, is_kept=False), **options)
    assert answer.item_ids == expected.item_ids
    assert np.allclose(answer.column("score"), expected.column("score"), atol=1e-4)


def test_a_batch_adapts_only_to_those_whom_it_has_not_seen(model, histories, adapted):
    model.recommend_many([Request(history) for history in histories[1::3]])
    for _ in range(2):
        answers = model.recommend_many([Request(history) for history in histories])
    alone = [model.recommend(history) for history in histories]
    assert adapted == [2, 3]
    for history, answer in zip(histories * 2, answers + alone, strict=True):
        assert_as_if_new(model, history, answer)


@pytest.mark.parametrize(
    "options",
    [
        {"repeats": True},
        {"profile": {"age": "18-29"}},
        {"adaptation": "rehearsed"},
        {"now": 1},
        {"item_ids": [1]},
    ],
    ids=str,
)
def test_another_question_is_answered_anew(model, histories, adapted, options):
    model.recommend(histories[-1])
    answer = model.recommend(histories[-1], **options)
    assert adapted == [1, 1]
    assert_as_if_new(model, histories[-1], answer, **options)


def test_time_changed_items_and_fresh_trends_end_it(model, histories, adapted, monkeypatch):
    history, now = histories[-1], time.time()
    model.recommend(history)
    model.with_filter({"genres": "Horror"}).recommend(history, k=3)
    assert len(adapted) == 1
    monkeypatch.setattr(time, "time", lambda: now + KEPT_FOR + 5)
    model.recommend(history)
    assert len(adapted) == 2
    busy = model.with_events([{"user_id": user, "item_id": "3", "rating": 5} for user in range(30)])
    busy.recommend(history)
    assert len(adapted) == 3
    busy.with_items({"3": {"title": "Another"}}).recommend(history)
    assert len(adapted) == 4
