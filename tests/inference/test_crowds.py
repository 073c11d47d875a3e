"""Lists for a table of users, against each user's own list."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys_meta import KnownUsers, UserError
from recsys_meta.inference.lists import crowds

NOW = "2030-01-01"


@pytest.fixture(scope="module")
def events():
    """Users of all lengths in no order, with gaps in each column, and some items that no model knows."""
    random, size = np.random.default_rng(0), 500
    table = pd.DataFrame(
        {
            "user_id": random.zipf(1.3, size) % 40,
            "item_id": random.integers(1, 160, size).astype(str),
            "rating": random.integers(1, 6, size).astype(float),
            "timestamp": pd.to_datetime(1.7e9 + random.integers(1e7, size=size), unit="s"),
            "event": random.choice(["view", "purchase", "return", None], size),
            "amount": random.choice([1, 3, np.nan], size),
        }
    )
    table.loc[table.event.notna(), "rating"] = np.nan
    table.loc[table.user_id % 3 == 0, "timestamp"] = pd.NaT
    table.loc[table.user_id == 5, "item_id"] = "nothing"
    return table


def assert_lists(table, expected):
    lists = dict(list(table.to_pandas().groupby("user_id", sort=False)))
    assert list(lists) == [user_id for user_id, answer in expected.items() if len(answer)]
    for user_id, rows in lists.items():
        answer = expected[user_id]
        assert rows["rank"].tolist() == list(range(1, len(answer) + 1))
        assert rows["personalized"].tolist() == [answer.personalized] * len(answer)
        for name in "score", "mean", "p_like":
            assert np.allclose(rows[name], answer.column(name), atol=1e-4)
        assert rows[["item_id", "title"]].values.tolist() == [
            [item["item_id"], item["title"]] for item in answer
        ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 200, "where": {"genres": "Horror"}, "exclude": ["3"]},
        {"repeats": True, "profile": {"age": "18-29"}, "diversity": 0.5},
        {"now": 1.705e9, "sort": "rating", "only": ["1", "2", "3"]},
        {"hide": ["view"], "item_ids": ["7"]},
        {"source": "again"},
    ],
    ids=str,
)
def test_a_table_of_users_gets_each_ones_own_list(model, events, options, monkeypatch):
    monkeypatch.setattr(crowds, "ROWS_A_PART", 250)
    options = {"now": NOW} | options
    expected = {
        str(user_id): model.recommend(own.drop(columns="user_id"), **options)
        for user_id, own in events.groupby("user_id", sort=False)
    }
    assert_lists(model.recommend_table(events, **options), expected)


def test_other_types_of_column_give_the_same_table(trained, events):
    model, timed = trained("ctml-plus"), events.dropna(subset="timestamp")
    expected = model.recommend_table(timed, now=NOW, exclude=["3"])
    for other in (
        pa.table(timed),
        timed.astype({"user_id": float, "item_id": "category", "timestamp": str}),
        timed.assign(timestamp=timed.timestamp.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    ):
        assert model.recommend_table(other, now=NOW, exclude=iter(["3"])) == expected
    assert expected.schema.field("title").type == pa.string()
    assert model.recommend_table(timed[:0]) == expected[:0]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"item_id": ["1"]}, "with user_id and item_id"),
        ({"user_id": [None], "item_id": ["1"]}, "each event needs"),
        ({"user_id": [1, 1], "item_id": ["1", "2"], "rating": [5, 9]}, "item '2' is rated 9"),
        ({"user_id": [1], "item_id": ["1"], "rating": [5], "timestamp": ["soon"]}, "is no time"),
        ({"user_id": [1, "a"], "item_id": ["1", "2"]}, "values of one type"),
    ],
)
def test_a_bad_table_is_refused(trained, columns, message):
    with pytest.raises(UserError, match=message):
        trained("ease").recommend_table(pd.DataFrame(columns))


def test_all_known_users_get_their_own_lists(model, dataset):
    users = KnownUsers(model, dataset)
    expected = {user_id: users.recommend(user_id, 3, now=NOW) for user_id in users.user_ids()}
    assert_lists(users.recommend_all(3, now=NOW), expected)
