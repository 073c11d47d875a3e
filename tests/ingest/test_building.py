from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_meta import Dataset, UserError
from recsys_meta.data.generated import generate
from recsys_meta.ingest.events import ordering

COLUMNS = ["user_id", "item_id", "rating", "timestamp"]


def build(rows, **options):
    return Dataset.from_frames(pd.DataFrame(rows, columns=COLUMNS[: len(rows[0])]), **options)


def pairs(dataset):
    users = dataset.users["user_id"].take(dataset.ratings["user"]).to_pylist()
    return list(zip(users, dataset.items["item_id"].take(dataset.ratings["item"]).to_pylist(), strict=True))


@settings(max_examples=25)
@given(st.lists(st.tuples(*(st.integers(1, top) for top in (4, 9, 5, 40))), min_size=15, max_size=60))
def test_the_split_equals_one_written_out_by_hand(rows):
    rows = list(
        {
            (str(user), str(item), time): (str(user), str(item), rating, time)
            for user, item, rating, time in rows
        }.values()
    )
    latest = {row[:2]: place for place, row in sorted(enumerate(rows), key=lambda each: each[1][3])}
    kept = sorted((rows[place] for place in sorted(latest.values())), key=lambda row: row[3])
    first, second = (kept[min(round(share * len(kept)), len(kept) - 1)][3] for share in (0.7, 0.8))
    expected = [
        (*row[:3], (row[3] > first) + (row[3] > second))
        for row in sorted(rows, key=lambda row: (row[0], row[3]))
    ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "BATCH", 7)
        dataset = build(rows, min_ratings=3, support=1, scale=(1, 5))

    assert dataset.manifest.rows_read == len(rows)
    assert pairs(dataset) == [row[:2] for row in expected]
    assert dataset.ratings["rating"].to_pylist() == [row[2] for row in expected]
    if first == kept[-1][3]:
        assert dataset.manifest.cuts is None
        return
    assert dataset.ratings["period"].to_pylist() == [row[3] for row in expected]
    groups = [(period, user) for user, _, _, period in expected]
    counted = Counter(((row[3] > first) + (row[3] > second), row[0]) for row in kept)
    sizes = {group: groups.count(group) for group, count in counted.items() if count >= 3}
    assert [tuple(episode.values())[1:] for episode in dataset.episodes.to_pylist()] == [
        (period, (start := groups.index((period, user))), start + size, (0, user) in sizes)
        for (period, user), size in sorted(sizes.items())
    ]


def test_a_cut_on_a_half_rounds_as_python_does():
    dataset = build([("u", str(time), 1 + time % 5, time) for time in range(15)])  # 0.7 * 15 = 10.5
    assert dataset.manifest.cuts[0].second == 10


def test_ids_stay_distinct_and_unchanged(tmp_path):
    ids = ["007", "7", "12345678901234567890", "12345678901234567891", "NA", "1.10"]
    build([("u", item, 4) for item in ids]).save(tmp_path / "saved")
    assert {item for _, item in pairs(Dataset.load(tmp_path / "saved"))} == set(ids)


def test_ids_that_pandas_holds_as_numbers_are_their_digits():
    dataset = build([(1.0, 12345678901234567890123), (2.0, "x"), (np.nan, 5), (3.0, 5)])
    assert pairs(dataset) == [("1", "12345678901234567890123"), ("2", "x"), ("3", "5")]
    assert dataset.manifest.dropped["missing user"].examples == ("row 2",)
    assert pairs(build([("1.0", "a"), ("2.0", "b")])) == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize(
    ("ids", "cause"),
    [(["1.23457E+19", "5"], "rounded"), ([2.0**53, 5.0], "rounded")],
)
def test_ids_damaged_by_a_number_type_are_refused(ids, cause):
    with pytest.raises(UserError, match=cause):
        build([("u", item) for item in ids])


def test_decimal_ids_join_whole_ones():
    items = pd.DataFrame({"item_id": [1, 2], "title": ["Tea", "Rye"]})
    assert build([("u", "1.0"), ("u", "2.0")], items=items).items["title"].to_pylist() == ["Tea", "Rye"]


def test_guests_are_counted_unless_most_rows_have_no_user():
    known = [(f"u{row}", "a") for row in range(30)]
    guests = [(nobody, "a") for nobody in ("", "NULL", "\\N")] * 8
    manifest = build(known + guests).manifest
    assert (manifest.users, manifest.dropped["missing user"].rows) == (30, 24)
    with pytest.raises(UserError, match="missing user: 48"):
        build(known + guests * 2)


def test_frames_may_have_usual_names_an_index_and_periods():
    days = pd.period_range("2024-01-01", periods=10, freq="D", name="date")
    ratings = pd.DataFrame({"userId": "u", "movieId": range(10), "Stars": [1, 5] * 5}, days)
    dataset = Dataset.from_frames(ratings, pd.DataFrame({"movieId": [0], "Title": ["Up"]}))
    assert (dataset.manifest.scale.high, str(dataset.manifest.cuts[0].date())) == (5, "2024-01-08")
    assert dataset.items.to_pylist()[0] == {"item_id": "0", "title": "Up"}
    with pytest.raises(UserError, match="could each be the rating"):
        Dataset.from_frames(ratings.assign(overall=3))


def test_every_rating_is_kept_once_and_close_times_keep_their_order():
    rows = [("u", "a", 5, 978300761), ("u", "a", 2, 978300759), ("u", "b", 3, 978300760)]
    dataset = build([*rows, rows[1]])
    assert pairs(dataset) == [("u", "a"), ("u", "b"), ("u", "a")]
    assert dataset.ratings["rating"].to_pylist() == [2, 3, 5]
    assert dataset.manifest.dropped["repeated row"].examples == ("row 1",)
    assert any("gave again: 1" in note for note in dataset.manifest.notes)


def test_the_catalogue_holds_every_known_item_and_no_user_without_ratings():
    items = pd.DataFrame({"item_id": [2, 3, 2], "title": ["Old", " ", "New"]}).set_index("item_id")
    dataset = build(
        [("u", 1), ("u", 2)], items=items, users=pa.table({"user_id": ["u", "v"], "age": [30, 40]})
    )
    assert dataset.items.to_pydict() == {"item_id": ["1", "2", "3"], "title": ["1", "New", "3"]}
    assert dataset.users.to_pylist() == [{"user_id": "u", "age": 30}]
    assert dataset.unlisted == ["1"]
    assert any("not the item table: 1" in note for note in dataset.manifest.notes)


def test_without_times_users_are_split_by_a_seed(frames):
    untimed = frames.ratings.drop_columns("timestamp")
    one, same, other = (Dataset.from_frames(untimed, seed=seed) for seed in (0, 0, 1))
    assert one.manifest.episodes == {"train": 280, "validation": 40, "test": 80}
    assert len(set(one.episodes["user"].to_pylist())) == 400
    assert one.manifest.hash == same.manifest.hash != other.manifest.hash
    assert any("seed 0" in note for note in one.manifest.notes)


def test_without_ratings_every_row_is_a_like(frames):
    dataset = Dataset.from_frames(frames.ratings.drop_columns("rating"))
    assert dataset.manifest.scale is None
    assert dataset.ratings["rating"].unique().to_pylist() == [1]
    assert any("like" in note for note in dataset.manifest.notes)


def test_sparse_data_lowers_the_threshold_unless_it_is_given():
    sparse = generate(users=300, items=100).ratings.to_pandas().groupby("user_id").head(8)
    lowered = Dataset.from_frames(sparse).manifest
    assert (lowered.min_ratings, lowered.support, lowered.ratings) == (6, 3, len(sparse))
    assert any("lowered to 6" in note for note in lowered.notes)
    assert Dataset.from_frames(sparse, min_ratings=30).manifest.episodes["test"] == 0


def test_the_hash_follows_the_content_alone(frames, dataset):
    in_pandas = Dataset.from_frames(*(table.to_pandas() for table in frames), name="other")
    retitled = frames.items.set_column(1, "title", frames.items["title"][::-1])
    assert in_pandas.manifest.hash == dataset.manifest.hash
    assert Dataset.from_frames(frames.ratings, retitled, frames.users).manifest.hash != dataset.manifest.hash


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_ratings": 5, "support": 5}, "no query"),
        ({"support": 0}, "at least 1"),
        ({"scale": (5, 1)}, "lower number"),
        ({"scale": (1, 2)}, "rating off the scale"),
        ({"liked_from": 9}, "from 1 to 5"),
        ({"items": pa.table({"code": ["x"]})}, "item_id"),
        ({"items": pa.table({"id": ["P1"]})}, "none of the ratings' items.*'P1'"),
        ({"users": pa.table({"id": ["U1"]})}, "none of the ratings' users"),
        ({"items": "items.csv"}, "pandas or Arrow"),
        ({"fields": {"colour": "multi"}}, "colour"),
    ],
)
def test_mistakes_are_named(frames, options, cause):
    with pytest.raises(UserError, match=cause):
        Dataset.from_frames(frames.ratings, **options)
