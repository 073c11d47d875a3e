"""The statistics of experiments, against SciPy, a published example, and seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from recsys_meta.metrics.experiments import Counts, analyse, check_split, newcombe, wilson
from recsys_store.arms import Arm, Split


def test_intervals_and_the_split_check_agree_with_scipy():
    for users, converted in [(1, 0), (7, 7), (80, 48), (100_000, 12)]:
        [arm, _] = analyse("ab", [1, 1], [Counts(users, converted)] * 2, running=True).arms
        expected = stats.binomtest(converted, users).proportion_ci(method="wilson")
        assert (arm.rate.low, arm.rate.high) == pytest.approx(expected)
    assert check_split([880, 70, 50], [18, 1, 1]).p_value == pytest.approx(
        stats.chisquare([880, 70, 50], [900, 50, 50]).pvalue
    )


def test_the_difference_is_newcombes():
    """His example of 56/70 against 48/80 (Statistics in Medicine, 1998)."""
    difference = newcombe(wilson(Counts(70, 56), 1.96), wilson(Counts(80, 48), 1.96))
    assert (difference.low, difference.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_a_skewed_split_gets_no_verdict():
    result = analyse("ab", [1, 1], [Counts(5_000, 500), Counts(4_000, 800)], running=False)
    assert (result.split.sound, result.arms[1].verdict, len(result.notes)) == (False, "undecided", 1)


def called_different(rates, weights, users, days=20, runs=600):
    """The share of runs in which a team that looks every day, and once after stopping, sees a verdict."""
    random, seen = np.random.default_rng(0), 0
    for _ in range(runs):
        sizes = random.multinomial(users // days, np.array(weights) / sum(weights), days)
        totals = np.stack([sizes, random.binomial(sizes, rates)], -1).cumsum(0).tolist()
        looks = [*((day, True) for day in totals), (totals[-1], False)]
        results = (
            analyse("abc"[: len(day)], weights, [Counts(*arm) for arm in day], on) for day, on in looks
        )
        seen += any(arm.verdict in ("better", "worse") for result in results for arm in result.arms)
    return seen / runs


@pytest.mark.parametrize(
    ("rate", "weights", "users"), [(0.1, [1, 1], 20_000), (0.01, [9, 1], 4_000), (0.4, [1, 1, 1], 300)]
)
def test_equal_arms_are_seldom_called_different_however_often_they_are_read(rate, weights, users):
    assert 0.01 < called_different(rate, weights, users) < 0.06


def test_a_true_lift_is_found():
    assert called_different([0.1, 0.115], [1, 1], 20_000, runs=200) > 0.85


def test_users_are_split_by_weight_and_anew_in_each_experiment():
    arms = [
        Arm(name=name, model="main", weight=weight) for name, weight in zip("abc", [2, 1, 1], strict=True)
    ]
    first, second = (
        [Split(name, arms).arm_of(str(user)) for user in range(10_000)] for name in ("one", "two")
    )
    assert stats.chisquare(np.bincount(first), [5_000, 2_500, 2_500]).pvalue > 0.01
    assert stats.chi2_contingency(stats.contingency.crosstab(first, second).count).pvalue > 0.01
