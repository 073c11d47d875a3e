"""Faults of an export that show only beside the posted events."""

import time
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import update

from recsys_meta.data.generated_shop import DAY
from recsys_store.events import Checker
from recsys_store.tables import StoredDataset, now
from tests.cli import test_nightly

log, shop = test_nightly.log, test_nightly.shop


def post(shop, rows):
    checker = Checker(shop.home.datasets.load("shop").manifest)
    events = rows[["user_id", "item_id", "event", "timestamp"]].to_dict("records")
    shop.home.events.add([checker.check(events)[0]])


def let_days_pass(shop, days):
    with shop.home.database.session() as session:
        session.execute(update(StoredDataset).values(created_at=now() - timedelta(days)))


def test_a_few_posted_events_do_not_hide_an_export_that_has_stopped(shop):
    let_days_pass(shop, 10)
    post(shop, shop.events[:1].assign(event="view", timestamp=time.time()))
    assert "may have stopped" in shop.night()["reasons"][0]
    assert shop.night("--force")["status"] == "live"
    post(shop, shop.events[1:2].assign(timestamp=time.time()))
    assert shop.night()["status"] == "live"  # it is known by now to be a one-off


def test_posted_events_may_take_the_place_of_an_export(shop):
    let_days_pass(shop, 4)
    post(shop, shop.events[shop.events.day.between(1, 4)])
    assert shop.night()["status"] == "live"


@pytest.mark.parametrize(("shift", "cause"), [(3600, "60 minutes later"), (2, "seconds apart")])
def test_events_that_are_exported_and_posted_under_other_times_are_held_back(shop, shift, cause):
    exported = shop.events[shop.events.day <= 0][-3000:]
    post(shop, exported.assign(timestamp=exported.timestamp + shift))
    [reason] = shop.night()["reasons"]
    assert "both exported and posted" in reason and cause in reason
    assert shop.night("--without-stored")["status"] == "unchanged"


def test_honest_repeats_are_not_taken_for_doubles(shop):
    exported = shop.events[shop.events.day <= 0][-3000:]
    gaps = np.random.default_rng(0).lognormal(np.log(1800), 2, len(exported)).round() + 1
    for gap in gaps, DAY:  # at any time, and as a habit
        post(shop, exported.assign(timestamp=exported.timestamp + gap))
    assert not any("posted" in reason for reason in shop.night()["reasons"])
