"""A log goes in whole, and nothing later changes what a period knew."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_meta import Dataset, UserError
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.event_log import EventLog
from recsys_meta.ids import PLACEHOLDERS, read_id
from recsys_meta.ingest.items.field_values import as_ids
from recsys_meta.schema import Period

DAY = 86_400
START = 19_000 * DAY


def log_of(columns, rows, **options):
    frame = pd.DataFrame(rows, columns=columns.split())
    if "timestamp" not in frame:
        frame["timestamp"] = START + DAY * frame.index
    dataset = Dataset.from_frames(frame, **options)
    return dataset.manifest, EventLog.of(dataset, Period.TEST)


def test_order_lines_keep_their_repeats_amounts_and_sessions():
    rows = [
        ("a", "x", 2, "1"),
        ("a", "y", 1, "1"),
        ("a", "x", -2, "C2"),
        ("b", "x", None, "1"),
        ("b", "x", 3, ""),
    ]
    manifest, log = log_of("CustomerID StockCode Quantity InvoiceNo", rows)
    assert (manifest.scale, manifest.ratings) == (None, 5)
    assert log.liked.tolist() == log.ratings.tolist() == [1, 1, 0, 1, 1]
    np.testing.assert_equal(log.amounts, [2, 1, -2, np.nan, 3])
    assert log.sessions.tolist() == [0, 0, 1, 2, -1]
    assert log.times.tolist() == [START + DAY * day for day in range(5)]
    assert (log.offsets.tolist(), log.kinds.strides) == ([0, 3, 5], (0,))


KINDS = ["View", "addToCart", "add to cart", "Remove-From-Cart", "meh", None, "partially_refunded"]


@pytest.mark.parametrize(
    ("options", "liked", "wanted"),
    [
        ({}, "1110111", "1110111"),
        ({"negative": ["MEH"], "goal": ["add_to_cart"]}, "1110011", "0110000"),
        ({"goal": ["remove from cart"]}, "1111111", "0001000"),
    ],
)
def test_kinds_have_one_spelling_and_a_role(options, liked, wanted):
    manifest, log = log_of("user item event_type", [("u", "x", kind) for kind in KINDS], **options)
    names = [None, *(kind.name for kind in manifest.kinds)]
    assert [names[code] for code in log.kinds][:4] == [
        "view",
        "add_to_cart",
        "add_to_cart",
        "remove_from_cart",
    ]
    assert (log.kinds[5], manifest.kinds[0].events) == (0, 2)
    assert ["".join(map(str, flags.astype(int))) for flags in (log.liked, log.wanted)] == [liked, wanted]


def test_a_kind_that_no_event_has_is_refused():
    with pytest.raises(UserError, match=r"'purchase'.*view"):
        log_of("user item event", [("u", "x", "view")], goal=["purchase"])


def test_stars_on_only_some_events_are_likes_or_negative():
    rows = [("u", "v", "view", None)] * 9 + [("u", stars, "rate", stars) for stars in range(1, 6)]
    manifest, log = log_of("user item event rating", rows)
    assert (manifest.scale, manifest.dropped) == (None, {})
    assert log.ratings.tolist() == [1] * 9 + [0, 0, 1, 1, 1]


@settings(max_examples=15)
@given(
    st.lists(st.tuples(*(st.integers(1, top) for top in (2, 7, 5))), min_size=30, max_size=70), st.booleans()
)
def test_each_period_is_decided_by_its_own_events(rows, stars):
    frame = pd.DataFrame([*rows, (1, 8, 5)], columns=["user", "item", "rating"])
    frame["timestamp"] = START + DAY * frame.index
    if not stars:
        frame["quantity"] = np.where(frame.pop("rating") > 2, 1, -100)  # a return is of everything
    dataset = Dataset.from_frames(frame, min_ratings=2, support=1, scale=(1, 5) if stars else None)

    def standing(events):
        pairs = events.groupby(["user", "item"])
        if stars:
            return pairs.tail(1)
        ends_well = pairs["rating"].transform("last") > 0
        return events[ends_well & (events.rating > 0)].drop_duplicates(["user", "item"])

    events, data = dataset.ratings.to_pandas(), TrainingData.of(dataset)
    expected = standing(events[events.period == 0])
    for name, found in {"item": data.items, "rating": data.ratings}.items():
        np.testing.assert_equal(found, expected[name].to_numpy())
    assert len(data.log.users) == (events.period == 0).sum()
    for period in Period:
        episodes = Episodes.of(dataset, period, data.user_vocabulary)
        users = dataset.episodes.to_pandas().query(f"period == {period}").user
        expected = standing(events[events.period == period])
        for at, user in enumerate(users):
            query = episodes.query_items[episodes.offsets[at] : episodes.offsets[at + 1]]
            assert len(query) and [*episodes.support.items[at], *query] == list(
                expected.item[expected.user == user]
            )


@pytest.mark.parametrize("time", [{}, {"date": "2024-01-01"}])
def test_without_times_the_order_is_drawn_and_ignores_the_files(time):
    frame = pd.DataFrame({"user": np.repeat(range(5), 30), "item": list(range(30)) * 5} | time)
    one, reversed_ = Dataset.from_frames(frame), Dataset.from_frames(frame[::-1])
    assert one.manifest.hash == reversed_.manifest.hash
    orders = one.ratings["item"].to_numpy().reshape(5, 30)
    assert len({tuple(order) for order in orders} - {tuple(range(30))}) == 5
    assert Dataset.from_frames(frame, seed=1).ratings["item"] != one.ratings["item"]


PIECES = ["7", "0", ".0", " ", "\u00a0", "\t", "a", "é", "-", '="', '"', "e+", "٣", *PLACEHOLDERS[1:4]]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), min_size=20, max_size=40))
@settings(max_examples=25)
def test_the_rule_for_ids_is_the_same_in_python_and_in_sql(texts):
    for text, in_sql in zip(texts, as_ids(pa.chunked_array([texts])).to_pylist(), strict=True):
        try:
            assert read_id(text) == in_sql == read_id(in_sql)
        except UserError as error:
            assert in_sql is None or "rounded" in str(error)


def test_ids_as_callers_give_them():
    given = [7, 7.0, np.int64(7), "7.0", " 7\n", '="7"', "007", "Ann\u00a0Lee"]
    assert [read_id(value) for value in given] == ["7"] * 6 + ["007", "Ann Lee"]
    for value in None, True, "", "(not set)", float("nan"), 2.0**60, "1.2E+19", "a\0", "Jos\udce9":
        with pytest.raises(UserError):
            read_id(value)
