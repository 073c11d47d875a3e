"""The queue of renewals, its leases, and when runs are due."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select

from recsys_meta.errors import ConflictError
from recsys_meta.schema import Manifest
from recsys_store.dataset_summaries import summarize_renewal
from recsys_store.events import Checker
from recsys_store.home import Home
from recsys_store.renewals import RUNS_KEPT, Outcome
from recsys_store.starting import start_empty
from recsys_store.tables import StoredDataset, StoredRenewal, StoredTrainer, now

FAILED = Outcome(status="failed", reasons=["no disk"])
LIVE = Outcome(status="live")


@pytest.fixture(params=["sqlite", "pgbouncer"])
def home(request, tmp_path):
    home = Home(tmp_path, request.getfixturevalue("pgbouncer") if request.param == "pgbouncer" else None)
    start_empty(home, "shop")
    return home


def let_pass(home, **span):
    """As if all had happened so much earlier."""
    with home.database.session() as session:
        for table in StoredRenewal, StoredTrainer, StoredDataset:
            for row in session.scalars(select(table)):
                for name in "requested_at", "started_at", "seen_at", "ended_at", "created_at":
                    if moment := getattr(row, name, None):
                        setattr(row, name, moment - timedelta(**span))


def post(home, first, last, dataset="shop"):
    checker = Checker(Manifest.model_validate(home.datasets.get(dataset).manifest))
    home.events.add([checker.check([{"user_id": user, "item_id": "a"} for user in range(first, last)])[0]])


def due_run(home):
    home.schedules.queue_due()
    return home.renewals.take_next()


def test_of_many_replicas_one_gets_the_due_run(home):
    start_empty(home, "news")
    let_pass(home, hours=25)
    replicas = [Home(*home.arguments) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        [first] = filter(None, threads.map(due_run, replicas))
        running = home.renewals.get(first.run_id).dataset
        assert home.renewals.take_now(running, force=False) is None
        first.end(LIVE)
        [second] = filter(None, threads.map(due_run, replicas))
    second.end(LIVE)
    assert [len(home.renewals.of_dataset(name)) for name in ("shop", "news")] == [1, 1]
    assert due_run(home) is None


def test_a_silent_run_goes_to_another_and_its_holder_is_shut_out(home):
    run = home.renewals.request("shop")
    assert home.renewals.request("shop").id == run.id
    first = home.renewals.take_next()
    let_pass(home, seconds=10)
    first.confirm()
    let_pass(home, seconds=10)
    assert home.renewals.take_next() is None
    let_pass(home, seconds=10)
    second = home.renewals.take_next()
    with pytest.raises(ConflictError):
        first.confirm()
    first.end(FAILED)
    assert (second.run_id, home.renewals.get(run.id).status) == (run.id, "running")

    let_pass(home, seconds=20)
    third = home.renewals.take_next()
    let_pass(home, seconds=20)
    assert (home.renewals.take_next(), home.renewals.get(run.id).status) == (None, "failed")
    by_cron = home.renewals.take_now("shop", force=False)
    with pytest.raises(ConflictError):
        third.confirm()

    later = home.renewals.request("shop")
    assert home.renewals.take_next() is None
    home.datasets.delete("shop")
    with pytest.raises(ConflictError):
        by_cron.confirm()
    assert later.status == "waiting" and home.renewals.take_next() is None


def test_nightly_shuts_out_a_silent_trainer_whose_run_then_waits(home):
    run = home.renewals.request("shop")
    silent = home.renewals.take_next()
    let_pass(home, seconds=20)
    by_cron = home.renewals.take_now("shop", force=False)
    with pytest.raises(ConflictError):
        silent.confirm()
    by_cron.end(LIVE)
    assert home.renewals.take_next().run_id == run.id


def test_runs_are_daily_and_sooner_while_the_data_doubles(home):
    start_empty(home, "other", renew=False)
    post(home, 0, 500, "other")
    stored = 0
    for doubled in 100, 200, 400:
        post(home, stored, doubled - 1)
        let_pass(home, hours=1)
        assert due_run(home) is None
        post(home, doubled - 1, stored := doubled)
        due_run(home).end(Outcome(status="too little data"))
    post(home, 400, 800)
    assert due_run(home) is None  # it rests first
    let_pass(home, minutes=1)
    due_run(home).end(LIVE)
    let_pass(home, hours=23)
    assert due_run(home) is None
    let_pass(home, hours=1)
    due_run(home).end(LIVE)
    home.schedules.change("shop", renew=False)
    let_pass(home, days=2)
    assert due_run(home) is None


def test_failures_are_tried_again_ever_later(home):
    let_pass(home, days=1)
    for minutes in 1, 4, 16, 64, 256, 1024, 1440, 1440:
        due_run(home).end(FAILED)
        home.renewals.announce_trainer("one")
        renewal = summarize_renewal(home, home.datasets.get("shop"))
        assert renewal.next_at - renewal.last.ended_at == timedelta(minutes=minutes)
        assert renewal.attention == ["The last renewal failed: no disk."]
        let_pass(home, minutes=minutes - 0.5)
        assert due_run(home) is None
        let_pass(home, minutes=0.5)
    due_run(home).end(LIVE)
    [trouble] = summarize_renewal(home, home.datasets.get("shop")).attention
    assert "no server can train" in trouble
    home.renewals.announce_trainer("one")
    renewal = summarize_renewal(home, home.datasets.get("shop"))
    assert renewal.attention == [] and renewal.next_at > now() + timedelta(hours=23)


def test_only_the_latest_runs_are_kept(tmp_path):
    start_empty(home := Home(tmp_path), "shop")
    for _ in range(RUNS_KEPT + 2):
        home.renewals.take_now("shop", force=False).end(LIVE)
    assert [run.id for run in home.renewals.of_dataset("shop")] == list(range(RUNS_KEPT + 2, 2, -1))
