"""What the default model makes of order, repeats, words and trends, through its public methods."""

import time

import numpy as np
import pyarrow as pa
import pytest

from recsys_meta import Dataset, Recommender, train
from recsys_meta.data.generated_shop import DAY, RANGES, START, generate_shop
from recsys_meta.metrics.report import Report

pytestmark = pytest.mark.slow  # it trains the default model in full

NOW = START + 120 * DAY


@pytest.fixture(scope="module")
def shop():
    return Dataset.from_frames(*generate_shop())


@pytest.fixture(scope="module")
def model(shop, tmp_path_factory):
    train(shop).save(folder := tmp_path_factory.mktemp("shop") / "model")
    return Recommender.load(folder)


def bought(model, family, count, until, step=30):
    ids = model.search(f"{family}", count).item_ids
    return [{"item_id": item, "timestamp": until - step * at} for at, item in enumerate(ids)]


def share(answer, family):
    return np.mean([family in item["title"] for item in answer])


def test_it_beats_every_simple_method_on_what_users_did_next(model):
    """A group of fewer than a hundred users cannot show a lead, so there it need only be level."""
    backtest = Report.model_validate(model.card.report).backtest
    assert set(backtest.users) == {"visitor", "returning", "again", "new_items", "live"}
    for group, ours in backtest.ndcg.items():
        best = max(figures.get(group, 0) for figures in backtest.baselines.values())
        assert ours > best * (1 if backtest.users[group] >= 100 else 0.9), group


def test_the_latest_events_outweigh_many_old_ones_and_without_times_order_does_not_matter(model):
    old = [event for at in range(3) for event in bought(model, RANGES[at], 25, NOW - (40 + at) * DAY)]
    events = old + bought(model, "Orchid", 4, NOW)
    assert share(model.recommend(events, now=NOW), "Orchid") >= 0.7
    assert model.recommend(events[::-1], now=NOW) == model.recommend(events, now=NOW)
    ids = [event["item_id"] for event in events]
    assert share(model.recommend(ids), "Orchid") < 0.5
    assert model.recommend(ids[::-1]) == model.recommend(ids)
    assert model.recommend(events, now=NOW - DAY) == model.recommend(old, now=NOW - DAY)


def test_a_staple_comes_back_unless_it_was_returned(model):
    staple = [{"item_id": "p77", "timestamp": NOW - days * DAY, "event": "Purchase"} for days in (30, 20, 10)]
    events = staple + bought(model, "Jungle", 5, NOW - 10 * DAY)
    assert "p77" in model.recommend(events, 3, now=NOW, repeats=True).item_ids
    assert "p77" not in model.recommend(events, 400, now=NOW).item_ids
    for undone in ({"event": "return"}, {"event": "refunded"}, {"amount": -3}):
        answer = model.recommend([*events, {"item_id": "p77", "timestamp": NOW, **undone}], 400, repeats=True)
        assert "p77" not in answer.item_ids
        assert answer.unknown_events == ["refunded"] * (undone == {"event": "refunded"})


def test_a_new_item_is_placed_by_its_title(model):
    added = {family: {"title": f"Blue {family} Saucer"} for family in RANGES}
    live = model.with_items(added)
    for family in RANGES[:4]:
        events = bought(model, family, 5, NOW)
        assert live.recommend(events, 1, only=RANGES, now=NOW).item_ids == [family]
        assert family in live.recommend(events, 80, now=NOW).item_ids
        assert share(live.similar(family, 5), family) >= 0.8
    after_one_click = {new: live.recommend([{"item_id": new, "timestamp": NOW}], now=NOW) for new in RANGES}
    assert np.mean([share(answer, new) for new, answer in after_one_click.items()]) > 3 / len(RANGES)


def test_fifty_users_make_a_trend_and_nothing_else_does(model):
    others = [[], ["p0", "p1"], bought(model, "Nordic", 5, time.time())]
    unseen = model.recommend(others[2], 400, exclude=others[1]).item_ids[-1]
    lists = [model.recommend(events).item_ids for events in others]
    assert not any(unseen in own for own in lists)

    def listed(events):
        followed = model.with_events([{"item_id": unseen, **event} for event in events])
        lengths = 10, 10, 50  # the third user starts with the item in the last of 400 places
        return [unseen in followed.recommend(*each).item_ids for each in zip(others, lengths, strict=True)]

    crowd = [{"user_id": user} for user in range(50)]
    assert all(listed(crowd))
    assert not any(listed([{"user_id": "one", "timestamp": time.time() - at} for at in range(10_000)]))
    for changed in ({"timestamp": START}, {"timestamp": time.time() + DAY}, {"event": "return"}):
        assert not any(listed([event | changed for event in crowd]))
    assert [model.recommend(events).item_ids for events in others[:2]] == lists[:2]


def test_a_surge_gains_places_in_step_with_its_size(model):
    customers = [bought(model, family, 5, time.time() - DAY) for family in RANGES]
    middling = model.recommend([], 200).item_ids[-1]

    def places(count, kind="purchase"):
        crowd = [{"user_id": user, "item_id": middling, "event": kind} for user in range(count)]
        lists = (model.with_events(crowd).recommend(events, 400).item_ids for events in customers)
        return np.array([own.index(middling) for own in lists if middling in own])

    by_size = [places(count) for count in (0, 10, 30, 300, 3_000)]
    assert (np.diff([each.mean() for each in by_size[:4]]) < 0).all()
    assert (by_size[2] == 0).mean() < 0.5
    assert (np.hstack(by_size[3:]) < 10).mean() >= 0.9
    assert by_size[0].mean() > places(30, "view").mean() > by_size[2].mean()


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_shop_that_never_logged_a_view_brings_some_back(model, is_timed):
    assert not model.scorer.codebook.weighs_looks
    latest, counts = [], []
    for family in range(len(RANGES)):
        viewed = [f"p{8 * ((family + at) % len(RANGES)) + at % 8}" for at in range(10)]
        times = [NOW - 30 * at if is_timed else None for at in range(10)]
        events = [
            {"item_id": item, "event": "view", "timestamp": at}
            for item, at in zip(viewed, times, strict=True)
        ]
        listed = model.recommend(events, now=NOW).item_ids
        latest.append(viewed[0] in listed)
        counts.append(np.isin(viewed, listed).sum())
    assert 1 <= np.mean(counts) <= 6
    assert np.mean(latest) >= 0.8 or not is_timed


def test_explanations_questions_and_filters_read_events_too(model):
    events = bought(model, "Cosmic", 3, NOW) * 2 + bought(model, "Alpine", 3, NOW - 50 * DAY)
    answer = model.recommend(events, 3, where={"kind": "Clock"}, explain=True, now=NOW)
    assert all(item["title"].endswith("Clock") for item in answer)
    assert "Cosmic" in answer[0]["because"][0]["title"]
    asked = model.questions(events, 5, now=NOW).item_ids
    assert len(asked) == 5 and not {event["item_id"] for event in events} & set(asked)


def test_together_follows_the_orders(model, shop):
    events = shop.ratings.to_pandas().query("rating > 0")
    row = events.item.value_counts().index[20]
    beside = events[events.session.isin(events.session[events.item == row]) & (events.item != row)]
    found = model.together(shop.items["item_id"][row].as_py(), 100).item_ids
    ids = shop.items["item_id"].to_pandas()
    assert set(found) <= set(ids[beside.item])
    assert ids[beside.item.value_counts().index[0]] in found[:3]


@pytest.mark.parametrize("kind", ["unspaced", "vectors"])
def test_new_items_are_placed_without_spaces_or_by_vectors(kind, monkeypatch):
    # Export would take longer than all the rest, and is not the point here.
    monkeypatch.setattr("recsys_meta.training.pipeline._exported", lambda fitted, _: (fitted, fitted))
    events, items = generate_shop(300)
    family = [RANGES.index(title.split()[1]) for title in items["title"].to_pylist()]
    random = np.random.default_rng(0)

    def described(number):
        if kind == "unspaced":
            return {
                "title": "".join(chr(0x4E00 + 50 * number + at) for at in range(3))
                + chr(0x6000 + random.integers(99))
            }
        return {"embedding": (np.eye(16)[number] + random.normal(0, 0.1, 16)).tolist()}

    table = pa.Table.from_pylist(list(map(described, family))).append_column("item_id", items["item_id"])
    model = train(Dataset.from_frames(events, table), refit=False, epochs=2)
    live = model.with_items({f"new{number}": described(number) for number in range(10)})
    for number in range(3):
        own = [
            {"item_id": f"p{row}", "timestamp": NOW} for row in np.flatnonzero(np.equal(family, number))[:4]
        ]
        assert live.recommend(own, 1, only=[f"new{at}" for at in range(10)], now=NOW).item_ids == [
            f"new{number}"
        ]
