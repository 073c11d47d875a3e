"""Filters, order, diversity and reasons, each against its plain definition."""

import numpy as np
import pytest
from pytest import approx

from recsys_meta import UserError
from recsys_meta.data.arrays import Taste
from recsys_meta.inference.lists import explain


@pytest.mark.parametrize("sort", ["relevance", "rating"])
@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({"where": {}}, lambda item: True),
        ({"where": {"genres": " comedy"}}, lambda item: "Comedy" in item["genres"]),
        ({"where": {"genres": ["Drama", "Horror"]}}, lambda item: {"Drama", "Horror"} & {*item["genres"]}),
        ({"where": {"genres": ["Opera"]}}, lambda item: False),
        ({"where": {"year": [1987, "2003"]}}, lambda item: item["year"] in (1987, 2003)),
        ({"where": {"year": {"min": 1987, "max": 2003}}}, lambda item: 1987 <= item["year"] <= 2003),
        (
            {"where": {"year": {"max": 1980}, "genres": ["Western"]}},
            lambda item: item["year"] <= 1980 and "Western" in item["genres"],
        ),
        ({"exclude": range(100)}, lambda item: int(item["item_id"]) >= 100),
        ({"only": ["1", "2", "4", "4", "nothing"], "exclude": ["2"]}, lambda item: item["item_id"] == "4"),
        ({"only": []}, lambda item: False),
    ],
)
def test_filters_apply_before_the_cut(model, frames, ratings, options, passes, sort):
    passing = {item["item_id"] for item in frames.items.to_pylist() if passes(item)}
    expected = [item for item in model.recommend(ratings, 150, sort=sort) if item["item_id"] in passing][:10]
    answer = model.recommend(ratings, sort=sort, **options)
    assert answer.item_ids == [item["item_id"] for item in expected]
    assert answer.columns["score"] == approx([item["score"] for item in expected], abs=1e-4)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"genre": ["Comedy"]}, "no field 'genre': they have genres, year"),
        ({"genres": {"min": 1}}, "not numeric"),
        ({"genres": [["Comedy"]]}, "expected text"),
        ({"genres": "\ud800"}, "Unicode"),
        ({"year": "recent"}, "expected a number"),
        ({"year": {"from": 1990}}, "'min', 'max' or both"),
        ({"year": {"min": 2000, "max": 1990}}, "swap"),
        (["Comedy"], "must be"),
    ],
)
def test_a_bad_condition_is_explained(trained, where, message):
    with pytest.raises(UserError, match=message) as caught:
        trained("mf").recommend(where=where)
    assert caught.value.field == "where"


def test_sorting_by_rating_gives_the_highest_predictions(model, ratings):
    unrated = [item for item in model.catalogue.ids if item not in ratings]
    means = sorted(model.predict(ratings, unrated).columns["mean"], reverse=True)
    assert model.recommend(ratings, sort="rating").columns["mean"] == approx(means[:10], abs=1e-5)


def test_diversity_spreads_a_list_over_more_genres(model):
    comedies = [str(item) for item in range(1, 60, 6)]

    def largest_share(answer):
        genres = [model.item(item)["fields"]["genres"][0] for item in answer.item_ids]
        return max(map(genres.count, genres))

    plain, varied = model.recommend(comedies), model.recommend(comedies, diversity=0.9)
    assert largest_share(varied) < largest_share(plain)
    assert varied.item_ids[0] == plain.item_ids[0] and len(set(varied.item_ids)) == 10
    assert model.recommend(comedies, diversity=1e-9).item_ids == plain.item_ids


@pytest.mark.parametrize("sort", ["relevance", "rating"])
def test_an_effect_is_what_leaving_the_rating_out_does(model, ratings, sort):
    for item in model.recommend(ratings, 3, sort=sort, explain=True):
        effects = {}
        for rated in ratings:
            rest = {other: rating for other, rating in ratings.items() if other != rated}
            effects[rated] = (
                item["score"] - model.recommend(rest, only=[item["item_id"]], sort=sort)[0]["score"]
            )
        # A dislike is never given as a reason for an item.
        effects = {rated: effect for rated, effect in effects.items() if ratings[rated] >= 4 or effect < 0}
        largest = sorted(effects.items(), key=lambda pair: -abs(pair[1]))[:3]
        expected = {rated: effect for rated, effect in largest if abs(effect) > explain.NOTHING}
        assert expected
        assert {reason["item_id"]: reason["effect"] for reason in item["because"]} == approx(
            expected, abs=1e-4
        )


def test_a_rating_that_lifts_all_items_alike_is_no_reason(trained):
    scorer = trained("ctml-plus").scorer
    whims = (
        np.random.default_rng(0)
        .normal(size=(3, scorer.items.keys.shape[1] + scorer.features.shape[1]))
        .astype(np.float32)
    )
    scores = scorer.rank(Taste(state=whims, query=whims))
    assert (abs(scores.mean(1)) < 0.05 * scores.std(1)).all()


def test_a_long_history_is_explained_from_its_closest_items(trained, monkeypatch):
    model, liked = trained("ease"), [str(item) for item in range(1, 61)]
    whole = model.recommend(liked, 1, explain=True)[0]["because"]
    monkeypatch.setattr(explain, "MOST_TRIED", 30)
    closest = model.recommend(liked, 1, explain=True)[0]["because"]
    assert len(closest) == 3 and {reason["item_id"] for reason in closest} & {
        reason["item_id"] for reason in whole
    }
