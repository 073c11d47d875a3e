"""Experiments that are judged by revenue or the like: against SciPy, sampling, and seeded simulations."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recsys_meta.metrics.experiments import Counts, Result, analyse, capped_mean


def order_values():
    """Online Retail's invoices, whose largest is 550 times the median, or else values with such a tail."""
    if "RECSYS_TEST_DATA" not in os.environ:
        return 300 * np.random.default_rng(0).pareto(1.5, 20_000)
    path = Path(os.environ["RECSYS_TEST_DATA"], "retail", "online-retail.csv.xz")
    lines = pd.read_csv(path, usecols=["InvoiceNo", "Quantity", "UnitPrice"], dtype={"InvoiceNo": str})
    invoices = (lines.Quantity * lines.UnitPrice).groupby(lines.InvoiceNo).sum()
    return invoices[invoices > 0].to_numpy()


@pytest.fixture(scope="module")
def orders():
    return order_values()


def called_different(orders, rate, weights, users, lift=0.0, runs=200, days=20):
    """The shares of runs with a verdict in a look on each day, and in those or one more after the stop.

    A third of the buyers order again, once or more, on that day or later ones. `lift` raises the values
    of the last arm's orders.
    """
    random, while_running, ever = np.random.default_rng(0), 0, 0
    for _ in range(runs):
        arrivals = random.multinomial(users // days, np.array(weights) / sum(weights), days).T
        factors = [1] * (len(weights) - 1) + [1 + lift]
        spent = [
            factor * _spending(random, orders, rate, arm)
            for factor, arm in zip(factors, arrivals, strict=True)
        ]
        decided = []
        for day, running in [*((day, True) for day in range(days)), (days - 1, False)]:
            counts = [Counts(int(arm[: day + 1].sum())) for arm in arrivals]
            result = analyse("abc"[: len(weights)], weights, counts, running, [arm[day] for arm in spent])
            decided.append(any(arm.verdict in ("better", "worse") for arm in result.arms))
        while_running += any(decided[:-1])
        ever += any(decided)
    return while_running / runs, ever / runs


def _spending(random, orders, rate, arrivals):
    """[days, buyers]: what each has spent by then."""
    days = len(arrivals)
    first_days = np.repeat(np.arange(days), random.binomial(arrivals, rate))
    spent = np.zeros((days, len(first_days)))
    spent[first_days, np.arange(len(first_days))] = random.choice(orders, len(first_days))
    again = np.repeat(np.arange(len(first_days)), random.geometric(2 / 3, len(first_days)) - 1)
    np.add.at(spent, (random.integers(first_days[again], days), again), random.choice(orders, len(again)))
    return spent.cumsum(0)


@pytest.mark.parametrize(("rate", "weights", "users"), [(0.1, [1, 1], 20_000), (0.02, [9, 1], 4_000)])
def test_equal_arms_differ_in_no_more_than_the_stated_share_of_runs(orders, rate, weights, users):
    while_running, ever = called_different(orders, rate, weights, users, days=5)
    assert while_running <= 0.01 and ever <= 0.05


def test_larger_orders_are_found_among_as_many_buyers(orders):
    assert called_different(orders, 0.1, [1, 1], 20_000, lift=0.5, runs=20)[1] >= 0.9


def test_a_few_huge_orders_decide_nothing():
    usual = np.random.default_rng(0).exponential(50, 500)
    result = analyse("ab", [1, 1], [Counts(5_000)] * 2, False, [usual, [*usual, 1e6, 1e7, 1e9]])
    assert result.arms[1].verdict == "undecided" and result.cap < usual.max()
    assert result.arms[1].total == pytest.approx(usual.sum() + 1.011e9)
    assert result.arms[0].per_user.mean == pytest.approx(np.minimum(usual, result.cap).sum() / 5_000)


@pytest.mark.parametrize("values", [[[], []], [[0, -5], []], [[7], [7]], [[], [1e-9]]])
def test_hardly_any_values_get_an_interval(values):
    arm = analyse("ab", [1, 1], [Counts(2), Counts(1)], True, values).arms[1]
    assert arm.verdict == "undecided" and arm.difference.low <= 0 <= arm.difference.high


@pytest.mark.parametrize(("users", "buyers"), [(1, 0), (7, 7), (80, 48), (100_000, 12)])
def test_equal_amounts_get_the_exact_interval_of_a_share(users, buyers):
    found = capped_mean(np.full(buyers, 30.0), users, 30, stats.norm.ppf(0.975))
    assert (found.low / 30, found.high / 30) == pytest.approx(stats.binomtest(buyers, users).proportion_ci())


def test_a_result_that_was_kept_without_amounts_opens():
    result = analyse("ab", [1, 1], [Counts(50, 5), Counts(50, 9)], running=False)
    kept = result.model_dump(exclude={"cap": True, "arms": {"__all__": {"total", "per_user"}}})
    assert Result.model_validate(kept) == result


def test_the_bounds_are_near_gaffkes_as_sampled():
    random = np.random.default_rng(0)
    amounts = random.exponential(20, 30).clip(max=100)
    weights = random.dirichlet([*np.ones(30), 170, 1], 50_000)  # buyers, all others, and the one more
    means = weights[:, :30] @ amounts
    sampled = np.quantile(means, 0.025), np.quantile(means + 100 * weights[:, -1], 0.975)
    found = capped_mean(amounts, 200, 100, stats.norm.ppf(0.975))
    assert (found.low, found.high) == pytest.approx(sampled, rel=0.04)
