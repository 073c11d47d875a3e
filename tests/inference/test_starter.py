"""The starter, from a dataset that has nothing."""

from dataclasses import replace

import pytest

from recsys_meta import Recommender
from recsys_meta.methods.starter import starter
from recsys_meta.schema import Scale

SHOP = {
    "kettle": {"title": "Steel kettle", "room": "kitchen"},
    "teapot": {"title": "Blue china teapot", "room": "kitchen"},
    "cups": {"title": "Blue china cups", "room": "dining"},
    "spade": {"title": "Digging spade", "room": "garden"},
    "hose": {"title": "Long hose", "room": "garden"},
    "lamp": {"title": "Reading lamp", "room": "study"},
}


@pytest.fixture(scope="module")
def empty(dataset, tmp_path_factory):
    """The stored starter of a dataset without items or events, on this scale."""

    def model(scale=None):
        nothing = {"item_fields": (), "user_fields": (), "cuts": None, "ratings": 0, "users": 0, "items": 0}
        data = replace(
            dataset,
            manifest=dataset.manifest.model_copy(update=nothing | {"scale": scale, "is_posted": True}),
            ratings=dataset.ratings[:0],
            episodes=dataset.episodes[:0],
            items=dataset.items.select(["item_id", "title"])[:0],
            users=dataset.users.select(["user_id"])[:0],
        )
        folder = tmp_path_factory.mktemp("starter") / "model"
        starter(data).save(folder)
        return Recommender.load(folder)

    return model


@pytest.fixture(scope="module")
def shop(empty):
    return empty().with_items(SHOP)


@pytest.fixture(scope="module")
def rated(empty):
    return empty(Scale(levels=(1, 2, 3, 4, 5), liked_from=4)).with_items(SHOP)


def crowd(users, *items, name="user", **more):
    return [{"user_id": f"{name}{user}", "item_id": item} | more for user in range(users) for item in items]


@pytest.mark.parametrize("scale", [None, Scale(levels=(1, 2, 3), liked_from=3)])
def test_without_items_every_list_is_empty(empty, scale):
    liked = {"item_id": "kettle"} | ({"rating": 3} if scale else {})
    model = empty(scale).with_events([liked | {"user_id": "ann"}])
    assert model.recommend([liked], explain=True).item_ids == []
    assert model.recommend(diversity=0.5).item_ids == model.search("kettle").item_ids == []
    assert model.questions().item_ids == []
    sources = ["for_you", "similar", "together", "trending", "again", "recent"]
    assert [row.item_ids for row in model.lists(sources, [liked], item_ids=["cups"])] == [[]] * 6


def test_one_click_leads_to_like_words_and_fields(shop):
    assert shop.recommend(["teapot"], k=2).item_ids == ["cups", "kettle"]
    assert shop.recommend(["hose"], k=1).item_ids == shop.similar("hose", k=1).item_ids == ["spade"]
    [row] = shop.lists([{"k": 1}], ["teapot"])
    assert row[0]["reason"]["item_id"] == "teapot"


def test_words_and_fields_count_from_the_item_that_first_has_them(shop, tmp_path):
    later = shop.with_items({"oboe": {"title": "Oboe"}, "reeds": {"title": "Oboe reeds"}})
    assert later.recommend(["oboe"], k=1).item_ids == ["reeds"]
    tagged = later.with_items({"lamp": {"maker": "X"}, "hose": {"maker": "X"}}, partial=True)
    tagged.save(tmp_path / "model")
    for model in tagged, Recommender.load(tmp_path / "model"):
        assert model.recommend(["lamp"], k=1).item_ids == ["hose"]
    assert tagged.without_attributes(["maker"]).recommend(["lamp"]).items == later.recommend(["lamp"]).items


def test_stock_and_addresses_say_nothing_of_an_item(shop):
    same = {"in_stock": True, "price": 3, "url": "https://shop.example/item"}
    changed = shop.with_items({"lamp": same, "hose": same}, partial=True)
    assert changed.scorer is shop.scorer


def test_a_visitor_gets_what_trends(shop):
    model = shop.with_events(crowd(5, "lamp") + crowd(2, "hose", name="other"))
    assert model.recommend(k=2).item_ids == model.lists([{"source": "trending", "k": 2}])[0].item_ids
    assert model.recommend(k=2).item_ids == ["lamp", "hose"]


def test_low_ratings_and_negative_events_count_against(rated, shop):
    assert rated.recommend({"teapot": 5}).item_ids[0] == "cups"
    assert rated.recommend({"teapot": 1}).item_ids[-1] == "cups"
    assert shop.recommend([{"item_id": "teapot", "event": "dislike"}]).item_ids[-1] == "cups"
    generous, harsh = (rated.predict({"teapot": stars}, ["lamp"])[0] for stars in (5, 1))
    assert harsh["mean"] < generous["mean"] and generous["low"] < generous["high"]
