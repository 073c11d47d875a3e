"""The backtest: its figures against an oracle, and that nothing after a moment reaches its list."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import ndcg_score

from recsys_meta import Dataset, train
from recsys_meta.data.generated_shop import generate_shop
from recsys_meta.evaluation.comparing import compare
from recsys_meta.evaluation.page import comparison_page
from recsys_meta.inference.signals.statistics import ItemStatistics
from recsys_meta.methods import load_method
from recsys_meta.methods.simple import simple_methods
from recsys_meta.metrics.backtest import GROUPS, Backtest
from recsys_meta.metrics.report import Report, build_report, clearly_worse
from recsys_meta.training.fitting import fit


@pytest.fixture(scope="module")
def shop():
    return Dataset.from_frames(*generate_shop(400))


def scorers(dataset):
    config = load_method("ctml-plus").Config(epochs=1, epoch_size=512)
    return [
        fit(dataset, "ctml-plus", config, "cpu").scorer,
        *(each.scorer for each in simple_methods(dataset).values()),
    ]


def test_nothing_after_a_moment_reaches_its_model_statistics_or_history(shop):
    backtest = Backtest.of(shop)
    times = backtest.log.times
    moment = np.median(times[times > backtest.cut])
    items = np.where(times > moment, (backtest.log.items + 11) % len(shop.items), backtest.log.items)
    place = shop.ratings.column_names.index("item")
    altered = replace(shop, ratings=shop.ratings.set_column(place, "item", pa.array(items)))
    other = Backtest.of(altered)
    for ours, theirs in zip(scorers(shop), scorers(altered), strict=True):
        for group in GROUPS:
            cases = backtest.cases[group]
            same = (backtest.lists(ours, group, cases) == other.lists(theirs, group, cases)).all(1)
            early = times[[case.stop for case in cases]] <= moment
            assert early.any() and same[early].all(), group
            if group == "live" and ours.signal(ItemStatistics):
                assert not same[~early].all()


def test_cases_and_figures_are_what_the_report_says(shop):
    backtest = Backtest.of(shop)
    scorer, log = simple_methods(shop)["recent ease"].scorer, backtest.log
    scores = backtest.score(scorer)
    for group in ("visitor", "returning"):
        cases = backtest.cases[group]
        for case, rows, score in zip(cases, backtest.lists(scorer, group, cases), scores[group], strict=True):
            past, future = (
                slice(log.offsets[case.user], case.stop),
                slice(case.stop, log.offsets[case.user + 1]),
            )
            assert (log.times[past][0] > backtest.cut) == (group == "visitor") and log.times[
                case.stop
            ] > backtest.cut
            seen = set(log.items[past])
            assert (
                case.hits.tolist()
                == [item for item in dict.fromkeys(log.items[future]) if item not in seen][:5]
            )
            assert not seen & set(rows)
            truth, order = np.isin(np.arange(len(shop.items)), case.hits), np.zeros(len(shop.items))
            order[rows] = np.arange(10, 0, -1)
            assert score == pytest.approx(ndcg_score([truth], [order], k=10))


def test_the_backtest_decides_whether_a_version_goes_live(shop):
    good, poor = (train(shop, method, refit=False) for method in ("ease", "popular"))
    live, new = (Report.model_validate(model.card.report) for model in (good, poor))
    assert "the backtest over trending" in clearly_worse(new, live)
    assert clearly_worse(live, new) is None
    assert (
        build_report(
            good.scorer,
            replace(shop, manifest=shop.manifest.model_copy(update={"cuts": None})),
            rehearses=False,
        ).backtest
        is None
    )


def test_compare_shows_it_beside_the_simple_methods(shop):
    comparison = compare(shop, ["ease"])
    assert comparison.rows["ease"].backtest == train(shop, "ease").card.report["backtest"]["ndcg"]
    page = comparison_page("shop", comparison)
    assert all(name in page for name in ("own most frequent", "trending", "new_items"))
