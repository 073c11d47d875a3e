"""What the field's tools really export: placeholders, counts, and item tables in every shape."""

import numpy as np
import pyarrow as pa
import pytest

from recsys_etl import job, table
from recsys_meta import Dataset, UserError
from recsys_meta.ingest.columns.picking import ColumnNames
from recsys_meta.ingest.settings import Settings

RANDOM = np.random.default_rng(0)
PAIRS = {"user": [f"u{row // 10}" for row in range(200)], "item": RANDOM.integers(1, 13, 200)}
TIMES = 1_700_000_000 + 3_600 * np.arange(200)
STARS = RANDOM.choice(5, 200, p=[0.05, 0.1, 0.25, 0.35, 0.25]) + 1
PLAYS = RANDOM.lognormal(4, 1.5, 200).astype(int) + 1


def build(options=None, **columns):
    return Dataset.from_frames(pa.table(PAIRS | {"timestamp": TIMES} | columns), **options or {})


def dropped(dataset):
    return {reason: found.rows for reason, found in dataset.manifest.dropped.items()}


def every(step, value, values):
    return [value if row % step == 0 else other for row, other in enumerate(values)]


@pytest.mark.parametrize("nobody", ["(not set)", "undefined", "null", "guest", "0"])
def test_a_stand_in_is_no_user_or_item(nobody):
    assert dropped(build(user=every(4, nobody, PAIRS["user"]))) == {"missing user": 50}
    assert dropped(build(item=every(2, nobody, (PAIRS["item"] + 100).astype(str)))) == {"missing item": 100}


def test_zero_may_be_an_id_like_any_other():
    assert dropped(build(item=every(2, 0, PAIRS["item"]))) == {}
    assert build(user=[row // 25 for row in range(200)]).manifest.users == 8


@pytest.mark.parametrize("code", [0, -1])
def test_a_code_for_not_rated_stops_the_job_until_an_option_answers(code):
    ratings = every(5, code, STARS)
    with pytest.raises(UserError, match=f"40 ratings are {code}.*--not-rated"):
        build(rating=ratings)
    for options in {"not_rated": [code]}, {"scale": (1, 5)}:
        assert dropped(build(options, rating=ratings)) == {"not rated": 40}


@pytest.mark.parametrize(("first", "stray"), [(45_000, 1), (20240101, 99991231)])
def test_a_stray_does_not_change_what_the_numbers_count(first, stray):
    dataset = build(timestamp=every(100, stray, first + np.arange(200) % 28))
    assert (dataset.manifest.ratings, dataset.manifest.cuts[0].year > 2020) == (198, True)


def test_verdicts_in_words_are_kinds():
    dataset = build(feedback=np.array(["love", "fine", "dislike", "skip", "fine"])[STARS - 1])
    assert sum(dataset.ratings["rating"].to_pylist()) == (~np.isin(STARS, (3, 4))).sum()


def test_many_bad_rows_can_be_left_out():
    ratings = every(2, None, STARS)
    with pytest.raises(UserError, match="--drop-bad-rows"):
        build(rating=ratings)
    assert build({"drop_bad_rows": True}, rating=ratings).manifest.ratings == 100


@pytest.mark.parametrize(
    ("time", "strays"), [(0, 4), (-1_600_000_000, 4), (9_999_999_999, 4), (1_500_000_000, 0)]
)
def test_times_far_from_all_others_are_dropped(time, strays):
    assert build(timestamp=every(50, time, TIMES)).manifest.ratings == 200 - strays


@pytest.mark.parametrize(
    ("name", "values", "named"),
    [
        ("weight", PLAYS, False),
        ("weight", PLAYS, True),
        ("rating", PLAYS, False),
        ("play_count", STARS, True),
    ],
)
def test_counts_are_amounts_and_never_stars(name, values, named):
    dataset = build({"columns": {"rating": name} if named else {}}, **{name: values})
    assert dataset.manifest.scale is None
    assert sorted(dataset.ratings["amount"].to_pylist()) == sorted(values)


@pytest.mark.parametrize("written", ["-1200", "(1,200)", "1 200-", "\u22121200,0", "-$1,200.00"])
def test_a_return_is_negative_however_it_is_written(written):
    dataset = build(quantity=every(200, written, ["1"] * 200))
    assert [dataset.ratings[name][0].as_py() for name in ("rating", "amount")] == [0, -1200]


def test_a_given_scale_makes_counts_ratings():
    assert build({"columns": {"rating": "plays"}, "scale": (1, 5)}, plays=STARS).manifest.scale.high == 5


@pytest.mark.parametrize(
    ("name", "values", "high"),
    [
        ("Feedback", 2 * STARS, 10),
        ("label", STARS // 4, 1),
        ("reaction", np.where(STARS > 3, "up", "down"), 1),
    ],
)
def test_a_rating_under_another_name_is_found(name, values, high):
    assert build(**{name: values}).manifest.scale.high == high


@pytest.mark.parametrize("name", ["q7", "weight"])
def test_a_column_that_may_be_the_rating_stops_the_job(name):
    with pytest.raises(UserError, match=f"'{name}' holds 1 to 5.*--rating-col none"):
        build(**{name: STARS})
    assert build({"columns": {"rating": "none"}}, **{name: STARS}).manifest.scale is None


def test_what_describes_the_item_or_the_page_is_no_part_of_the_event():
    of_items = {"difficulty": PAIRS["item"] % 4, "weight": PAIRS["item"] * 50, "type": PAIRS["item"] % 2}
    reviews = [f"Review {row}" for row in range(200)]
    dataset = build(position=STARS, title=reviews, returned=every(9, False, [True] * 200), **of_items)
    assert (dataset.manifest.scale, dataset.ratings.num_columns) == (None, 5)
    assert dataset.items["title"] == dataset.items["item_id"]


def test_titles_come_from_order_lines_despite_remarks():
    dataset = build(Description=every(20, "damaged", [f"Thing {item} " for item in PAIRS["item"]]))
    assert dataset.items["title"].to_pylist() == [f"Thing {item}" for item in range(1, 13)]


@pytest.fixture
def items_of(put):
    def items_of(content, **options):
        ratings = put("r.csv", "user,item\na,11\na,12\nb,13\n")
        dataset = job.run(table.read([ratings], put("items.csv", content), **options), Settings("test"))
        return dataset.items.to_pydict()

    return items_of


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id,article_no,name\n1,11,Ash\n2,12,Elm\n3,13,Oak\n", {}),
        ("Catalogue\nname;ref\nAsh;11\nElm;12\nOak;13\n", {}),
        ("11::Ash\n12::Elm\n13::Oak\n", {}),
        ("Ash\t11\nElm\t12\nOak\t13\n", {}),
        ("old,new,name\n12,11,Ash\n13,12,Elm\n11,13,Oak\n", {"items_id": "New"}),
        ("12,11,Ash\n13,12,Elm\n11,13,Oak\n", {"items_id": "2", "title": "3"}),
        ("id,feature,value\n11,title,Ash\n12,title,Elm\n13,title,Oak\n", {}),
    ],
)
def test_an_item_table_is_joined_on_the_column_that_holds_the_ids(items_of, content, options):
    items = items_of(content, **options)
    assert (items["item_id"], items["title"]) == (["11", "12", "13"], ["Ash", "Elm", "Oak"])


def test_an_empty_item_table_is_refused_since_nothing_would_be_on_offer(items_of):
    with pytest.raises(UserError, match="no rows"):
        items_of("item,title\n")


def test_two_columns_that_hold_the_ids_need_the_option(items_of):
    with pytest.raises(UserError, match="--items-id-col"):
        items_of("old,new,name\n12,11,Ash\n13,12,Elm\n11,13,Oak\n")


@pytest.mark.parametrize(
    "content",
    [
        "item,tag,price\n11,a,1\n11,b,\n12,b,2\n12,c,2\n13,,3\n",
        "id,value,feature\n11,a,tag\n11,b,tag\n12,b,tag\n12,c,tag\n11,1,price\n12,2,price\n13,3,price\n",
    ],
)
def test_a_row_for_each_value_gives_a_multi_field(items_of, content):
    items = items_of(content)
    assert (items["tag"], items["price"]) == ([["a", "b"], ["b", "c"], None], [1, 2, 3])


def test_a_variation_takes_what_it_lacks_from_its_parent(items_of):
    items = items_of("SKU,Name,Colour,Parent\n11,Hat,red,\n12,Hat - L,,11\n13,Cap,,\n")
    assert (items["title"], items["colour"]) == (["Hat", "Hat - L", "Cap"], ["red", "red", None])


@pytest.mark.parametrize("days", [(36526, 5000), (20000101, 19130908), (946684800, -1777075200)])
def test_dates_written_as_numbers_are_years(items_of, days):
    items = items_of("item,released,price\n11,{0},{0}\n12,{0},1\n13,{1},1\n".format(*days))
    assert (items["released"], items["price"][0]) == ([2000, 2000, 1913], days[0])


@pytest.mark.parametrize(
    ("cells", "titles"),
    [
        ([r"The \"Iron\" Age", r"A; \"B\"", r"C:\\"], ['The "Iron" Age', 'A; "B"', "C:\\"]),
        (['The ""Iron"" Age', "A; B", "C:\\"], ['The "Iron" Age', "A; B", "C:\\"]),
    ],
)
def test_quotes_are_doubled_or_follow_a_backslash(items_of, cells, titles):
    rows = "".join(f'"{item}";"{cell}"\n' for item, cell in zip((11, 12, 13), cells, strict=True))
    assert items_of(f'"item";"title"\n{rows}')["title"] == titles


def test_one_windows_byte_never_garbles_utf8(items_of):
    with pytest.raises(UserError, match="line 3 is not UTF-8"):
        items_of("item,title\n11,Café\n".encode() + "12,Thé\n".encode("cp1252"))
    with pytest.raises(UserError, match="line 2 is not UTF-8"):
        items_of("item,title\n12,Thé\n".encode("cp1252") + f"13,{'x' * 2**20}\n11,Café\n".encode())
    assert items_of("item,title\n11,„Größe“ groß“\n".encode("cp1252"))["title"][0] == "„Größe“ groß“"


def test_a_file_without_a_header_may_have_kinds(put):
    source = table.read([put("r.csv", "a,x,buy\na,y,return\n")], names=ColumnNames("1", "2", event="3"))
    assert sorted(job.run(source, Settings("test")).ratings["rating"].to_pylist()) == [0, 1]
