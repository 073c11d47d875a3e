from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import ndcg_score

from recsys_meta import Dataset, train
from recsys_meta.data.episodes import Episodes
from recsys_meta.metrics import per_user
from recsys_meta.metrics.report import Report
from recsys_meta.schema import Period


def histories(dataset):
    """Each test user's (item id, rating) pairs in order, and whether they are warm."""
    ids, ratings = dataset.items["item_id"].to_pylist(), dataset.ratings.to_pandas()
    for episode in dataset.episodes.to_pandas().query("period == 2").itertuples():
        rows = ratings.iloc[episode.start : episode.stop]
        yield [(ids[item], rating) for item, rating in zip(rows.item, rows.rating, strict=True)], episode.warm


def held_out_episodes(model, dataset):
    return Episodes.of(dataset, Period.TEST, model.scorer.codebook.user_vocabulary)


@pytest.mark.parametrize(("method", "shift"), [("popular", 0), ("bias", -3)])
def test_report_equals_asking_the_model_user_by_user(ratings, method, shift):
    dataset = Dataset.from_frames(ratings.assign(rating=ratings.rating + shift), min_ratings=20)
    model, scale, rows = train(dataset, method, refit=False), dataset.manifest.scale, []
    for history, warm in histories(dataset):
        support, query = dict(history[:10]), dict(history[10:])
        figures, truth = model.predict(support, list(query)).columns, np.array(list(query.values()))
        listed = model.recommend(support, k=20).item_ids
        liked = {item for item, rating in query.items() if rating >= scale.liked_from}
        unlisted = list(liked - set(listed))
        # Liked items that the list misses come after its 20, where they count only towards the ideal.
        hits = [item in liked for item in listed + unlisted]
        rows.append(
            {
                "warm": warm,
                "listed": listed,
                "mae": np.abs(figures["mean"] - truth).mean(),
                "mae_median": np.abs(figures["median"] - truth).mean(),
                "rmse": np.sqrt(np.square(figures["mean"] - truth).mean()),
                "ndcg": ndcg_score([truth - min(scale.low, 0)], [figures["mean"]], k=20),
                "top_ndcg": ndcg_score([hits], [-np.arange(len(hits))], k=20) if liked else np.nan,
                "recall": 1 - len(unlisted) / len(liked) if liked else np.nan,
            }
        )
    table = pd.DataFrame(rows)
    for group, members in {"all": table, "warm": table[table.warm], "cold": table[~table.warm]}.items():
        expected = members.drop(columns=["warm", "listed"]).mean().to_dict()
        expected["coverage"] = members.listed.explode().nunique() / len(dataset.items)
        found = model.card.report["metrics"][group]
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_calibration_agrees_with_scikit_learn(model, mixed):
    truth, figures = [], []
    for history, _ in histories(mixed):
        figures.append(pd.DataFrame(model.predict(history[:10], dict(history[10:])).columns))
        truth += [rating for _, rating in history[10:]]
    table = pd.concat(figures).assign(truth=truth)
    observed, predicted = calibration_curve(table.truth >= 4, table.p_like, n_bins=10)
    found = Report.model_validate(model.card.report).calibration
    assert [each.observed for each in found.bins] == pytest.approx(observed, abs=1e-3)
    assert [each.predicted for each in found.bins] == pytest.approx(predicted, abs=1e-3)
    assert found.error == pytest.approx(
        np.average(abs(observed - predicted), weights=[each.ratings for each in found.bins]), abs=1e-3
    )
    assert found.interval_coverage == pytest.approx(table.truth.between(table.low, table.high).mean())


def test_the_curve_scores_the_same_queries_after_each_number_of_ratings(model, mixed):
    curve = Report.model_validate(model.card.report).adaptation
    most = max(curve.metrics)
    able = [history for history, _ in histories(mixed) if len(history) >= most + 5]
    assert curve.users == len(able)
    for count, found in curve.metrics.items():
        errors = []
        for history in able:
            query = dict(history[most:])
            means = model.predict(history[:count], list(query)).columns["mean"]
            errors.append(np.abs(np.subtract(means, list(query.values()))).mean())
        assert found["mae"] == pytest.approx(np.mean(errors), abs=1e-5)


@pytest.mark.parametrize("limit", [("PAIRS_AT_ONCE", {"rating": 70, "head": 70}), ("SUPPORT_AT_ONCE", 25)])
def test_order_and_batch_size_do_not_matter(model, mixed, monkeypatch, limit):
    episodes = held_out_episodes(model, mixed)
    expected = per_user.score_episodes(model.scorer, episodes)
    monkeypatch.setattr(per_user, *limit)
    backwards = per_user.score_episodes(model.scorer, episodes.select(np.arange(len(episodes))[::-1]))
    for name, values in expected.items():
        np.testing.assert_allclose(backwards[name][::-1], values, atol=1e-6)


def test_a_huge_catalogue_is_ranked_for_a_sample_and_rated_for_everyone(model, mixed, monkeypatch):
    episodes = held_out_episodes(model, mixed)
    whole = per_user.score_episodes(model.scorer, episodes)
    monkeypatch.setitem(per_user.PAIRS_IN_ALL, "head", 40 * len(mixed.items))
    part = per_user.score_episodes(model.scorer, episodes)
    ranked = np.isfinite(part["popularity"])
    assert ranked.sum() == 40 < len(episodes)
    np.testing.assert_array_equal(part["top_ndcg"], np.where(ranked, whole["top_ndcg"], np.nan))
    np.testing.assert_array_equal(part["mae"], whole["mae"])


def test_a_catalogue_shorter_than_a_list(ratings):
    few = ratings[ratings.item_id.isin(ratings.item_id.value_counts().index[:12])]
    metrics = train(Dataset.from_frames(few, min_ratings=4, support=2), "popular").card.report["metrics"]
    assert metrics["all"]["recall"] is None


def test_residuals_are_quantiles_of_the_errors(model, mixed):
    episodes = held_out_episodes(model, mixed)
    means = per_user.answer(model.scorer, episodes).predictions.mean
    errors = np.random.default_rng(0).uniform(0, 1, len(means))
    residuals = per_user.residual_quantiles(model.scorer, replace(episodes, query_ratings=means + errors))
    assert residuals == pytest.approx(np.linspace(0, 1, len(residuals)), abs=0.03)


def test_clicks_get_no_rating_figures(clicks):
    report = Report.model_validate(train(clicks, "popular").card.report)
    assert set(report.metrics["all"]) == {"top_ndcg", "recall", "popularity", "coverage"}
    assert report.calibration is None


def test_the_curve_makes_lists_from_the_ratings_just_before_the_query(mixed):
    model = train(mixed, "ease", refit=False)
    curve = Report.model_validate(model.card.report).adaptation
    most, recalls = max(curve.metrics), []
    for history, _ in histories(mixed):
        liked = {item for item, rating in history[most:] if rating >= 4}
        if len(history) >= most + 5 and liked:
            listed = model.recommend(history[most - 3 : most], k=20, exclude=dict(history[:most])).item_ids
            recalls.append(len(liked.intersection(listed)) / len(liked))
    assert curve.metrics[3]["recall"] == pytest.approx(np.mean(recalls))
