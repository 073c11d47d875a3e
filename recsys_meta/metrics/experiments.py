"""The statistics of an online experiment. The unit is the user, as one user's lists are not independent."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainccinv, betaincinv, chdtrc, ndtr, ndtri

from recsys_meta.metrics.averages import Interval
from recsys_meta.storage import Record

# The chance of calling equal arms different: in all looks while it runs, and in the one after it has stopped.
ERROR_WHILE_RUNNING, ERROR_WHEN_STOPPED = 0.01, 0.04
MIXTURE_USERS = 400  # with this, the sequential bound is tightest at about 5,000 users in two arms
SMALLEST_TAIL = 1e-30  # the bound for a handful of users asks for tails whose quantiles SciPy gives as NaN
SPLIT_ERROR = 0.001  # the p-value below which the arms' sizes do not fit their weights
# The share of the users with any value, and their least number, whose values count only up to the cap.
CAPPED_SHARE, FEWEST_CAPPED = 0.01, 10

ZERO = Interval(mean=0, low=0, high=0)

Metric = Literal["conversion", "revenue", "orders", "clicks"]
Verdict = Literal["control", "better", "worse", "undecided"]


class Counts(NamedTuple):
    """Of one arm's users."""

    users: int = 0
    converted: int = 0
    converted_on_shown: int | None = 0


class ArmResult(Record):
    name: str
    users: int
    converted: int  # those with a goal event after their first list
    converted_on_shown: int | None  # of an item that they had been shown; None if the lists are not known
    rate: Interval | None  # of `converted`, at 95%
    total: float | None = None  # of the revenue, orders or clicks, without the cap
    per_user: Interval | None = None  # their mean under the cap, at 95%
    difference: Interval | None  # from the first arm's `per_user` or else `rate`, at the level of the verdict
    verdict: Verdict


class SplitCheck(Record):
    p_value: float
    sound: bool


class Result(Record):
    arms: list[ArmResult]
    split: SplitCheck
    notes: list[str]
    cap: float | None = None  # the most that one user's revenue, orders or clicks count for


def analyse(
    names: Sequence[str],
    weights: Sequence[float],
    counts: Sequence[Counts],
    running: bool,
    values: Sequence[ArrayLike] | None = None,
) -> Result:
    """Compare each arm with the first.

    Args:
        names, weights, counts: One for each arm.
        running: Whether more users will come. The verdicts then hold however often they are read.
        values: To judge by an amount, such as revenue, and not by conversion: for each arm, its users'
            amounts. Zeros may be left out, and an amount below zero counts as zero.

    Example:
        >>> counts = [Counts(users=5_000, converted=500), Counts(users=5_000, converted=600)]
        >>> analyse(["ours", "new"], [1, 1], counts, running=False).arms[1].verdict
        'better'
    """
    amounts = [np.asarray(each, float).clip(min=0) for each in values or ()]
    cap = cap_of(np.concatenate(amounts)) if amounts else None

    def judged(place: int, z: float) -> Interval:
        if not amounts:
            return clopper_pearson(counts[place], z)
        return capped_mean(amounts[place], counts[place].users, cap, z) if cap else ZERO

    split = check_split([arm.users for arm in counts], weights)
    control, usual_z, arms = counts[0], ndtri(0.975), []
    for place, (name, arm) in enumerate(zip(names, counts, strict=True)):
        difference = None
        verdict: Verdict = "undecided" if place else "control"
        if place and arm.users and control.users:
            z = _critical_value(arm.users + control.users, len(counts) - 1, running)
            difference = newcombe(judged(place, z), judged(0, z))
            if split.sound and (difference.low > 0 or difference.high < 0):
                verdict = "better" if difference.mean > 0 else "worse"
        arms.append(
            ArmResult(
                name=name,
                **arm._asdict(),
                rate=wilson(arm, usual_z) if arm.users else None,
                total=amounts[place].sum() if amounts else None,
                per_user=judged(place, usual_z) if amounts and arm.users else None,
                difference=difference,
                verdict=verdict,
            )
        )
    skewed = "The arms' sizes do not fit their weights, so no verdict is given. Do requests fail in one arm?"
    return Result(arms=arms, split=split, notes=[] if split.sound else [skewed], cap=cap)


def cap_of(amounts: np.ndarray) -> float | None:
    """Of all arms together, so that it favours none. None if no amount is above zero."""
    falling = np.sort(amounts[amounts > 0])[::-1]
    capped = max(int(CAPPED_SHARE * len(falling)), FEWEST_CAPPED)
    return float(falling[min(capped, len(falling) - 1)]) if len(falling) else None


def capped_mean(amounts: np.ndarray, users: int, cap: float, z: float) -> Interval:
    """The interval of the mean amount of so many users, of whom those not in `amounts` have none.

    These are Gaffke's bounds: each is a quantile of the mean under random weights, of the sample and of one
    more user at that end of the range. So an arm that has yet to see a large order is not taken to have none.
    """
    shares = np.minimum(amounts / cap, 1)
    total, squares = shares.sum(), shares @ shares
    tail = max(ndtr(-z), SMALLEST_TAIL)
    low = betaincinv(*_weighted_mean(total, squares, users + 1), tail) if total else 0.0
    high = betainccinv(*_weighted_mean(total + 1, squares + 1, users + 1), tail) if total < users else 1.0
    return Interval(mean=cap * total / users, low=cap * low, high=cap * high)


def _weighted_mean(total: float, squares: float, count: int) -> tuple[float, float]:
    """The beta distribution with the mean and variance of so many shares' mean under Dirichlet weights.

    For shares of only 0 and 1 it is exact, and gives Clopper and Pearson's interval.
    """
    mean = total / count
    variance = (squares / count - mean**2) / (count + 1)
    size = mean * (1 - mean) / variance - 1
    return mean * size, (1 - mean) * size


def wilson(arm: Counts, z: float) -> Interval:
    """The score interval of the share of users who converted."""
    rate, size = arm.converted / arm.users, arm.users + z**2
    centre = (arm.converted + z**2 / 2) / size
    half = z * math.sqrt(arm.converted * (1 - rate) + z**2 / 4) / size
    return Interval(mean=rate, low=np.clip(centre - half, 0, rate), high=np.clip(centre + half, rate, 1))


def clopper_pearson(arm: Counts, z: float) -> Interval:
    """The exact interval of that share. Far out in the tails, Wilson's is too narrow for small counts."""
    tail = max(ndtr(-z), SMALLEST_TAIL)
    others = arm.users - arm.converted
    low = betaincinv(arm.converted, others + 1, tail) if arm.converted else 0.0
    high = betainccinv(arm.converted + 1, others, tail) if others else 1.0
    return Interval(mean=arm.converted / arm.users, low=low, high=high)


def newcombe(arm: Interval, control: Interval) -> Interval:
    """The interval of a difference, from those of the two rates or means."""
    mean = arm.mean - control.mean
    below = math.hypot(arm.mean - arm.low, control.high - control.mean)
    above = math.hypot(arm.high - arm.mean, control.mean - control.low)
    return Interval(mean=mean, low=mean - below, high=mean + above)


def check_split(users: Sequence[int], weights: Sequence[float]) -> SplitCheck:
    """Pearson's test for a sample ratio mismatch."""
    expected = sum(users) * np.array(weights) / sum(weights)
    p_value = chdtrc(len(users) - 1, ((users - expected) ** 2 / expected).sum()) if any(users) else 1.0
    return SplitCheck(p_value=p_value, sound=bool(p_value >= SPLIT_ERROR))


def _critical_value(users: int, comparisons: int, running: bool) -> float:
    """In standard errors. While running, it is Robbins's mixture bound, which holds at all sizes at once."""
    if not running:
        return ndtri(1 - ERROR_WHEN_STOPPED / comparisons / 2)
    size, error = users / MIXTURE_USERS, ERROR_WHILE_RUNNING / comparisons
    return math.sqrt((1 + 1 / size) * math.log((1 + size) / error**2))
