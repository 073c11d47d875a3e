"""The statistics of an online experiment. The unit is the user, as one user's lists are not independent."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import betainccinv, betaincinv, chdtrc, ndtr, ndtri

from recsys_meta.metrics.averages import Interval
from recsys_meta.storage import Record

# The chance of calling equal arms different: in all looks while it runs, and in the one after it has stopped.
ERROR_WHILE_RUNNING, ERROR_WHEN_STOPPED = 0.01, 0.04
MIXTURE_USERS = 400  # with this, the sequential bound is tightest at about 5,000 users in two arms
SMALLEST_TAIL = 1e-30  # the bound for a handful of users asks for tails whose quantiles SciPy gives as NaN
SPLIT_ERROR = 0.001  # the p-value below which the arms' sizes do not fit their weights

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
    difference: Interval | None  # from the first arm's rate, at the level that the verdict needs
    verdict: Verdict


class SplitCheck(Record):
    p_value: float
    sound: bool


class Result(Record):
    arms: list[ArmResult]
    split: SplitCheck
    notes: list[str]


def analyse(
    names: Sequence[str], weights: Sequence[float], counts: Sequence[Counts], running: bool
) -> Result:
    """Compare each arm with the first.

    Args:
        names, weights, counts: One for each arm.
        running: Whether more users will come. The verdicts then hold however often they are read.

    Example:
        >>> counts = [Counts(users=5_000, converted=500), Counts(users=5_000, converted=600)]
        >>> analyse(["ours", "new"], [1, 1], counts, running=False).arms[1].verdict
        'better'
    """
    split, control, arms = check_split([arm.users for arm in counts], weights), counts[0], []
    for place, (name, arm) in enumerate(zip(names, counts, strict=True)):
        difference = None
        verdict: Verdict = "undecided" if place else "control"
        if place and arm.users and control.users:
            z = _critical_value(arm.users + control.users, len(counts) - 1, running)
            difference = newcombe(clopper_pearson(arm, z), clopper_pearson(control, z))
            if split.sound and (difference.low > 0 or difference.high < 0):
                verdict = "better" if difference.mean > 0 else "worse"
        rate = wilson(arm, ndtri(0.975)) if arm.users else None
        arms.append(ArmResult(name=name, **arm._asdict(), rate=rate, difference=difference, verdict=verdict))
    skewed = "The arms' sizes do not fit their weights, so no verdict is given. Do requests fail in one arm?"
    return Result(arms=arms, split=split, notes=[] if split.sound else [skewed])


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
    """The interval of a difference, from those of the two rates."""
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
