"""In a shop, an item that was only looked at may be listed, is a hit, and comes back as much as it should."""

import numpy as np
import pandas as pd
import pytest

from recsys_meta import Dataset
from recsys_meta.data.event_log import EventLog
from recsys_meta.data.generated_shop import DAY, START, generate_shop
from recsys_meta.data.stream import LOOK_WORTH, Stream
from recsys_meta.inference.lists.pipeline import Pipeline
from recsys_meta.inference.request import Request
from recsys_meta.methods import load_method
from recsys_meta.methods.simple import simple_methods
from recsys_meta.metrics.backtest import Backtest
from recsys_meta.schema import Period
from recsys_meta.training.fitting import fit

NOW = START + 120 * DAY
SMALL = {"users": 200, "browsing": True}


@pytest.fixture(scope="module")
def shop():
    return Dataset.from_frames(*generate_shop(**SMALL))


@pytest.fixture(scope="module")
def backtest(shop):
    return Backtest(shop)


@pytest.fixture(scope="module")
def scorer(shop):
    config = load_method("ctml-plus").Config(
        epochs=1, epoch_size=7_000, batch_size=48, timeline=0.8, temperature=1
    )
    return fit(shop, "ctml-plus", config, "cpu").scorer


@pytest.mark.parametrize(
    ("kinds", "goal", "expected"),
    [
        ("view view cart view purchase view purchase", [], [0, 2, 4]),
        ("view view cart view purchase view purchase", ["purchase"], [4]),
        ("view view cart view purchase cart", ["cart"], [2]),
        ("purchase view cart", [], [0]),
        ("view dislike view", [], [0]),
        ("view view like", [], [0]),  # where nothing is bought, the first view takes the item
        ("view view like", ["like"], [0]),
    ],
)
def test_an_item_is_a_target_at_each_new_step_until_it_is_taken(kinds, goal, expected):
    events = pd.DataFrame({"user_id": "ann", "item_id": "cup", "event": kinds.split()})
    events.loc[len(events)] = "bob", "pot", "view"
    events["timestamp"] = START + np.arange(len(events))
    roles = {} if "like" in kinds.split() else {"view": "interest"}
    log = EventLog.of(Dataset.from_frames(events, goal=goal, roles=roles), Period.TEST)
    assert log.targets(slice(*log.offsets[:2])).tolist() == expected


def test_a_look_is_a_part_of_a_user_in_the_trends_and_buying_is_the_rest():
    looked = np.array([True, True, False, True, False])
    stream = Stream(np.zeros(5, int), np.zeros(5, int), DAY * np.arange(5.0), looked)
    assert stream.weights() == pytest.approx([LOOK_WORTH, 0, 1 - LOOK_WORTH, 0, 0])


def test_the_backtest_lists_and_counts_what_was_only_looked_at(shop, backtest):
    log, cases = backtest.log, backtest.cases["returning"]
    lists = backtest.lists(simple_methods(shop)["recently viewed"].scorer, "returning", cases)
    come_back = []
    for case, listed in zip(cases, lists, strict=True):
        past = slice(log.offsets[case.user], case.stop)
        taken, looked_at = set(log.items[past][~log.looked[past]]), set(log.items[past][log.looked[past]])
        assert not taken & {*case.hits, *listed}
        assert listed[0] in looked_at or looked_at <= taken
        assert len(set(case.hits)) == len(case.hits)
        come_back.append(bool(looked_at & set(case.hits)))
    assert 0 < np.mean(come_back) < 1


def test_it_beats_the_simple_methods_in_a_shop_with_views(shop, backtest, scorer):
    def figure(ranker):
        return np.hstack([*backtest.score(ranker, ["returning", "live"]).values()]).mean()

    assert scorer.codebook.weighs_looks
    assert figure(scorer) > max(figure(each.scorer) for each in simple_methods(shop).values())


def test_a_cart_comes_back_more_than_a_view_and_a_page_is_not_only_those(shop, backtest, scorer):
    pipeline = Pipeline(scorer, backtest.catalogue, shop.manifest)
    random = np.random.default_rng(0)
    carts, views = [], []
    for family in range(10):
        rows = random.choice(
            [80 * colour + 8 * family + at for colour in range(4) for at in range(8)], 10, False
        )
        *viewed, in_cart = items = [f"p{row}" for row in rows]
        events = [
            {"item_id": item, "event": "view", "timestamp": NOW - 20 * at} for at, item in enumerate(items)
        ]
        events.append({"item_id": in_cart, "event": "add_to_cart", "timestamp": NOW - 170})
        listed = pipeline.answer(Request(events, k=10, now=NOW)).item_ids
        carts.append(in_cart in listed)
        views.append(np.isin(viewed, listed).mean())
    assert np.mean(carts) >= 0.7
    assert 0.1 < np.mean(views) < 0.6


def test_impressions_change_no_figure_of_the_backtest(shop, backtest, scorer):
    events, items = generate_shop(**SMALL, impressions=20)
    assert len(events) > 1.5 * len(shop.ratings)
    shown = Dataset.from_frames(events, items)
    np.testing.assert_equal(EventLog.of(shown), EventLog.of(shop))  # all that a method learns from
    np.testing.assert_equal(Backtest(shown).score(scorer, most=40), backtest.score(scorer, most=40))
