"""The report that is stored with each model version, and the rule that decides whether it goes live."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import Episodes
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.metrics import probes
from recsys_meta.metrics.averages import mean_of, means_of
from recsys_meta.metrics.backtest import TRENDING, Backtest, BacktestReport, Baseline
from recsys_meta.metrics.formulas import LOWER_IS_BETTER, in_stars
from recsys_meta.metrics.learning_paths import LearningPaths, trace_paths
from recsys_meta.metrics.per_user import (
    Answers,
    Scores,
    answer,
    measure,
    most_ranked,
    score_episodes,
    uninformative,
)
from recsys_meta.schema import Period
from recsys_meta.storage import Record

YARDSTICKS = {"rmse": "bias", "top_ndcg": "popular", "backtest": TRENDING}  # the baseline of each margin
DRIFT = 0.25  # the share of a backtest's margin that may be lost just because its period is another
COLLAPSED = 0.6  # the share of the live version's NDCG in the backtest below which no margin excuses it
FEWEST_FOR_A_MARGIN = 5
STANDARD_ERRORS = 2  # a margin that falls by more than this many has clearly fallen
SAMPLED = "{} ranked the catalogue for a seeded sample of {:,} users."
NO_USERS = (
    "this dataset has no {} users: add ratings, or build it with a lower --min-ratings or --time-col none"
)

Metrics = dict[str, float | None]
Groups = dict[str, Metrics]  # for "all", "warm" and "cold" users


class Margin(Record):
    """By how much a model beats a baseline on the same users, on average. Below zero, it loses.

    An error counts in stars, as if the scale ran from 1 to 5, so that it outlasts a change of scale.
    """

    gain: float
    standard_error: float


class Report(Record):
    """Of test users, unless a field says otherwise. A figure that no user contributes to is None."""

    users: dict[str, int]  # by group
    ranked_users: int  # those who were given a list: all, or a seeded sample where the catalogue is huge
    metrics: Groups  # adapting as the server does by default: through the shortcut, if there is one
    rehearsed: Groups | None = None
    baselines: dict[str, Groups] = {}
    calibration: probes.Calibration | None = None
    adaptation: probes.Adaptation | None = None
    insight: LearningPaths | None = None
    backtest: BacktestReport | None = None  # of a dataset that is split in time
    validation: Metrics = {}
    margins: dict[str, Margin] = {}  # by metric on validation users, and those of the backtest
    notes: tuple[str, ...] = ()


class Measured(NamedTuple):
    """The scores of one way of answering: each user's, and their averages."""

    scores: Scores
    groups: Groups


def build_report(
    scorer: Scorer,
    dataset: Dataset,
    *,
    rehearses: bool,
    known_users: bool = False,
    baselines: Mapping[str, Scorer] | None = None,
    simple: Mapping[str, Baseline] | None = None,
    unexported: Scorer | None = None,
) -> Report:
    """Score `scorer`, the `baselines` and the backtest's `simple` methods, all of the training period.

    An exported scorer cannot be looked into: `unexported` is the same one as it was trained.
    """
    vocabulary = scorer.codebook.user_vocabulary
    baselines = baselines or {}
    validation, test = (
        Episodes.of(dataset, period, vocabulary, known_users) for period in (Period.VALIDATION, Period.TEST)
    )
    report, _ = report_on(scorer, test, rehearses=rehearses)
    scores = score_episodes(scorer, validation)
    rivals = {name: _measured(rival, test, answer(rival, test)).groups for name, rival in baselines.items()}
    sampled = {
        name: most_ranked(rival) for name, rival in baselines.items() if most_ranked(rival) < len(test)
    }
    margins = _margins(scores, validation, baselines)
    replayed = None
    if backtest := Backtest.of(dataset):
        replayed, gains = backtest.report(scorer, simple or {})
        for name, by_case in gains.items():
            margins |= _margin(name, by_case)
    notes = (SAMPLED.format(f"The {name} baseline", users) for name, users in sampled.items())
    return report.model_copy(
        update={
            "baselines": rivals,
            "insight": trace_paths(unexported or scorer, test),
            "validation": means_of(scores),
            "backtest": replayed,
            "margins": margins,
            "notes": (*report.notes, *notes),
        }
    )


def report_on(scorer: Scorer, episodes: Episodes, *, rehearses: bool) -> tuple[Report, list[Measured]]:
    """A report on these episodes, and the scores behind its `metrics` and, if any, its `rehearsed`."""
    scale = scorer.codebook.scale
    answers = answer(scorer, episodes)
    measured = [_measured(scorer, episodes, answers)]
    if rehearses:
        measured.append(_measured(scorer, episodes, answer(scorer, episodes, rehearsed=True)))
    calibration = None
    if scale and answers.predictions and len(episodes):
        calibration = probes.calibration(answers.predictions, episodes.query_ratings, scale)
    report = Report(
        users={group: members.sum() for group, members in groups_of(episodes.warm).items()},
        ranked_users=min(len(episodes), most_ranked(scorer)),
        metrics=measured[0].groups,
        rehearsed=measured[1].groups if rehearses else None,
        calibration=calibration,
        adaptation=probes.adaptation(scorer, episodes),
        notes=tuple(
            f"{name} is left out, since {why}." for name, why in uninformative(scorer, episodes).items()
        ),
    )
    return report, measured


def clearly_worse(new: Report, live: Report) -> str | None:
    """Why `new` should not replace `live`, or None.

    The two may come from different data, so each is measured against a baseline on its own users, and only a
    fall of that margin beyond its noise counts. Lists are judged by the backtest, where both have one.
    """
    shared = new.margins.keys() & live.margins.keys()
    if "rmse" in shared and (reason := _fallen("rmse", new, live)):
        return reason
    if "backtest" in shared and new.backtest and live.backtest:
        return _worse_in_backtest(new, live, *_overall_ndcg(new.backtest, live.backtest))
    return _fallen("top_ndcg", new, live) if "top_ndcg" in shared else None


def _worse_in_backtest(new: Report, live: Report, now: float, before: float) -> str | None:
    """Judges by the NDCG itself as well as by its margin over the baseline.

    The margin alone misleads: the baseline may have had a lucky period, and broken data harms it too.
    """
    noise = _noise("backtest", new, live)
    drift = DRIFT * abs(live.margins["backtest"].gain)
    if before - now > noise + drift and (reason := _fallen("backtest", new, live, drift)):
        return reason
    if before - now > noise and now < COLLAPSED * before:
        return f"its NDCG@10 in the backtest is {now:.4f}, where the live version's was {before:.4f}"
    return None


def _overall_ndcg(new: BacktestReport, live: BacktestReport) -> list[float]:
    """Of each, over the groups that both have, and in the same mix of them."""
    users = {group: count for group, count in new.users.items() if group in live.ndcg}
    totals = (sum(count * each.ndcg[group] for group, count in users.items()) for each in (new, live))
    return [total / max(sum(users.values()), 1) for total in totals]


def _fallen(metric: str, new: Report, live: Report, drift: float = 0) -> str | None:
    now = new.margins[metric].gain
    before = live.margins[metric].gain
    noise = _noise(metric, new, live) + drift
    if before - now <= noise:
        return None
    figure = "the backtest" if metric == "backtest" else f"validation {metric}"
    return (
        f"its gain in {figure} over {YARDSTICKS[metric]} is {now:+.4f}, where the live "
        f"version's was {before:+.4f} (noise explains a gap of up to {noise:.4f})"
    )


def _noise(metric: str, *reports: Report) -> float:
    return STANDARD_ERRORS * math.hypot(*(report.margins[metric].standard_error for report in reports))


def groups_of(warm: np.ndarray) -> dict[str, np.ndarray]:
    return {"all": np.ones_like(warm), "warm": warm, "cold": ~warm}


def _measured(scorer: Scorer, episodes: Episodes, answers: Answers) -> Measured:
    assert answers.lists is not None
    scores = measure(scorer, episodes, answers)
    groups: Groups = {}
    for group, members in groups_of(episodes.warm).items():
        shown = np.setdiff1d(answers.lists[members], BLANK)
        groups[group] = {name: mean_of(values[members]) for name, values in scores.items()}
        groups[group]["coverage"] = len(shown) / scorer.item_count if len(shown) else None
    return Measured(scores, groups)


def _margins(scores: Scores, validation: Episodes, baselines: Mapping[str, Scorer]) -> dict[str, Margin]:
    margins: dict[str, Margin] = {}
    for metric, name in YARDSTICKS.items():
        if metric not in scores or name not in baselines:
            continue
        is_error = metric in LOWER_IS_BETTER
        scale = baselines[name].codebook.scale
        gains = scores[metric] - score_episodes(baselines[name], validation, ranking=not is_error)[metric]
        if is_error and scale:
            gains = -in_stars(gains, scale)
        margins |= _margin(metric, gains[np.isfinite(gains)])
    return margins


def _margin(name: str, gains: np.ndarray) -> dict[str, Margin]:
    if len(gains) < FEWEST_FOR_A_MARGIN:
        return {}
    return {name: Margin(gain=gains.mean(), standard_error=gains.std(ddof=1) / len(gains) ** 0.5)}
