"""Old ratings become events, and a model follows the log: on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import sqlalchemy as sa
from alembic import command
from hypothesis import given
from hypothesis import strategies as st

from recsys_meta import Recommender
from recsys_meta.data.scales import converted, ends
from recsys_meta.data.stream import Stream
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.schema import Scale
from recsys_store import stream
from recsys_store.events import Checker
from recsys_store.home import Home

START = 1_600_000_000


def test_old_ratings_get_the_scale_that_they_were_given_on(tmp_path, database_url, films, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _, upgrade=command.upgrade: upgrade(config, "0002"))
        old, tables = Home(tmp_path, database_url), sa.MetaData()
    stars, points = films.manifest.model_dump(mode="json"), films.manifest.model_dump(mode="json")
    points["scale"] = {"levels": list(range(1, 11)), "liked_from": 8}
    rows = {
        "datasets": [
            ("a", "films", "a", False, stars, datetime(2020, 1, 1)),
            ("b", "films", "b", True, points, datetime(2022, 1, 1)),
            ("c", "shop", "c", True, stars | {"scale": None}, datetime(2020, 1, 1)),
        ],
        "ratings": [
            ("films", "ann", "5.0", 5, datetime(2021, 1, 1, 12, 0, 0, 7)),
            ("films", "ann", "2", 5, datetime(2023, 1, 1)),
            ("films", "null", "1e+15", 1, datetime(2023, 1, 1)),
            ("shop", " ann", "1", 1, datetime(2021, 1, 1)),
            ("deleted", "ann", "1", 2, datetime(2021, 1, 1)),
        ],
        "erased_users": [("films", "7.0")],
    }
    with old.database.session() as session:
        tables.reflect(session.connection())
        for name, values in rows.items():
            session.execute(tables.tables[name].insert().values(values))

    home = Home(tmp_path, database_url)
    exported = home.users.export("films", films.manifest.scale).to_pydict()
    assert exported["item_id"] == ["5", "2", "1e+15"]
    assert exported["rating"] == pytest.approx([5, 1 + 3 * 4 / 7, 1])
    assert exported["timestamp"][0] == datetime(2021, 1, 1, 12, 0, 0, 7, UTC)
    assert home.users.export("shop", films.manifest.scale)["rating"].to_pylist() == [5]
    assert home.users.export("deleted", None)["rating"].to_pylist() == [0]
    assert home.users.erased("films") == ["7"]
    home.users.rate("films", "ann", {"5": 9})
    assert [(event.item_id, event.rating) for event in home.users.events("films", "ann", 9)] == [
        ("2", 5),
        ("5", 9),
    ]


scales = st.lists(st.integers(-200, 200), min_size=2, max_size=11, unique=True).flatmap(
    lambda tenths: st.sampled_from(sorted(tenths)[1:]).map(
        lambda liked: Scale(levels=tuple(level / 10 for level in sorted(tenths)), liked_from=liked / 10)
    )
)


@given(scales, scales)
def test_a_conversion_keeps_the_order_and_what_is_liked(source, target):
    levels = np.array(source.levels)
    moved = converted(levels, ends(source), target)
    assert (
        (np.diff(moved) >= 0).all()
        and moved[0] >= np.float32(target.low)
        and moved[-1] <= np.float32(target.high)
    )
    if (source.low, source.high) != (target.low, target.high):
        assert (moved >= np.float32(target.liked_from)).tolist() == (levels >= source.liked_from).tolist()


@pytest.fixture
def trending(personal):
    settled = Stream(np.arange(3), np.arange(3), np.full(3, float(START)), np.zeros(3, bool))
    scorer = replace(personal.scorer, signals=(Trends.count(settled, len(personal.catalogue)),))
    return Recommender(personal.card, personal.catalogue, scorer, lambda: scorer)


def test_a_model_follows_writers_that_race_and_forgets_what_is_deleted(
    tmp_path, database_url, trending, monkeypatch
):
    monkeypatch.setattr(stream, "REPLAY_SHARE", np.inf)
    home, manifest = Home(tmp_path, database_url), trending.card.dataset
    events = [
        {"user_id": at % 40, "item_id": 1 + at % 23, "rating": 1 + at % 5, "timestamp": START - 9 + at}
        for at in range(120)
    ]

    def assert_counts(model, events):
        expected = trending.with_events(events).scorer.signal(Trends).counts
        np.testing.assert_allclose(model.scorer.signal(Trends).counts, expected, rtol=1e-5)

    follower = stream.Follower(home, trending)
    with ThreadPoolExecutor(4) as threads:
        writes = [
            threads.submit(home.events.add, [Checker(dataset).check([event])[0]])
            for event in events
            for dataset in (manifest, manifest.model_copy(update={"name": "another"}))[
                : 1 + event["user_id"] % 2
            ]
        ]
        while not all(write.done() for write in writes):
            follower.catch_up()
    assert_counts(follower.catch_up(), events)
    assert_counts(stream.Follower(home, trending).catch_up(), events)
    home.users.erase(manifest.name, "4")
    assert_counts(follower.catch_up(), [event for event in events if event["user_id"] != 4])


def test_a_changed_catalogue_keeps_the_trends_and_a_late_item_gets_its_events(
    tmp_path, trending, monkeypatch
):
    monkeypatch.setattr(stream, "REPLAY_SHARE", np.inf)
    home, manifest = Home(tmp_path), trending.card.dataset
    events = [{"user_id": at, "item_id": item, "rating": 5} for at in range(9) for item in ("1", "late")]
    home.events.add([Checker(manifest).check(events)[0]])
    follower = stream.Follower(home, trending)
    before = follower.catch_up().scorer.signal(Trends).counts
    with monkeypatch.context() as patch:
        patch.delattr(type(home.events), "between_times")  # nothing is replayed
        home.items.put(manifest.name, "other", {})
        follower.follow_items()
        assert np.array_equal(follower.catch_up().scorer.signal(Trends).counts[:150], before[:150])
    home.items.put(manifest.name, "late", {})
    late = follower.follow_items().catalogue.rows["late"]
    assert follower.catch_up().scorer.signal(Trends).counts[late, -1] > 5
