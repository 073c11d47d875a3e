# ruff: noqa: RUF001 (the look-alike characters are what is tested)
from dataclasses import replace

import pyarrow as pa
import pytest
from pytest import approx

from recsys_meta import Dataset, Recommender, UserError, train
from recsys_meta.data.features import FieldCodes, Vocabulary
from recsys_meta.errors import NotFoundError
from recsys_meta.schema import Field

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
    "item", [{"": "red"}, {"colour": {"a": 1}}, {"year": "old"}, {"title": ["a"]}, {"genres": [{}]}, "a"]
)
def test_a_bad_item_is_refused(trained, item):
    with pytest.raises(UserError) as caught:
        trained("mf").with_items({"new": item})
    assert caught.value.field == "fields"


TITLES = {
    "Go (1999)": ["go", "GO", "go 1999"],
    "Pi (1998)": ["Pi"],
    "Ran, The (Chaos) (1985)": ["the ran", "ran"],
    "Schindler's List (1993)": ["Schindler’s List", "schindlers list", "“Schindler´s”", "list, schindler"],
    "Łódź": ["lodz", "ŁÓDŹ"],
    "Smørrebrød på Ærø": ["smorrebrod aero"],
    "Die Straße": ["strasse", "STRAßE"],
    "Spider-Man": ["spiderman", "spider man", "spider–man"],
    "M*A*S*H": ["mash", "m.a.s.h."],
    "Tom & Jerry": ["tom and jerry", "Tom&Jerry"],
    "C++": ["c++"],
    "C#": ["C#"],
    "$": ["$"],
    "İstanbul Işık": ["istanbul isik"],
    "21: A Space Odyssey (1968)": ["21"],
    "無線藍牙耳機": ["藍牙", "無線耳機", "耳"],
    "ワイヤレス Bluetooth イヤホン": ["ﾜｲﾔﾚｽ", "いやほん", "ワイヤレスイヤホン", "bluetoothイヤホン"],
    "ร้านอาหารไทย": ["อาหาร"],
    "기생충 (2019)": ["기생"],
}


@pytest.fixture(scope="module")
def titled(trained):
    """The best-known items have titles that only hold the letters of the short ones."""
    model = trained("mf")
    decoys = {item: {"title": f"Good Pirates Go to France {item}x"} for item in model.search(k=20).item_ids}
    return model.with_items(decoys | {f"t{at}": {"title": title} for at, title in enumerate(TITLES)})


@pytest.mark.parametrize(("title", "text"), [(title, text) for title in TITLES for text in TITLES[title]])
def test_search_puts_the_title_that_is_meant_first(titled, title, text):
    assert titled.search(text)[0]["title"] == title


def test_search_finds_an_id_after_titles_and_descriptions_after_those(frames, titled):
    assert titled.search("21").item_ids[1] == "21"
    prose = ["A sturdy teapot for six", "鋳鉄の急須です", "It is instead of a kettle"] + ["Plain"] * 147
    items = frames.items.append_column("description", pa.array(prose))
    dataset = Dataset.from_frames(frames.ratings, items=items, fields={"description": "text"})
    model = train(dataset, "popular", refit=False).with_items({"new": {"title": "Teapot Stand"}})
    first, second = items["item_id"][:2].to_pylist()
    assert model.search("tea").item_ids == ["new", first] and model.search("急須").item_ids == [second]
    assert model.search(f"sturdy {model.item(first)['title']}").item_ids == [first]


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ("Fußball", "FUSSBALL"),
        ("İzmir", "izmir"),
        ("ΟΔΟΣ", "οδος"),
        ("Café", "cafe\u0301"),
        ("A  b", " ａ b"),
    ],
)
def test_filters_and_the_model_fold_values_alike(trained, written, wanted):
    model = trained("mf").with_items({"new": {"genres": [written]}})
    for value in written, wanted:
        assert model.recommend(where={"genres": value}).item_ids == ["new"]
    assert model.catalogue.values("genres")[written] == 1
    codes = FieldCodes.fit(Field(name="sport", kind="single"), [written, wanted, written])
    assert codes.values == (written,) and codes.encode(wanted) == [0]


def test_many_items_are_encoded_as_each_alone_is(frames):
    fields = [Field(name="genres", kind="multi"), Field(name="year", kind="numeric")]
    vocabulary, items = Vocabulary.fit(fields, frames.items), frames.items.to_pylist()
    assert vocabulary.encode_table(frames.items).tolist() == list(map(vocabulary.encode, items))
    items += [{}, {"genres": "comedy|Drama", "year": "1990"}, {"genres": ["Unheard of"], "year": True}]
    assert vocabulary.encode_all(items).tolist() == list(map(vocabulary.encode, items))


def test_ids_follow_the_one_rule_unless_the_catalogue_holds_them_as_they_are(trained):
    model = trained("mf").with_items({7.0: {"title": "Seven"}, " new ": {}}, withdrawn=["8.0"])
    assert model.item("7.0") == model.item(7) and model.item(7)["title"] == "Seven"
    assert {*model.recommend(only=["7.0", " 8", "new", "null"]).item_ids} == {"7", "new"}
    assert model.predict({}, ["7.0"])[0]["known"] and model.similar("7.0") == model.similar(7)
    with pytest.raises(UserError, match="missing id"):
        model.with_items({"undefined": {}})


def test_a_stored_model_keeps_ids_from_before_the_rule(dataset, tmp_path):
    item_ids = ["1.0", " 2", "2", "4.0", "4", *(f"item-{row}" for row in range(5, len(dataset.items)))]
    items = dataset.items.set_column(0, "item_id", pa.array(item_ids))
    train(replace(dataset, items=items), "popular", refit=False).save(tmp_path / "model")
    model = Recommender.load(tmp_path / "model").with_items({"new": {}})
    found = [model.item(item)["item_id"] for item in ("1", 1, "1.0", " 2", "2.0", "4.0", " 4")]
    assert found == ["1.0", "1.0", "1.0", " 2", "2", "4.0", "4"]
