import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from recsys_meta import Dataset, Recommender, UserError, train
from recsys_meta.errors import NotFoundError
from recsys_meta.inference.history.reading import MOST_EVENTS
from recsys_meta.inference.lists import checking
from recsys_meta.inference.request import Request

FIGURES = "mean", "median", "low", "high", "p_like"


def assert_same(answer, other):
    assert answer.item_ids == other.item_ids
    assert answer.columns.get("reason") == other.columns.get("reason")
    for name in answer.columns.keys() - {"item_id", "title", "reason", "because"}:
        assert answer.columns[name] == approx(other.columns[name], abs=1e-4)


def test_every_form_and_order_of_ratings_gives_one_answer(model, ratings):
    forms = [
        dict(reversed(ratings.items())),
        {int(item): np.float32(rating) for item, rating in ratings.items()},
        [("1", 2), *ratings.items()],  # the last wins
        pd.Series(ratings),
    ]
    assert all(model.recommend(form) == model.recommend(ratings) for form in forms)
    assert model.recommend(["1", 7]) == model.recommend({"1": 5, "7": 5})


def test_unknown_items_are_named_and_the_rest_count(model, ratings):
    answer = model.recommend({"007": 5} | ratings)
    assert answer.unknown_items == ["007"] and answer.personalized
    assert answer.items == model.recommend(ratings).items


@pytest.mark.parametrize("ratings", [{}, {"nothing": 4}])
def test_a_list_for_an_unknown_user_says_so(model, ratings):
    answer = model.recommend(ratings)
    assert len(answer) == 10 and not answer.personalized and "unknown user" in str(answer)


def test_rated_items_never_return_and_the_list_runs_out(model):
    everything = model.recommend(k=10**9).item_ids
    assert sorted(everything) == sorted(model.catalogue.ids)
    for options in {}, {"sort": "rating"}, {"diversity": 0.5, "explain": True}, {"only": everything[:5]}:
        assert model.recommend(everything[1:], 5, **options).item_ids == everything[:1]
        assert model.recommend(everything, 5, **options).items == []


def test_high_and_low_ratings_differ(model, ratings):
    high, low = (dict.fromkeys(ratings, rating) for rating in (5, 1))
    assert model.recommend(high).item_ids != model.recommend(low).item_ids
    assert model.predict(high, ["2"])[0]["mean"] > model.predict(low, ["2"])[0]["mean"] + 0.3


def test_recommend_and_predict_agree(model, ratings):
    listed = model.recommend(ratings, profile={"age": "50+"})
    predicted = model.predict(ratings, listed.item_ids, profile={"age": "50+"})
    assert all(listed.columns[name] == approx(predicted.columns[name], abs=1e-5) for name in FIGURES)
    assert json.loads(json.dumps(listed.items, allow_nan=False)) == list(listed)


def test_predictions_keep_order_repeats_and_unknown_ids(model, ratings):
    answer = model.predict(ratings, ["5", "nothing", 5, "nobody"])
    assert answer.item_ids == ["5", "nothing", "5", "nobody"]
    assert answer.columns["known"] == [True, False, True, False]
    assert answer.columns["mean"][:2] == approx(answer.columns["mean"][2:])
    assert all(1 <= item["low"] <= item["median"] <= item["high"] <= 5 for item in answer)
    assert model.predict(ratings, []).items == []


def test_a_batch_answers_each_user_as_if_alone(model, ratings):
    long = {str(item): item % 5 + 1 for item in range(1, 90)}
    options = [
        {},
        {"k": 3},
        {"profile": {"age": "18-29"}},
        {"exclude": model.recommend(ratings, 2).item_ids},
        {"where": {"genres": "Horror"}},
        {"only": ["100", "101"]},
        {"sort": "rating", "where": {"year": {"max": 1980}}},
        {"diversity": 0.6},
        {"explain": True},
        {"adaptation": "rehearsed"},
    ]
    users = [(user, each) for each in options for user in (ratings, {}, long, {"2": 1})]
    requests = [Request(user, **each) for user, each in users]
    first, error, *rest = model.recommend_many([requests[0], Request({"1": 9}), *requests[1:]])
    assert isinstance(error, UserError) and error.field == "ratings"
    for answer, (user, each) in zip([first, *rest], users, strict=True):
        assert_same(answer, model.recommend(user, **each))
    assert model.recommend_many([]) == []


def test_threads_share_a_model(model):
    users = [{str(item): item % 5 + 1} for item in range(1, 150)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.recommend, users)) == [model.recommend(user) for user in users]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("ratings", {"1": rating}) for rating in (0, 5.5, float("nan"), float("inf"), "5", None, 10**400)),
        *(("ratings", value) for value in ("1", 5, {None: 5}, [("1", 5, 0)], pd.DataFrame({"1": [5]}))),
        ("ratings", [{"item_id": 1, "rating": 3}] * (MOST_EVENTS + 1)),
        *(("k", value) for value in (0, -1, 2.5, "3")),
        *(("diversity", value) for value in (-0.1, 2, float("nan"), "high")),
        ("sort", "newest"),
        ("adaptation", "slow"),
        ("exclude", "12"),
        ("only", [None]),
        ("profile", {"height": "2"}),
        ("profile", "50+"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_bad_input_names_its_field(trained, field, value):
    with pytest.raises(UserError) as caught:
        trained("mf").recommend(**{field: value})
    assert caught.value.field == field


def test_an_unseen_profile_value_counts_as_missing(trained, ratings):
    model = trained("ctml-plus")
    assert model.recommend(ratings, profile={"age": "ancient"}) == model.recommend(ratings)
    assert model.recommend(ratings, profile={"age": "50+"}) != model.recommend(ratings)


def test_too_many_items_to_rate_are_refused(trained, monkeypatch):
    monkeypatch.setattr(checking, "MOST_RATED", 100)
    with pytest.raises(UserError, match="150 items are too many"):
        trained("mf").recommend()
    assert len(trained("mf").recommend(where={"genres": "Horror"})) == 10


def test_likes_have_no_rating_figures(likes_model):
    answer = likes_model.recommend(["1", "7"], explain=True)
    assert list(answer.columns) == ["item_id", "title", "score", "reason", "because"]
    assert likes_model.recommend([("1", None), ("7", 1)], explain=True) == answer
    for call in (
        lambda: likes_model.recommend({"1": 2}),
        lambda: likes_model.recommend(sort="rating"),
        lambda: likes_model.predict(["1"], ["2"]),
    ):
        with pytest.raises(UserError, match="purchases or clicks"):
            call()


def test_a_refitted_model_keeps_both_scorers(dataset, tmp_path, ratings):
    model = train(dataset, "popular")
    model.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model")
    assert loaded.recommend(ratings) == model.recommend(ratings)
    assert loaded.scorer.counts.sum() == len(dataset.ratings)
    assert loaded.held_out.counts.sum() == (dataset.ratings["period"].to_numpy() == 0).sum()


def test_a_replaced_folder_is_not_mixed_with_the_loaded_model(dataset, tmp_path):
    train(dataset, "popular").save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model")
    train(dataset, "bias").save(tmp_path / "model")
    with pytest.raises(UserError, match="another model"):
        _ = loaded.held_out


def test_a_missing_or_damaged_model_is_refused(trained, tmp_path):
    with pytest.raises(NotFoundError):
        Recommender.load(tmp_path / "model")
    trained("mf").save(tmp_path / "model")
    (tmp_path / "model" / "items.parquet").write_bytes(b"cut")
    with pytest.raises(UserError, match="damaged"):
        Recommender.load(tmp_path / "model")


def test_a_new_process_answers_the_same_without_the_training_libraries(trained, tmp_path, ratings):
    trained("ctml-plus").save(tmp_path / "model")
    script = f"""
import json, sys
class Absent:
    def find_spec(self, name, *rest):
        if name in ("torch", "pandas", "duckdb"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from recsys_meta import Recommender
model = Recommender.load(sys.argv[1]).with_items({{"new": {{"genres": ["Comedy"]}}}}, ["new"])
model.search("last"), model.similar("1"), model.questions(), model.recommend(where={{"genres": "Drama"}})
print(json.dumps(model.recommend({ratings}).columns["score"]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"])
    assert json.loads(printed) == approx(trained("ctml-plus").recommend(ratings).columns["score"], abs=1e-5)


def test_ids_stay_as_given_and_ties_go_to_the_earlier_item(tmp_path):
    ids = ["007", "7", "12345678901234567890", "a,b"]
    pairs = [(user, item, 1 + (user + place) % 5) for user in range(40) for place, item in enumerate(ids)]
    frame = pd.DataFrame(pairs, columns=["user_id", "item_id", "rating"])
    train(Dataset.from_frames(frame, min_ratings=3, support=1), "popular").save(tmp_path / "model")
    model = Recommender.load(tmp_path / "model")
    everything = model.recommend()
    assert sorted(everything.item_ids) == sorted(ids) and "007" in model.recommend([7]).item_ids
    order = sorted(everything, key=lambda item: (-item["score"], model.catalogue.rows[item["item_id"]]))
    assert everything.items == order


def test_an_answer_shows_titles_as_text(trained):
    model = trained("mf").with_items({"new": {"title": "<b>Bold</b>\x1b[2J\n"}})
    answer = model.recommend({"<i>": 3, "1": 5}, only=["new"], explain=True)
    assert "&lt;b&gt;Bold" in answer._repr_html_() and "<i>" not in answer._repr_html_()
    assert "\x1b" not in str(answer) and len(str(answer).splitlines()) == 3
    assert answer.to_pandas()["item_id"].tolist() == ["new"] and answer[:1] == [answer[-1]]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_ten_thousand_adaptations(trained, tmp_path):
    """In a fresh process. In this one, what training freed could hide a leak, or grow into huge pages."""
    trained("ctml-plus").save(tmp_path / "model")
    script = """
import mmap, pathlib, sys
from recsys_meta import Recommender

model = Recommender.load(sys.argv[1])
for calls in (200, 10_000):
    for call in range(calls):
        model.recommend(range(1, 1 + call % 40))
    print(int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE)
"""
    before, after = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"]).split()
    assert int(after) - int(before) < 5_000_000
