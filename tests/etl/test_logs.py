"""The logs and feeds that shops have: flat, nested, oddly named, and with numbers as people write them."""

import json
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_etl import job, table
from recsys_etl.stored import Stored
from recsys_meta import Dataset, UserError
from recsys_meta.ingest.columns.picking import ColumnNames
from recsys_meta.ingest.items.field_values import as_cells, as_numbers
from recsys_meta.ingest.settings import Settings
from recsys_meta.visitors import Link

RANDOM = np.random.default_rng(0)
LOG = pd.DataFrame({"user_id": RANDOM.integers(12, size=90), "item_id": RANDOM.integers(100, 110, size=90)})
TIMES = pd.date_range("2024-03-01", periods=len(LOG), freq="13h")


def run(path, stored=None, settings=None, **options):
    return job.run(table.read([path], **options), settings or Settings("log"), stored)


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def events_of(dataset):
    users, items = dataset.users["user_id"], dataset.items["item_id"]
    pairs = users.take(dataset.ratings["user"]).to_pylist(), items.take(dataset.ratings["item"]).to_pylist()
    return " ".join(map("".join, zip(*pairs, strict=True)))


@pytest.mark.parametrize("items", [None, "flat.csv", "copy.csv"])
def test_a_flat_table_describes_its_items_and_nothing_of_its_users(put, items):
    flat = LOG.assign(
        brand="brand " + (LOG.item_id % 3).astype(str),
        price=(LOG.item_id - 90).astype(str) + ".50 EUR",
        prod_name="Thing " + LOG.item_id.astype(str),
        country=np.where(LOG.user_id == 3, "France", "Wales"),
        email=LOG.user_id.astype(str) + "@example.org",
        page=RANDOM.choice(["home", "sale"], len(LOG)),
    )
    paths = {name: put(name, flat.to_csv(index=False)) for name in ("flat.csv", "copy.csv")}
    first = run(paths["flat.csv"], items=paths.get(items)).items.to_pylist()[0]
    assert first == {"item_id": "100", "title": "Thing 100", "brand": "brand 1", "price": 10.5}
    assert Dataset.from_frames(flat, flat if items else None).items.to_pylist()[0] == first


def test_a_visitor_belongs_to_whoever_first_logged_in(put):
    rows = [
        ("v", "", "A"),
        ("v", "ann", "B"),
        ("v", "bob", "C"),
        ("v", "", "D"),
        ("w", "", "E"),
        ("", "", "F"),
    ]
    rows += [("x", "", "G"), ("", "y", "H")]
    log = pd.DataFrame(rows, columns=["visitor_id", "customer_id", "sku"]).assign(time=TIMES[:8])
    path = put("log.csv", log[::-1].to_csv(index=False))
    assert events_of(run(path)) == "wE xG yH annA annB annD bobC"
    links = [Link("v", "bob"), Link("x", "cy"), Link("y", "cy")]
    assert events_of(run(path, Stored(links=links))) == "wE cyG cyH annB bobA bobC bobD"
    assert events_of(run(path, Stored(erased=["ann"]))) == "wE xG yH bobC"


def test_a_visit_stands_in_for_a_missing_user():
    rows = [(visit, "NA", "A") for visit in range(1, 12)] + [(1, "2", "B")]
    dataset = Dataset.from_frames(pd.DataFrame(rows, columns=["sessionId", "userId", "itemId"]))
    assert (dataset.manifest.ratings, dataset.manifest.users) == (12, 11)
    assert {"2A", "2B", "visitor:2A"} < set(events_of(dataset).split())


ORDERS = [
    {
        "customer": {"id": "u"},
        "placed": "2024-03-01",
        "lines": [{"sku": "A", "qty": 2}, {"sku": "B", "qty": 3}],
    },
    {"customer": {"id": "v"}, "placed": "2024-03-02", "lines": []},
    {"customer": {"id": "v"}, "placed": "2024-03-03", "lines": [{"sku": "A", "qty": 1}]},
]


@pytest.mark.parametrize("form", ["lines", "array", "parquet", "frame"])
def test_nested_records_give_an_event_for_each_entry(put, form):
    path = put("orders", json.dumps(ORDERS, indent=1) if form == "array" else lines_of(ORDERS))
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(ORDERS), path)
    dataset = Dataset.from_frames(pd.DataFrame(ORDERS)) if form == "frame" else run(path)
    assert (events_of(dataset), dataset.ratings["amount"].to_pylist()) == ("uA uB vA", [2, 3, 1])
    assert dataset.ratings["timestamp"][2].as_py() == datetime(2024, 3, 3)
    assert dataset.manifest.dropped["missing item"].rows == 1


def test_an_array_is_read_a_block_at_a_time(put):
    records = [{"user": "u", "item": number, "note": "]" * 500} for number in range(1_500)]
    path = put("long.json", json.dumps(records, indent=1))
    assert len(table.read([path]).seen["ratings"]) < run(path).manifest.ratings == len(records)


def test_several_ids_in_a_cell_are_several_events_or_stop_the_job(put):
    baskets = [{"user": "u", "basket": ["A", "B"]}, {"user": "v", "basket": ["B"]}]
    assert "vB" in events_of(run(put("b.jsonl", lines_of(baskets)), names=ColumnNames(item="basket")))
    shown = [
        " ".join(f"N{item}-{int(not at)}" for at, item in enumerate(RANDOM.choice(20, 3))) for _ in TIMES
    ]
    with pytest.raises(UserError, match="holds several ids"):
        Dataset.from_frames(LOG.assign(item_id=shown))
    for ids in "Smith, Ann " + LOG.item_id.astype(str), "978 3 " + LOG.item_id.astype(str):
        assert Dataset.from_frames(LOG.assign(item_id=ids)).manifest.items == 10


@pytest.mark.parametrize("kinds", [{"event": "interaction", "type": None}, {"what": None}])
def test_the_kind_is_the_column_that_varies(kinds):
    deeds = RANDOM.choice(["click", "purchase", "dislike"], len(LOG))
    log = LOG.assign(**{name: value or deeds for name, value in kinds.items()})
    assert [kind.role for kind in Dataset.from_frames(log).manifest.kinds] == [
        "interest",
        "negative",
        "taken",
    ]


def test_a_flag_that_is_named_like_a_negative_kind_marks_such_events():
    log = LOG.assign(skipped=RANDOM.random(len(LOG)) < 0.6, shuffle=True, is_deleted=LOG.item_id == 100)
    assert Dataset.from_frames(log).ratings["rating"].to_numpy().sum() == (~log.skipped).sum()


def test_the_only_column_of_events_dates_is_the_time():
    birthdays = pd.Timestamp("1990-01-01") + pd.to_timedelta(LOG.user_id, "D")
    log = LOG.assign(t_dat=TIMES.strftime("%m/%d/%Y"), born=birthdays, AMOUNT=RANDOM.integers(1, 5, len(LOG)))
    dataset = Dataset.from_frames(log.assign(SALES_PRICE=LOG.index * 3))
    assert (dataset.manifest.cuts[0].year, dataset.manifest.scale) == (2024, None)
    assert dataset.ratings["amount"].to_numpy().sum() == log.AMOUNT.sum()


def test_times_may_count_days(put):
    path = put("days.csv", LOG.assign(DAY=LOG.index).to_csv(index=False))
    dataset = run(path, settings=Settings("log", time_unit="days"), names=ColumnNames(time="DAY"))
    assert np.ptp(dataset.ratings["timestamp"].to_numpy()) == timedelta(days=len(LOG) - 1)
    with pytest.raises(UserError, match="--time-unit needs"):
        run(path, settings=Settings("log", time_unit="days"))


def test_hours_with_a_long_tail_are_amounts():
    hours = np.r_[np.geomspace(0.1, 9, 70), np.geomspace(10, 90, 17), 120, 600, 2_000].round(1)
    assert Dataset.from_frames(LOG.assign(value=hours), columns={"rating": "value"}).manifest.scale is None


def items_of(put, content, **options):
    dataset = run(put("log.csv", "user,item\nu,1\nu,2\n"), items=put("items.csv", content), **options)
    return dataset.items.to_pydict() | {"unlisted": dataset.unlisted}


def test_a_code_is_no_number_and_the_most_telling_name_is_the_title(put):
    rows = "".join(f"{item},Dept {item % 2},{1600 + item % 2},Thing {item}\n" for item in range(1, 5))
    items = items_of(put, f"item,department_name,department_no,prod_name\n{rows}")
    assert (items["title"][0], items["department_no"][0]) == ("Thing 1", "1601")


def test_a_word_has_one_spelling_and_a_code_keeps_its_own(put):
    items = items_of(put, "item,category,size\n1,HALL,m\n2,Hall,M\n3,Hall.,M\n4,Hall,\n")
    assert (items["category"], items["size"]) == (["Hall"] * 4, ["m", "M", "M", None])


def test_drafts_are_not_offered_and_an_apostrophe_is_no_part_of_an_id(put):
    content = "item,title,status\n'1,Mug,active\n'2,Jug,archived\n3,Pot,Draft\n"
    items = items_of(put, content)
    assert (items["item_id"], items["title"][0], items["unlisted"]) == (["1", "2"], "Mug", ["2"])
    assert items_of(put, content, kinds={"status": "single"})["unlisted"] == []


@pytest.mark.parametrize(
    "content",
    [
        "timestamp,item,property,value\n9,1,stock,0\n5,1,stock,7\n5,1,shelf,b\n2,1,shelf,a\n3,2,stock,4\n",
        "item,stock,shelf,updated_at\n1,0,b,2024-03-09\n1,7,a,2024-03-05\n2,4,,2024-03-03\n2,4,c,2024-03-01\n",
    ],
)
def test_of_dated_rows_the_newest_counts(put, content):
    items = items_of(put, content)
    assert (items["stock"], items["shelf"]) == ([0, 4], ["b", None])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12.50 USD", "EUR 1,200", "-$3", "(£2.5)", "SKU 12"], [12.5, 1200, -3, -2.5, None]),
        (["1.500", "2,5 zł", "1.200.000", "3-"], [1500, 2.5, 1_200_000, -3]),
        (["1.500", "150"], [1500, 150]),
        (["1.500", "0.250", "3"], [1.5, 0.25, 3]),
        (["1,500", "0,250"], [1.5, 0.25]),
        (["1'200.50", "1,00,000", "0:03:20"], [1200.5, 100_000, 200]),
    ],
)
def test_amounts_and_fields_are_read_by_one_rule(cells, numbers):
    assert as_numbers(as_cells(cells)).to_pylist() == numbers
    log = pd.DataFrame({"user": "u", "item": range(len(cells)), "qty": cells, "time": TIMES[: len(cells)]})
    dataset = Dataset.from_frames(log)
    np.testing.assert_equal(dataset.ratings["amount"].to_numpy(), np.array(numbers, float))
    assert ("no numbers, and are read as missing: 1" in " ".join(dataset.manifest.notes)) == (None in numbers)


def test_the_tables_other_columns_show_its_decimal_mark(put):
    assert items_of(put, "item;price;stock\n1;4,50;1.250\n2;3,00;2.125\n")["stock"] == [1250, 2125]
    events = run(put("orders.csv", "user;item;qty;price\nu;1;1.250;4,50\n"))
    assert events.ratings["amount"].to_pylist() == [1250]


def test_values_of_sql_types(put):
    """As the drivers of PostgreSQL and MySQL give them, and as Parquet holds them."""
    columns = {
        "user_id": [Decimal("1.00")] * 3,
        "item_id": [Decimal("10.00"), Decimal("20.00"), Decimal("1.50")],
        "watch_time": [timedelta(days=1, seconds=5)] * 3,
        "timestamp": list(TIMES[:3]),
    }
    flags = [b"\x00", b"\x01", b"\x00"], ["0000-00-00 00:00:00", "2024-03-09 10:00:00", "0000-00-00"]
    for convert, cancelled in (as_cells, flags[0]), (as_cells, flags[1]), (pa.array, flags[0]):
        cells = {name: convert(values) for name, values in (columns | {"cancelled": cancelled}).items()}
        dataset = Dataset.from_frames(pa.table(cells))
        assert events_of(dataset) == "110 120 11.50"
        assert dataset.ratings.select(["rating", "amount"]).to_pydict() == {
            "rating": [1, 0, 1],
            "amount": [86_405] * 3,
        }
