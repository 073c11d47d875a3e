import pytest
from pytest import approx

from recsys_meta import Recommender, UserError
from recsys_meta.errors import NotFoundError

COMEDY = {"title": "Amélie's 100% (Wedding)", "genres": ["Comedy"], "year": 2001}
COMEDIES = [str(item) for item in range(1, 60, 6)]


def test_search_finds_every_word_with_the_most_rated_first(trained, frames):
    model = trained("mf")
    titles = dict(zip(frames.items["item_id"].to_pylist(), frames.items["title"].to_pylist(), strict=True))
    found = model.search("(19  LAST", 100).item_ids
    assert found and {*found} == {
        item for item, title in titles.items() if "Last" in title and "(19" in title
    }
    counts = [model.scorer.counts[model.catalogue.rows[item]] for item in found]
    assert counts == sorted(counts, reverse=True)
    assert model.search("19")[0] == model.item(19) and len(model.search()) == 10


@pytest.mark.parametrize("text", ["amelie", "AMÉLIE", "Ame\u0301lie's", "100% ("])
def test_search_ignores_accents_and_reads_no_pattern(trained, text):
    model = trained("mf").with_items({"new": COMEDY})
    assert model.search(text).item_ids == ["new"] and not model.search(".*")


def test_similar_items_share_a_genre(model):
    similar = model.similar("1", 5)
    assert len(similar) == 5 and "1" not in similar.item_ids
    assert all("Comedy" in model.item(item)["fields"]["genres"] for item in similar.item_ids)
    assert similar.columns["score"] == sorted(similar.columns["score"], reverse=True)


def test_an_added_item_is_served_and_the_rest_stay_as_they_were(model, ratings):
    changed = model.with_items({"new": COMEDY}).with_items({"newer": {}, "new": COMEDY | {"year": "1999"}})
    assert changed.item("new")["fields"] == {"genres": ["Comedy"], "year": 1999}
    assert changed.recommend(ratings, where={"year": 1999, "genres": "comedy"}, only=["new"]).item_ids == [
        "new"
    ]
    before, after = model.recommend(ratings, 150), changed.recommend(ratings, 150, exclude=["new", "newer"])
    assert after.columns["score"] == approx(before.columns["score"], abs=1e-4)
    assert changed.recommend({"new": 5, "newer": 1}, explain=True).personalized
    assert model.recommend({"new": 5}).unknown_items == ["new"]


def test_an_added_item_is_placed_by_its_fields(trained):
    model = trained("ctml-plus").with_items({"comedy": COMEDY, "horror": COMEDY | {"genres": "Horror"}})
    horrors = [str(int(item) + 2) for item in COMEDIES]
    assert model.recommend(COMEDIES, only=["comedy", "horror"]).item_ids[0] == "comedy"
    assert model.recommend(horrors, only=["comedy", "horror"]).item_ids[0] == "horror"


def test_a_changed_item_keeps_what_was_learned(model, ratings):
    title = model.item("2")["title"].upper()
    renamed = model.with_items({"2": model.item("2")["fields"] | {"title": title}})
    before, after = (each.recommend(ratings, only=["2"])[0] for each in (model, renamed))
    assert after["title"] == title and len(renamed.catalogue) == 150
    assert (after["score"], after["mean"]) == approx((before["score"], before["mean"]), abs=1e-4)


def test_a_withdrawn_item_never_appears_but_its_rating_counts(model, ratings, tmp_path):
    first = model.recommend(ratings)[0]["item_id"]
    model.with_items({"new": COMEDY}, [first, "1", "nothing"]).save(tmp_path / "model")
    changed = Recommender.load(tmp_path / "model")
    assert changed.recommend(ratings, 9, exclude=["new"]).item_ids == model.recommend(ratings).item_ids[1:]
    for answer in (
        changed.recommend(k=200),
        changed.recommend(ratings, only=[first]),
        changed.recommend(k=200, diversity=0.5, sort="rating"),
        changed.search(first, 200),
        changed.search(k=200),
        changed.similar("new", 200),
        changed.questions(k=200),
    ):
        assert not {first, "1"} & {*answer.item_ids}
    with pytest.raises(NotFoundError):
        changed.item(first)
    assert changed.with_items({first: COMEDY}).item(first)["title"] == COMEDY["title"]


@pytest.mark.parametrize(
    "item", [{"colour": "red"}, {"year": "old"}, {"title": ["a"]}, {"genres": [{}]}, "a"]
)
def test_a_bad_item_is_refused(trained, item):
    with pytest.raises(UserError) as caught:
        trained("mf").with_items({"new": item})
    assert caught.value.field == "fields"
