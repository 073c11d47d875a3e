import json
from dataclasses import replace

import numpy as np
import pytest

from recsys_meta import Dataset, train
from recsys_meta.errors import DivergedError
from recsys_meta.evaluation.page import model_page
from recsys_meta.evaluation.tables import model_notes
from recsys_meta.metrics import per_user
from recsys_meta.metrics.report import Report, build_report, clearly_worse


@pytest.fixture(scope="module")
def report_with_noise(model, mixed):
    """The report of `popular` with noise on its ratings and on its popularity."""

    def report(ratings=0.0, popularity=0.0):
        items, random = model.scorer.items, np.random.default_rng(0)
        vectors = items.vectors.copy()
        vectors[:, 0] += random.normal(0, ratings, len(vectors))
        keys = items.keys + random.normal(0, popularity, items.keys.shape).astype(np.float32)
        scorer = replace(model.scorer, items=items._replace(vectors=vectors, keys=keys))
        return build_report(
            scorer, mixed, rehearses=False, baselines=dict.fromkeys(["bias", "popular"], model.scorer)
        )

    return report


def test_only_a_clear_fall_holds_a_version_back(report_with_noise):
    live = report_with_noise()
    assert clearly_worse(live, live) is None
    assert clearly_worse(report_with_noise(ratings=0.005, popularity=0.1), live) is None
    assert "rmse over bias" in clearly_worse(report_with_noise(ratings=0.6), live)
    assert "top_ndcg over popular" in clearly_worse(report_with_noise(popularity=1000), live)
    assert clearly_worse(live, report_with_noise(ratings=0.6, popularity=1000)) is None


def test_harder_data_is_not_a_worse_model(model, ratings):
    shuffled = ratings.assign(rating=np.random.default_rng(0).permutation(ratings.rating))
    new, live = (
        Report.model_validate(each.card.report)
        for each in (train(Dataset.from_frames(shuffled), "popular"), model)
    )
    assert new.validation["rmse"] > live.validation["rmse"] + 0.1
    assert clearly_worse(new, live) is None


def test_no_held_out_users_give_a_valid_report_and_no_verdict(model, mixed):
    bare = replace(mixed, episodes=mixed.episodes.filter(mixed.episodes["period"].to_numpy() == 0))
    report = build_report(model.scorer, bare, rehearses=True, baselines={"bias": model.scorer})
    assert report.users == {"all": 0, "warm": 0, "cold": 0}
    assert set(report.metrics["cold"].values()) == set(report.validation.values()) == {None}
    assert Report.model_validate_json(json.dumps(report.model_dump(mode="json"), allow_nan=False)) == report
    assert "no test users" in model_page("bare", report)
    assert clearly_worse(report, Report.model_validate(model.card.report)) is None


def test_a_margin_outlasts_a_change_of_scale(ratings):
    first, second = (
        train(
            Dataset.from_frames(ratings.assign(rating=ratings.rating * factor)), "bias", damping=500
        ).card.report
        for factor in (1, 20)
    )
    assert first["margins"]["rmse"]["gain"] < 0
    assert second["margins"]["rmse"] == pytest.approx(first["margins"]["rmse"], rel=1e-3)


def test_answers_that_are_not_numbers_stop_the_report(report_with_noise):
    with pytest.raises(DivergedError):
        report_with_noise(ratings=np.nan)


def test_a_sample_of_users_is_stated(report_with_noise, mixed, monkeypatch):
    monkeypatch.setitem(per_user.PAIRS_IN_ALL, "head", 40 * len(mixed.items))
    stated = [note for note in model_notes(report_with_noise()) if "seeded sample of 40 users" in note]
    assert len(stated) == 3  # the model and both baselines


def test_a_figure_that_cannot_tell_methods_apart_is_left_out_with_the_reason():
    user, turn = np.divmod(np.arange(600), 2)
    columns = {
        "user_id": user,
        "item_id": (user + turn) % 60,
        "rating": 1 + np.arange(600) % 5,
        "timestamp": 10**9 + np.arange(600),
    }
    report = train(Dataset.from_frames(columns), "popular", refit=False).card.report
    assert report["metrics"]["all"]["ndcg"] is None and report["metrics"]["all"]["rmse"] > 0
    assert any("ndcg is left out, since hardly any user" in note for note in report["notes"])


@pytest.mark.parametrize(
    ("ndcg", "gain", "reason"),
    [(0.19, 0.0, None), (0.15, 0.08, None), (0.14, 0.02, "over trending"), (0.1, 0.08, "its NDCG@10")],
    ids=["a lucky baseline", "a harder period", "a worse model", "broken data"],
)
def test_a_backtest_is_judged_by_its_margin_and_its_own_figure(ndcg, gain, reason):
    def report(ndcg, gain):
        backtest = {"cut": 0, "users": {"returning": 400}, "ndcg": {"returning": ndcg}}
        margins = {"backtest": {"gain": gain, "standard_error": 0.005}}
        return Report(users={}, ranked_users=0, metrics={}, backtest=backtest, margins=margins)

    found = clearly_worse(report(ndcg, gain), report(0.2, 0.08))
    assert reason in found if reason else found is None
