"""Lists hold what the user is likely to take and to like, and do not contradict themselves."""

import numpy as np
import pytest

from recsys_meta.inference.lists.dislike import list_scores

COMEDIES = [str(item) for item in range(1, 60, 6)]
USERS = [{}, dict.fromkeys(COMEDIES, 1), dict.fromkeys(COMEDIES, 5), dict.fromkeys(map(str, range(1, 30)), 1)]


@pytest.mark.parametrize("ratings", USERS)
@pytest.mark.parametrize("adaptation", ["shortcut", "rehearsed"])
def test_a_list_is_the_exact_top_of_the_whole_catalogue(trained, ratings, adaptation):
    model = trained("ctml-plus")
    support = model.pipeline.reader.read([model.pipeline.reader.user(ratings)]).support
    taste = model.scorer.adapt(support, adaptation == "rehearsed")
    scores = list_scores(model.scorer, taste, np.arange(len(model.catalogue)))[0]
    scores[model.catalogue.rows_of(ratings, "ratings")] = -np.inf
    for k in (1, 10, 40):
        found = model.recommend(ratings, k, adaptation=adaptation).column("score")
        np.testing.assert_allclose(found, -np.sort(-scores)[:k], atol=1e-3)


def test_more_of_what_was_hated_is_not_listed_while_better_items_exist(trained):
    model = trained("ctml-plus")
    ratings = dict.fromkeys(COMEDIES, 1) | dict.fromkeys(["3", "9", "15"], 5)
    everything = model.predict(ratings, model.catalogue.ids).column("p_like")
    assert min(model.recommend(ratings).column("p_like")) > np.quantile(everything, 0.7)


def test_a_longer_diverse_list_starts_with_the_shorter_and_a_sorted_one_is_in_order(model, ratings):
    longest = model.recommend(ratings, 140, diversity=0.6).item_ids
    assert len(set(longest)) == 140
    for k in (3, 10, 20):
        assert model.recommend(ratings, k, diversity=0.6).item_ids == longest[:k]
    means = model.recommend(ratings, 20, diversity=0.6, sort="rating").column("mean")
    assert means == pytest.approx(sorted(means, reverse=True), abs=1e-5)
