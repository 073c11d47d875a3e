"""Decayed counts, against a plain loop."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys_meta.data.stream import Stream
from recsys_meta.inference.signals import trends
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.methods.ctml_plus.running_counts import RunningCounts


def stream(count, start=0, seed=0):
    """Each event has a user of its own, and so a weight of 1."""
    items = np.random.default_rng(seed).integers(7, size=count)
    return Stream(start + np.arange(count), items, 1.0 + start + np.arange(count), np.zeros(count, bool))


def by_loop(items, spans):
    counts = np.zeros((8, len(spans)))
    for item in items:
        counts *= np.exp(-1 / spans)
        counts[item] += 1
    return counts


@given(st.integers(1, 400), st.integers(0, 9))
def test_posted_events_count_as_trained_ones_in_any_order_and_parts(count, seed):
    before, after = stream(300), stream(count, 300, seed)
    found = Trends.count(before, 7)
    for part in np.array_split(np.random.default_rng(seed).permutation(count), 3):
        found = found.with_events(Stream(*(column[part] for column in after)))
    np.testing.assert_allclose(found.counts, by_loop([*before.items, *after.items], found.spans), atol=1e-3)


def test_old_events_are_folded_away_without_changing_the_counts(monkeypatch):
    monkeypatch.setattr(trends, "REMEMBERED", 100)
    parts = [stream(80, start, start) for start in range(0, 800, 80)]
    found = Trends.count(parts[0], 7)
    for part in parts[1:]:
        found = found.with_events(part)
        assert len(found.posted.items) <= 100
    np.testing.assert_allclose(
        found.counts, by_loop(np.hstack([p.items for p in parts]), found.spans), atol=1e-3
    )


def test_training_sees_the_counts_that_serving_would_have_had():
    before, after = stream(300), stream(500, 300, 1)
    trained = Trends.count(before, 7)
    running = RunningCounts(trained, after)
    clocks = np.array([0, 1, 77, 500])
    for clock, found in zip(clocks, running.at(clocks, np.r_[np.arange(7), -1]), strict=True):
        served = trained.with_events(Stream(*(column[:clock] for column in after)))
        np.testing.assert_allclose(found, served.counts, atol=1e-3)


def test_one_stray_time_does_not_make_the_trends_fresh():
    found = Trends.count(stream(300), 7).with_events(
        Stream(*np.array([[999], [3]]), np.array([1e9]), np.array([False]))
    )
    assert found.as_of == 300
