"""An event counts for what it says, and a line that is no product for nothing."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_meta import Dataset, UserError, storage
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.event_log import EventLog
from recsys_meta.data.generated_shop import generate_shop
from recsys_meta.data.soundness import breaks, shrinkage
from recsys_meta.data.user_index import UserIndex
from recsys_meta.inference.history.events import Kinds
from recsys_meta.inference.history.posted import read_time
from recsys_meta.inference.history.reading import Reading
from recsys_meta.inference.history.recorded import filed_events
from recsys_meta.ingest.events.pairs import Events, standing
from recsys_meta.ingest.items.non_products import find_by_name
from recsys_meta.metrics.backtest import Backtest
from recsys_meta.schema import EventKind, Period, Scale


def dataset_of(columns, rows, **options):
    return Dataset.from_frames(pd.DataFrame(rows, columns=columns.split()), **options)


@pytest.mark.parametrize(
    ("kinds", "roles", "expected", "has_purchases"),
    [
        ("view teaser", {}, "teaser=taken view=taken", False),
        ("view teaser", {"Teaser": "shown"}, "view=taken teaser=shown", False),
        ("view deal", {"deal": "taken"}, "deal=taken view=interest", True),
        ("view", {"order": "taken"}, "view=interest order=taken", True),
        ("view read", {"view": "interest", "read": "taken"}, "read=taken view=interest", True),
        ("view read", {"read": "taken"}, "read=taken view=taken", False),
        ("impression return", {"impression": "taken"}, "impression=taken return=negative", True),
    ],
)
def test_a_given_role_overrules_the_name(kinds, roles, expected, has_purchases):
    rows = [("u", kind, kind) for kind in kinds.split()]
    manifest = dataset_of("user item event", rows, roles=roles).manifest
    assert " ".join(f"{kind.name}={kind.role}" for kind in manifest.kinds) == expected
    assert manifest.has_purchases == has_purchases


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"roles": {"view": "liked"}}, "choose from shown"),
        ({"roles": {"view": "taken"}, "negative": ["View"]}, "both taken and negative"),
        ({"goal": ["impression"]}, "both shown and a goal"),
        ({"roles": {"view": "shown"}}, "only shown: 2. --role"),
    ],
)
def test_roles_that_cannot_hold_are_refused(options, cause):
    with pytest.raises(UserError, match=cause):
        dataset_of("user item event", [("u", "a", "view"), ("u", "b", "impression")], **options)


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("user item", [()], False),
        ("user item session_id plays", [("s", 3)], False),
        ("user item Quantity", [(2,), (-1,)], True),
        ("user item InvoiceNo", [("C17",)], True),
        ("user item price status", [(250, "completed"), (250, "cancelled")], True),
        ("user item price event", [(250, "view")], False),
    ],
)
def test_order_lines_are_purchases(columns, rows, expected):
    manifest = dataset_of(columns, [("u", at, *row) for at, row in enumerate(rows)]).manifest
    assert manifest.has_purchases == expected
    assert "interest" not in [kind.role for kind in manifest.kinds]


@pytest.fixture(scope="module")
def shop():
    """A shop's log, and the same with impressions, also of items and to users that it lacks."""
    events = generate_shop(150)[0].to_pandas()
    random = np.random.default_rng(0)
    count = 20 * len(events)
    shown = {
        "user_id": [f"c{user}" for user in random.integers(300, size=count)],
        "item_id": [f"p{item}" for item in random.integers(800, size=count)],
        "timestamp": random.choice(events.timestamp, count) + 5,
        "event": "Product List Viewed",
    }
    both = pd.concat([events, pd.DataFrame(shown)], ignore_index=True).sort_values("timestamp", kind="stable")
    return events, both


def test_impressions_change_neither_events_nor_split_nor_backtest(shop):
    plain, shown = map(Dataset.from_frames, shop)
    for table in "ratings", "episodes", "items", "users":
        assert getattr(shown, table) == getattr(plain, table)
    assert shown.manifest.cuts == plain.manifest.cuts
    assert shown.manifest.dropped["only shown"].rows == len(shop[1]) - len(shop[0])
    assert shown.manifest.kinds[-1] == EventKind(
        name="product_list_viewed", events=0, role="shown", goal=False
    )
    assert Backtest(plain).cases["returning"]
    np.testing.assert_equal(dict(Backtest(shown).cases), dict(Backtest(plain).cases))


def test_events_without_a_kind_stay_goals_beside_impressions():
    dataset = dataset_of("user item event", [("u", "a", None), ("u", "b", "impression")])
    assert EventLog.of(dataset, Period.TEST).wanted.tolist() == [True]


def test_impressions_that_format_2_stored_are_not_read_and_not_missed(shop, tmp_path):
    Dataset.from_frames(shop[1], roles={"product_list_viewed": "taken"}).save(tmp_path / "new")
    with storage.writing(tmp_path / "old", "dataset") as draft:
        for file in (tmp_path / "new").glob("*.parquet"):
            file.rename(draft / file.name)
        stored = json.loads((tmp_path / "new" / "manifest.json").read_text())
        for kind in stored["kinds"]:
            kind["negative"] = kind.pop("role") == "negative"
        (draft / "manifest.json").write_text(json.dumps(stored))
    old, tonight = Dataset.load(tmp_path / "old"), Dataset.from_frames(shop[1])
    assert len(old.ratings) == old.manifest.ratings == len(shop[0])
    assert len(UserIndex.write(tmp_path / "old", tmp_path / "index").records) == len(shop[0])
    assert len(old.episodes) == sum(old.manifest.episodes.values()) > 0
    users = old.ratings["user"].to_numpy()
    for episode in old.episodes.to_pylist():
        assert set(users[episode["start"] : episode["stop"]]) == {episode["user"]}
    on_record = type(old.manifest).model_validate(stored)
    assert not [*shrinkage(tonight, old), *breaks(tonight, old), *shrinkage(tonight, on_record)]
    assert list(shrinkage(replace(tonight, manifest=tonight.manifest.model_copy(update={"ratings": 9})), old))


NO_PRODUCTS = {
    "X1": "Shipping & Handling",
    "X2": "Next Day Delivery",
    "X3": "PACKING CHARGE",
    "X4": "Acme Gift Voucher £20.00",
    "X5": "Versandkosten",
    "SHIPPING-2": "UPS Ground",
    "MAN": "Manual",
    "EB": "eBay commission",
    "POST": "POST",
}
PRODUCTS = {
    "1": "Postage stamp mug",
    "2": "French carriage lantern",
    "3": "Teapot with free postage",
    "4": "Manual",
    "5": "Kleine Fee",
    "6": "Birthday gift card",
    "7": "USB charger",
    "8": "Cash card",
    "9": "Extra",
    "post": "Fence post",
}


def test_only_lines_that_are_plainly_no_products_are_known_by_name():
    both = NO_PRODUCTS | PRODUCTS
    found = find_by_name(pa.table({"item_id": list(both), "title": list(both.values())}))
    assert found["item_id"].to_pylist() == list(NO_PRODUCTS)
    vouchers = {"item_id": ["1", "2", "3"], "title": ["Voucher 10", "Voucher 20", "Envelope"]}
    assert not find_by_name(pa.table(vouchers))


def test_postage_is_set_aside_and_no_night_misses_it(shop):
    events = shop[0].assign(event=shop[0].event.replace("purchase", "order"))
    postage = events.assign(item_id="p9000")
    items = pd.DataFrame({"item_id": [*events.item_id.unique(), "p9000", "p9001"], "title": "Mug"})
    items.iloc[-2:, 1] = "Postage", "Bank charges"
    log = pd.concat([events, postage], ignore_index=True)
    tonight = Dataset.from_frames(log, items)
    assert tonight.manifest.not_products == ("p9000", "p9001")
    assert "p9000 (Postage)" in " ".join(tonight.manifest.notes)
    assert tonight.items["item_id"].to_pylist() == sorted(set(events.item_id), key=lambda id: (len(id), id))
    assert sum(kind.events for kind in tonight.manifest.kinds) == tonight.manifest.ratings == len(events)
    before = Dataset.from_frames(log, items, products=["p9000"], not_products=["p1"])
    assert before.manifest.not_products == ("p1", "p9001")
    assert not [*shrinkage(tonight, before), *breaks(tonight, before), *shrinkage(tonight, before.manifest)]


def test_a_film_may_be_called_delivery():
    rows = [("u", 1, "Delivery", "watch"), ("u", 2, "Up", "watch"), ("u", 3, "Her", "watch")]
    assert dataset_of("user item title event", rows).manifest.items == 3


def test_a_partial_return_is_no_rejection():
    rows = [("u", "stand", 324, 1), ("u", "stand", -7, 2), ("u", "jug", 2, 3), ("u", "jug", -2, 4)]
    dataset = dataset_of("user item quantity timestamp", rows)
    assert dataset.items["item_id"].take(TrainingData.of(dataset, Period.TEST).items).to_pylist() == ["stand"]


KINDS = [EventKind(name=role, events=1, role=role, goal=True) for role in ("interest", "taken", "negative")]
AMOUNTS = st.sampled_from([np.nan, 0, 0.1, 0.3, 1, 2, 5, -0.1, -1, -2, -5])


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3), AMOUNTS), min_size=1, max_size=20), st.booleans()
)
def test_training_keeps_the_pairs_that_serving_reads(rows, rated):
    items, codes, amounts = map(np.array, zip(*rows, strict=True))
    ratings = np.where((codes == 3) | (amounts < 0), 0, 1).astype(np.float32)
    users, amounts = np.zeros(len(rows), int), amounts.astype(np.float32)
    stands = standing(users, Events(items, ratings, codes, amounts), KINDS, rated)

    scale = Scale(levels=(0, 1), liked_from=1) if rated else None
    records = Kinds(KINDS).templates(KINDS).take(codes)
    events = filed_events(records, items, ratings, np.arange(len(rows), dtype=float), amounts, rated)
    speaks = Reading(scale, False).judge(events).speaks
    assert sorted(items[stands & (ratings > 0)]) == sorted(items[speaks & (ratings > 0)])


def test_digits_are_a_date_as_in_a_file():
    day = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
    assert [read_time(given, "now") for given in ("20260302", 20260302, "20260302000100")] == [
        day,
        day,
        day + 60,
    ]
    assert [read_time(given, "now") for given in ("1772409600", 20261399, 7)] == [1772409600, 20261399, 7]
