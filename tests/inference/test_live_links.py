"""Pairs against a plain loop, and what they do to the lists of the starter and of the default model."""

import time
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_meta import Recommender
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.stream import LONG_VISIT, VISIT_GAP, Stream
from recsys_meta.inference.signals import live_links, pairs
from recsys_meta.inference.signals.forecast import Forecast
from recsys_meta.inference.signals.live_links import LiveLinks
from recsys_meta.inference.signals.pairs import STRENGTH, USERS, VISITS
from recsys_meta.methods.starter import starter, with_starting_signals
from recsys_meta.schema import Period

NEWS = {name: {"title": name} for name in ("flood", "dam", "match", "derby", "vote", "poll")}


def stream(users, items, times=None):
    times = 1.0 + np.arange(len(users)) if times is None else times
    return Stream(np.array(users), np.array(items), times, np.zeros(len(users), bool))


def random_stream(count, seed, users=5, items=50):
    random = np.random.default_rng(seed)
    times = random.choice([1.0, VISIT_GAP], count, p=[0.97, 0.03]).cumsum()
    return stream(random.integers(users, size=count), random.integers(items, size=count), times)


def by_pair(links, column):
    offsets, targets, counts, _ = links.pairs
    sources = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    return dict(zip(zip(sources, targets, strict=True), counts[:, column], strict=True))


def by_loop(events):
    firsts, counts = defaultdict(dict), defaultdict(lambda: np.zeros(3))
    for user, item, moment, _ in zip(*events, strict=True):
        firsts[user].setdefault(item, moment)
    for own in firsts.values():
        visit = np.r_[0, np.diff(list(own.values())) > VISIT_GAP].cumsum()
        for here, source in enumerate(own):
            for there, target in enumerate(own):
                if 0 < abs(there - here) <= pairs.REACH:
                    worth = pairs.BACKWARD if there < here else pairs.NEXT if there == here + 1 else 1
                    others = np.sum(visit == visit[there]) - 1
                    counts[source, target] += (
                        worth / (1 + others / LONG_VISIT),
                        1,
                        visit[here] == visit[there],
                    )
    return counts


@given(st.integers(1, 400), st.integers(0, 9))
def test_pairs_are_those_of_a_loop_in_any_order_and_parts(count, seed):
    events, links = random_stream(count, seed), LiveLinks(0)
    for part in np.array_split(np.random.default_rng(seed).permutation(count), 3):
        links = links.with_events(events.select(part))
    for column in STRENGTH, USERS, VISITS:
        expected = {pair: counts[column] for pair, counts in by_loop(events).items()}
        assert by_pair(links, column) == pytest.approx(expected, rel=1e-4)


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(live_links, "MOST_POSTED", 50)
    monkeypatch.setattr(live_links, "SETTLED_AT_ONCE", 40)


def test_settling_loses_no_user_and_counts_none_twice(small):
    events, links = random_stream(600, 0), LiveLinks(0)
    for part in np.array_split(np.arange(600), 37):
        links = links.with_events(events.select(part))
    assert len(links.posted.times) <= 50
    for column in USERS, VISITS:
        assert by_pair(links, column) == {pair: counts[column] for pair, counts in by_loop(events).items()}
    assert by_pair(links, STRENGTH) == by_pair(LiveLinks(0).with_events(events), STRENGTH)


def test_memory_is_bounded_and_the_strongest_pairs_stay(small, monkeypatch):
    monkeypatch.setattr(live_links, "MOST_PAIRS", 500)
    monkeypatch.setattr(live_links, "REMEMBERED", 200)
    items = np.random.default_rng(0).integers(2, 5_000, size=(1_000, 3))
    items[:, 0], items[:200:4, 1] = 0, 1
    events = stream(np.arange(1_000).repeat(3), items.ravel())
    links = LiveLinks(0).with_events(events)
    assert len(links.settled.targets) <= 500 and len(links.remembered.times) <= 200
    assert np.diff(links.pairs.offsets).max() == pairs.MOST_TARGETS
    assert by_pair(links, USERS)[0, 1] == 50


def test_a_merged_visitor_is_one_user_also_after_settling(small):
    others = stream(np.arange(100, 200), np.full(100, 9), 10.0 + np.arange(100))
    later = stream([2, 2, 2], [0, 1, 3], 200.0 + np.arange(3))
    merge = np.array([1]), np.array([2])
    settled = LiveLinks(0).with_events(stream([1, 1], [0, 1])).with_events(others)
    posted = LiveLinks(0).with_events(stream([1, 1], [0, 1])).with_events(later)
    assert by_pair(posted, USERS)[0, 1] == by_pair(settled.with_events(later), USERS)[0, 1] == 2
    for links in posted.with_merges(*merge), settled.with_merges(*merge).with_events(later):
        assert by_pair(links, USERS)[0, 1] == by_pair(links, USERS)[0, 3] == 1


def test_a_user_of_the_dataset_cannot_be_the_second_of_their_own_pair():
    links = LiveLinks.count(stream([1, 1], [0, 1]), since=2)
    assert not len(links.with_events(stream([7, 7], [0, 1], np.array([3.0, 4]))).companions(0, USERS)[0])


def test_the_forecast_finds_how_fast_things_change():
    random, users = np.random.default_rng(0), np.arange(6_000)
    steady = random.zipf(1.3, 6_000) % 300
    passing = users // 60 + random.integers(3, size=6_000)
    slow, fast = (Forecast.of(Stream(), 300).with_events(stream(users, items)) for items in (steady, passing))
    assert fast.features[:90].max() < 0.5 * fast.features.max()  # though each was as popular in its day
    assert fast.features.argmax() >= 99 and slow.features.argmax() == 1
    assert Forecast.of(stream(users, passing), 300).features == pytest.approx(fast.features, abs=1)


@pytest.fixture(scope="module", params=["starter", "ctml-plus"])
def fresh(request, trained, dataset):
    """With some items that came after training, and have no word in common."""
    return (starter(dataset) if request.param == "starter" else trained(request.param)).with_items(NEWS)


def readers(count, *items, name="reader", **more):
    return [
        {"user_id": f"{name} {items} {user}", "item_id": item, "rating": 5} | more
        for user in range(count)
        for item in items
    ]


def lead(model, ratings=None):
    """Of "dam" over "derby", by default for a reader of "flood"."""
    listed = model.recommend(ratings or {"flood": 5}, only=list(NEWS))
    scores = {each["item_id"]: each["score"] for each in listed}
    return scores["dam"] - scores["derby"]


def test_a_new_item_is_recommended_with_what_its_readers_also_read(fresh, tmp_path):
    model = fresh.with_events(readers(8, "flood", "dam") + readers(12, "match", "derby"))
    model.save(tmp_path / "model")
    for each in model, Recommender.load(tmp_path / "model"):
        assert each.recommend({"flood": 5}, k=1).item_ids == ["dam"]
        assert each.recommend({"match": 5}, k=1).item_ids == ["derby"]
        assert each.similar("flood", k=1).item_ids == each.together("flood").item_ids == ["dam"]
    [mine], [basket] = (
        model.lists([{"source": source, "k": 1}], ratings, item_ids=about)[0]
        for source, ratings, about in [("for_you", {"flood": 5}, None), ("together", {}, ["flood"])]
    )
    assert (mine["reason"]["type"], mine["reason"]["item_id"]) == ("history", "flood")
    assert (basket["item_id"], basket["reason"]["type"]) == ("dam", "together")
    assert lead(model, {"flood": 1}) < lead(model, {"poll": 1}) - 0.3


def test_with_repeats_an_own_item_comes_before_what_it_links_to(dataset):
    events = readers(8, "flood", "dam") + readers(24, "flood") + readers(12, "match", "derby")
    model = starter(dataset).with_items(NEWS).with_events(events)
    assert model.recommend({"flood": 5}, k=1).item_ids == ["dam"]
    assert model.recommend({"flood": 5}, k=1, repeats=True).item_ids == ["flood"]


def test_items_of_different_visits_are_linked_but_not_together(fresh):
    earlier = time.time() - 2 * VISIT_GAP
    events = readers(8, "flood", "dam") + readers(8, "derby")
    model = fresh.with_events(
        [each | {"timestamp": earlier} if each["item_id"] == "flood" else each for each in events]
    )
    assert lead(model) > lead(fresh) + 1 and not model.together("flood").item_ids


@pytest.mark.parametrize(
    "events",
    [
        readers(1, "flood", "dam") * 500,
        readers(20, "flood", "dam", rating=1),
        readers(20, "flood", "dam", rating=None, event="impression"),
        readers(20, "flood", "dam", rating=None, event="dislike"),
        readers(20, "flood", "dam", timestamp=time.time() + 86_400),
        readers(20, "flood", "dam", timestamp=1_000),
    ],
    ids=["one client", "low ratings", "impressions", "negatives", "future", "old"],
)
def test_these_make_no_link(fresh, events):
    twins = [each | {"item_id": "derby", "user_id": "a twin"} for each in events[:1]]  # so both trend alike
    model = fresh.with_events(events + twins)
    assert lead(model) == pytest.approx(lead(fresh), abs=0.2)
    assert not model.together("flood").item_ids


def test_a_model_of_few_events_keeps_the_starters_words_and_links(trained, dataset, monkeypatch):
    model, data = trained("ctml-plus"), TrainingData.of(dataset, Period.TEST)
    scorer = with_starting_signals(model.scorer, data)
    assert by_pair(scorer.signal(LiveLinks), USERS) == by_pair(
        starter(dataset).scorer.signal(LiveLinks), USERS
    )
    kept = Recommender.build(model.card, dataset.items, scorer, scorer)
    news = NEWS | {"flood": {"title": "Rhine floods"}, "dam": {"title": "Rhine dam"}}
    assert lead(kept.with_items(news)) > lead(model.with_items(news)) + 1
    monkeypatch.setattr("recsys_meta.methods.starter.ENOUGH_EVENTS", len(data.log.items))
    assert with_starting_signals(model.scorer, data) is model.scorer
