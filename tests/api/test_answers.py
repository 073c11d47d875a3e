import asyncio
import json

import pytest

from recsys_api.serving import served_model as serving
from recsys_api.serving.lanes import Lanes
from recsys_api.settings import MOST_BYTES, MOST_IDS, MOST_K, MOST_KEYS, MOST_RATINGS, MOST_WANTED
from recsys_meta import Dataset, UserError, train
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Request

RATINGS = {"1": 5, "7": 5, "13": 4, "2": 1, "8": 2}
FIGURES = "mean", "median", "low", "high", "p_like"


def rated(ratings):
    pairs = ratings.items() if isinstance(ratings, dict) else ratings
    return [{"item_id": item_id, "rating": rating} for item_id, rating in pairs]


def recommend(client, ratings, **options):
    body = {"ratings": rated(ratings), **options}
    return client.post("/v1/recommendations", json=body).raise_for_status().json()


def predict(client, ratings, item_ids):
    body = {"ratings": rated(ratings), "item_ids": item_ids}
    return client.post("/v1/predictions", json=body).raise_for_status().json()["predictions"]


def ids(reply):
    return [item["item_id"] for item in reply["items"]]


def test_every_option_gives_the_librarys_answer(client, personal):
    for options in [
        {},
        {"k": 120},
        {"exclude": ["19"], "profile": {"age": "50+"}},
        {"only": ["3", "4", "1"]},
        {"only": []},
        {"where": {"genres": ["Horror"], "year": {"min": 1990}}},
        {"sort": "rating"},
        {"diversity": 0.8},
        {"explain": True, "adaptation": "rehearsed"},
    ]:
        assert recommend(client, RATINGS, **options) == {
            "unknown_events": [],
            "model": "main",
            "version": 2,
            "personalized": True,
            "unknown_items": [],
            "items": personal.recommend(RATINGS, **options).items,
        }
    questions = client.post("/v1/questions", json={"ratings": rated(RATINGS), "skipped": [3], "k": 4})
    assert questions.json()["items"] == personal.questions(RATINGS, 4, skipped=["3"]).items


def test_the_last_rating_of_an_item_wins_and_order_does_not_matter(client):
    expected = recommend(client, RATINGS)
    assert recommend(client, [(1, 2), ("1", 3), *list(RATINGS.items())[:0:-1], (1, 5)]) == expected


def test_unknown_items_are_named_and_the_others_count(client):
    unknown = ["007", "12345678901234567890"]
    reply = recommend(client, [*RATINGS.items(), ("007", 1), (12345678901234567890, 1)])
    assert reply == recommend(client, RATINGS) | {"unknown_items": unknown}


def test_an_unknown_user_gets_a_list_that_says_so(client):
    nobody, stranger = recommend(client, {}), recommend(client, {"unseen": 5})
    assert not nobody["personalized"] and not stranger["personalized"]
    assert ids(nobody) == ids(stranger) and len(ids(nobody)) == 10


def test_a_rated_item_is_never_recommended(client):
    [best] = ids(recommend(client, {}, k=1))
    for options in [{}, {"sort": "rating"}, {"diversity": 1}, {"only": [best]}]:
        assert best not in ids(recommend(client, {best: 5}, k=MOST_K, **options))


def test_a_list_is_as_long_as_there_are_items_left(client):
    catalogue = {str(item): 3 for item in range(1, 151)}
    assert ids(recommend(client, catalogue, k=5)) == []
    del catalogue["42"]
    assert ids(recommend(client, catalogue, k=5)) == ["42"]


def test_high_and_low_ratings_give_different_answers(client):
    high, low = (dict.fromkeys(["1", "7", "13", "19"], rating) for rating in (5, 1))
    assert ids(recommend(client, high)) != ids(recommend(client, low))
    assert predict(client, high, ["25"])[0]["mean"] > predict(client, low, ["25"])[0]["mean"]


def test_predictions_come_in_order_and_agree_with_the_list(client):
    [item] = recommend(client, RATINGS, k=1)["items"]
    asked = [item["item_id"], "unseen", item["item_id"], "3"] * (MOST_IDS // 4)
    rows = predict(client, RATINGS, asked)
    assert [(row["item_id"], row["known"]) for row in rows] == [(name, name != "unseen") for name in asked]
    assert [rows[0][name] for name in FIGURES] == pytest.approx([item[name] for name in FIGURES])


def test_bad_requests_name_the_field(client):
    numbers = ["NaN", '"NaN"', "1e999", '"5"', "true"]
    bodies = {
        f'{{"ratings": [{{"item_id": "1", "rating": {number}}}]}}': "ratings.0.rating" for number in numbers
    }
    bodies |= {
        '{"ratings": [{"item_id": "1", "rating": 55}]}': "ratings",
        '{"ratings": [{"item_id": "1"}]}': "ratings",
        '{"ratings": [{"item_id": 1.5, "rating": 5}]}': "ratings.0.item_id",
        '{"rating": []}': "rating",
        '{"ratings": [': "body",
        '{"ratings": [{"item_id": "\\ud800", "rating": 5}]}': "body",
        "[" * 100_000: "body",
    }
    for path in ("/v1/recommendations", "/v1/users/ann/ratings"):
        for body, field in bodies.items():
            reply = client.post(path, content=body)
            assert (reply.status_code, reply.json()["field"]) == (422, field), body
    assert client.get("/v1/users/ann/ratings").json()["ratings"] == []
    for options in [
        {"where": {"colour": ["red"]}},
        {"profile": {"height": "2"}},
        {"k": 0},
        {"sort": "title"},
    ]:
        reply = client.post("/v1/recommendations", json=options)
        assert (reply.status_code, reply.json()["field"]) == (422, *options)
    unknown = client.post("/v1/recommendations", json={"model": "other"})
    assert unknown.status_code == 404
    assert unknown.json() == {"detail": "there is no model 'other': choose from main", "field": "model"}


def test_limits_are_kept(client):
    most = rated((f"item {number}", 3) for number in range(MOST_RATINGS))
    assert client.post("/v1/recommendations", json={"ratings": most, "k": MOST_K}).status_code == 200
    for field, value in {"ratings": most + most[:1], "k": MOST_K + 1, "only": ["1"] * (MOST_IDS + 1)}.items():
        reply = client.post("/v1/recommendations", json={field: value})
        assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert (
        client.post("/v1/questions", json={"profile": {"age": ["1"] * 101}}).json()["field"] == "profile.age"
    )
    padded = b"{}".ljust(MOST_BYTES)
    assert client.post("/v1/recommendations", content=padded).status_code == 200
    for path in ("/v1/recommendations", "/v1/users/ann/ratings"):
        for body in (padded + b" ", iter([padded, b" "])):  # with its length declared, and without
            assert client.post(path, content=body).status_code == 413


def test_a_body_cannot_make_an_error_of_each_key_or_fill_the_filters_memory(client):
    many = dict.fromkeys(map(str, range(MOST_KEYS + 1)), 0)
    for path in ("/v1/recommendations", "/v1/users/ann/ratings"):
        for body in (many, {"ratings": [many]}):
            assert "JSON keys" in client.post(path, json=body).json()["detail"]
    for count, status in {MOST_WANTED: 200, MOST_WANTED + 1: 422}.items():
        reply = client.post("/v1/recommendations", json={"where": {"year": list(range(count))}})
        assert reply.status_code == status


def test_a_model_of_purchases_takes_items_without_ratings(home, start, frames):
    purchases = Dataset.from_frames(frames.ratings.drop_columns("rating"), name="shop")
    home.models.publish(train(purchases, "popular"), "shop")
    client, bought = start(), {"ratings": [{"item_id": "1"}]}
    reply = client.post("/v1/recommendations", json=bought | {"model": "shop"}).json()
    assert reply["personalized"] and set(reply["items"][0]) == {"item_id", "title", "score"}
    client.post("/v1/users/ann/ratings?dataset=shop", json=bought).raise_for_status()
    assert client.get("/v1/users/ann/recommendations?dataset=shop").json() == reply
    assert client.post("/v1/predictions", json={"model": "shop", "item_ids": ["2"]}).status_code == 422


@pytest.mark.parametrize("quick", [True, False])
def test_requests_that_arrive_together_share_a_pass_and_keep_their_own_answers(personal, monkeypatch, quick):
    model, passes = serving.ServedModel("main", 1, personal, Lanes()), []
    model.quick, original = quick, Recommender.recommend_many
    monkeypatch.setattr(Recommender, "recommend_many", lambda *given: passes.append(1) or original(*given))
    users = [{"1": 5}, {"2": 99}, {"3": 4, "4": 1}]

    async def together():
        return await asyncio.gather(
            *(model.recommend(Request(user)) for user in users), return_exceptions=True
        )

    first, bad, last = asyncio.run(together())
    assert len(passes) == 1 and isinstance(bad, UserError)
    assert [ids(json.loads(first.body)), ids(json.loads(last.body))] == [
        personal.recommend(user).item_ids for user in users[::2]
    ]


def test_a_fault_is_a_500_whose_cause_is_logged_under_the_request_id(client, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(Recommender, "recommend_many", lambda *_: 1 / 0)
        reply = client.post("/v1/recommendations", json={}, headers={"X-Request-ID": "trace-1"})
    assert (reply.status_code, reply.headers["x-request-id"]) == (500, "trace-1")
    assert "trace-1" in caplog.text and "ZeroDivisionError" in caplog.text
    assert len(ids(recommend(client, {}))) == 10
