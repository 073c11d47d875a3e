"""The statistics of experiments, against SciPy, a published example, and seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from recsys_meta.metrics.experiments import Counts, analyse, check_split, clopper_pearson, newcombe, wilson
from recsys_store.arms import Arm, Split


def test_intervals_and_the_split_check_agree_with_scipy():
    for users, converted in [(1, 0), (7, 7), (80, 48), (100_000, 12)]:
        [arm, _] = analyse("ab", [1, 1], [Counts(users, converted)] * 2, running=True).arms
        expected = stats.binomtest(converted, users).proportion_ci(method="wilson")
        assert (arm.rate.low, arm.rate.high) == pytest.approx(expected)
        exact = clopper_pearson(Counts(users, converted), stats.norm.ppf(0.975))
        assert (exact.low, exact.high) == pytest.approx(stats.binomtest(converted, users).proportion_ci())
    assert check_split([880, 70, 50], [18, 1, 1]).p_value == pytest.approx(
        stats.chisquare([880, 70, 50], [900, 50, 50]).pvalue
    )


def test_the_difference_is_newcombes():
    """His example of 56/70 against 48/80 (Statistics in Medicine, 1998)."""
    difference = newcombe(wilson(Counts(70, 56), 1.96), wilson(Counts(80, 48), 1.96))
    assert (difference.low, difference.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_a_handful_of_users_get_an_interval():
    difference = analyse("abc", [1] * 3, [Counts(1, 0), Counts(5, 3), Counts(5, 1)], True).arms[1].difference
    assert -1 <= difference.low < 0 < difference.high <= 1


def test_a_skewed_split_gets_no_verdict():
    result = analyse("ab", [1, 1], [Counts(5_000, 500), Counts(4_000, 800)], running=False)
    assert (result.split.sound, result.arms[1].verdict, len(result.notes)) == (False, "undecided", 1)


def called_different(rates, weights, users, days=20, runs=600, stop=True):
    """The share of runs in which a team that looks every day, and once after stopping, sees a verdict."""
    random, seen = np.random.default_rng(0), 0
    for _ in range(runs):
        sizes = random.multinomial(users // days, np.array(weights) / sum(weights), days)
        totals = np.stack([sizes, random.binomial(sizes, rates)], -1).cumsum(0).tolist()
        looks = [(day, True) for day in totals] + ([(totals[-1], False)] if stop else [])
        results = (
            analyse("abc"[: len(day)], weights, [Counts(*arm) for arm in day], on) for day, on in looks
        )
        seen += any(arm.verdict in ("better", "worse") for result in results for arm in result.arms)
    return seen / runs


@pytest.mark.parametrize(
    ("rate", "weights", "users"), [(0.1, [1, 1], 20_000), (0.01, [9, 1], 4_000), (0.4, [1, 1, 1], 300)]
)
def test_equal_arms_are_seldom_called_different_however_often_they_are_read(rate, weights, users):
    assert 0 < called_different(rate, weights, users) < 0.05


def test_a_small_arm_with_a_rare_goal_is_not_called_better_by_chance():
    assert called_different(0.001, [99, 1], 20_000, runs=400, stop=False) <= 0.01
    result = analyse("ab", [99, 1], [Counts(990, 1), Counts(10, 1)], running=True)
    assert result.arms[1].verdict == "undecided"


@pytest.mark.parametrize("sizes", [(5, 5), (30, 30), (99, 1), (198, 2), (90, 10)])
def test_after_the_stop_the_error_is_as_stated_at_every_rate(sizes):
    """Summed exactly, over every outcome."""
    first, second = (np.arange(size + 1) for size in sizes)

    def is_decided(*converted):
        result = analyse("ab", sizes, list(map(Counts, sizes, converted)), running=False)
        return result.arms[1].verdict != "undecided"

    decided = np.array([[is_decided(a, b) for b in second.tolist()] for a in first.tolist()])
    for rate in np.linspace(0.001, 0.999, 200):
        chances = np.outer(stats.binom.pmf(first, sizes[0], rate), stats.binom.pmf(second, sizes[1], rate))
        assert chances[decided].sum() <= 0.04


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
