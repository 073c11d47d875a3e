from dataclasses import replace

import numpy as np
import pytest

from recsys_meta import Recommender, UserError
from recsys_meta.inference.model.classic import ClassicSteps

STRATEGIES = "informative", "evidence", "popular"


@pytest.fixture(scope="module")
def telling(trained):
    """Items 1 and 2 tell a user's first trait, 3 their second, and the others next to nothing."""
    model = trained("mf")
    factors = np.full((151, 2), 0.05, np.float32)
    factors[:3] = [[1, 0], [1, 0], [0, 0.4]]
    steps = ClassicSteps(np.full(151, 3, np.float32), factors, np.float32([0.1]))
    counts = np.r_[[90, 90, 90], np.full(148, 100)]
    scorer = replace(model.scorer, steps=steps, items=steps.encode_items(np.arange(151), None), counts=counts)
    return Recommender.build(model.card, model.catalogue.table, scorer, scorer)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_nothing_rated_or_skipped_is_asked(model, ratings, strategy):
    first = model.questions(ratings, 5, strategy=strategy).item_ids
    rest = model.questions(ratings, 1_000, skipped=first, strategy=strategy).item_ids
    assert len(first) == 5 and sorted([*ratings, *first, *rest]) == sorted(model.catalogue.ids)
    assert model.questions(ratings, among=["1", "2", "nothing"], strategy=strategy).item_ids == ["2"]
    assert model.questions(ratings, among=["1"], strategy=strategy).items == []


def test_the_most_telling_item_comes_first_and_its_twin_is_then_needless(telling):
    among = list(range(1, 40))
    assert telling.questions(k=1, among=among).item_ids == ["1"]
    assert telling.questions({"1": 5}, 1, among=among).item_ids == ["3"]
    assert telling.questions(k=1, among=among, strategy="popular").item_ids == ["4"]


def test_evidence_is_popularity_times_how_far_a_rating_moves_the_weights(telling):
    # One rating moves a weight by x / (x^2 + 0.1): 1.5 for item 3, 0.9 for items 1 and 2, 0.7 for the rest.
    assert telling.questions(k=4, strategy="evidence").item_ids == ["3", "1", "2", "4"]


def test_questions_follow_likes_and_turn_from_skips(likes_model):
    def comedies(answer):
        return sum("Comedy" in likes_model.item(item)["fields"]["genres"] for item in answer.item_ids)

    some = [str(item) for item in range(1, 40, 6)]
    assert comedies(likes_model.questions(some)) > comedies(likes_model.questions(skipped=some)) + 2


def test_an_unknown_strategy_is_refused(trained):
    with pytest.raises(UserError, match="informative, evidence, popular"):
        trained("mf").questions(strategy="clever")
