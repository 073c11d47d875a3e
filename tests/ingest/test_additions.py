"""Stored events join the files' rows, whichever columns either has, and never stop a job."""

from datetime import datetime

import numpy as np
import pyarrow as pa

from recsys_meta import Dataset
from recsys_meta.ingest.building import build
from recsys_meta.ingest.engine import connect
from recsys_meta.ingest.events.additions import Additions
from recsys_meta.ingest.events.cleaning import positioned
from recsys_meta.ingest.items.fields import SideTable
from recsys_meta.ingest.settings import Settings

DAYS = [datetime(2024, 1, day) for day in range(1, 9)]
FILES = {"user_id": ["a", "a"], "item_id": ["1", "2"], "timestamp": DAYS[:2]}


def joined(files, stored, erased=()):
    stored = stored | {"stored_id": np.arange(len(stored["user_id"])) + 1}
    additions, sides = (
        Additions(erased, lambda _: pa.table(stored)),
        map(SideTable.nothing, ("item_id", "user_id")),
    )
    with connect() as database:
        raw = database.from_arrow(positioned(pa.table(files), np.arange(2)))
        dataset = Dataset(*build(database, [raw], ["row"], *sides, Settings("test"), additions=additions))
    return dataset, {reason: found.rows for reason, found in dataset.manifest.dropped.items()}


def test_ids_that_an_earlier_release_stored_neither_block_nor_enter_the_catalogue():
    stored = {
        "user_id": ["a", "1e+9", " b", "c", "gone"],
        "item_id": ["1.0", "1", "2", "3", "1"],
        "timestamp": DAYS[2:7],
    }
    dataset, dropped = joined(FILES, stored, erased=[" gone"])
    assert dropped == {"erased user": 1, "rounded id": 1, "unknown item": 1}
    assert (dataset.items["item_id"].to_pylist(), dataset.users["user_id"].to_pylist()) == (
        ["1", "2"],
        ["a", "b"],
    )


def test_an_event_that_the_files_hold_counts_once():
    stored = FILES | {"event": ["add_to_cart", "return"], "amount": [None, 2.0]}
    dataset, dropped = joined(FILES | {"event": ["addToCart", "buy"]}, stored)
    assert (dropped, dataset.ratings["rating"].to_pylist()) == ({"already in the files": 1}, [1, 1, 0])


def test_on_a_scale_a_starless_event_is_left_out_unless_it_is_negative():
    stored = FILES | {"timestamp": DAYS[2:4], "rating": [None, None], "event": ["view", "Dislike"]}
    dataset, dropped = joined(FILES | {"rating": [1, 5]}, stored)
    assert (dropped, dataset.ratings["rating"].to_pylist()) == (
        {"missing or unreadable rating": 1},
        [1, 5, 1],
    )


def test_files_without_times_stay_so():
    dataset, _ = joined({"user_id": ["a", "a"], "item_id": ["1", "2"]}, FILES | {"rating": [0, 4]})
    assert (dataset.ratings["timestamp"].null_count, dataset.manifest.cuts) == (4, None)
    assert sorted(dataset.ratings["rating"].to_pylist()) == [0, 1, 1, 1]
