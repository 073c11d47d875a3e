"""Trains several methods over several seeds and scores them on the same test users."""

import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import Episodes
from recsys_meta.errors import DivergedError, UserError
from recsys_meta.evaluation.comparison import REHEARSED, Comparison, Detail, Row, Uncertainty
from recsys_meta.evaluation.method_specs import MethodSpec, read_method_spec
from recsys_meta.evaluation.published import published_figures
from recsys_meta.evaluation.runs import Runner, RunSpec
from recsys_meta.methods import DEFAULT_METHOD, METHODS, STARTER, load_method
from recsys_meta.methods.base import Classic
from recsys_meta.methods.simple import simple_methods
from recsys_meta.metrics.averages import bootstrap, mean_of, means_of
from recsys_meta.metrics.backtest import TRENDING, Backtest, BacktestReport
from recsys_meta.metrics.formulas import LOWER_IS_BETTER, QUALITY
from recsys_meta.metrics.given_lists import GivenLists
from recsys_meta.metrics.learning_paths import trace_paths
from recsys_meta.metrics.per_user import USERS_AT_ONCE, answer, sample, score_episodes
from recsys_meta.metrics.report import NO_USERS, Groups, groups_of, report_on
from recsys_meta.schema import Period
from recsys_meta.storage import Record
from recsys_meta.training.fitting import Fitted, check_method


class RunScores(Record):
    """One run's share of a row."""

    method: str
    scores: dict[str, list[float | None]]  # by metric, then test user
    groups: Groups
    training_seconds: float
    milliseconds_per_user: float
    backtest: dict[str, float]


class Run(Record):
    detail: Detail
    parts: list[RunScores]  # as served and then, if the method has both ways, rehearsed


def compare(
    dataset: Dataset,
    methods: Iterable[str | MethodSpec] = (DEFAULT_METHOD,),
    *,
    seeds: int = 3,
    known_users: bool = False,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    folder: str | Path | None = None,
    ray_address: str | None = None,
    lists: Mapping[str, GivenLists] | None = None,
) -> Comparison:
    """Train several methods and score them on the same test users, beside the classic ones.

    Args:
        dataset: What to learn from.
        methods: Names or TOML configs, each with any settings, as in "ctml:epochs=3".
        seeds: Runs of each method. Classic methods run once.
        known_users: Let warm users keep their id embedding, as the CTML paper does.
        settings: For each of `methods` that has the key and does not set it.
        device: As for `train`.
        folder: Where finished runs are kept, to be skipped next time. Processes may share it.
        ray_address: A Ray cluster to train on.
        lists: By label, another system's recommendations, to stand among the backtest's baselines.

    Example:
        compare(dataset, ["ctml-plus", "melu"], seeds=2).rows["melu"].metrics["cold"]["mae"]
    """
    if seeds < 1:
        raise UserError("seeds must be at least 1", "seeds")
    if not dataset.manifest.episodes["test"]:
        raise UserError(NO_USERS.format("test"))
    named = [read_method_spec(method) if isinstance(method, str) else method for method in methods]
    specs = _with_classics(dataset, _with_shared(named, dict(settings or {}), known_users))
    jobs = [(spec.label, job) for spec in specs for job in _jobs(spec, seeds)]
    runner = Runner(dataset, _measure, Run, device, Path(folder) if folder else None)
    runs = runner.run([job for _, job in jobs], ray_address)
    results = [(label, run) for (label, _), run in zip(jobs, runs, strict=True)]

    # A method that diverged on any seed has no row: its other seeds would flatter it.
    failures = {label: str(run) for label, run in results if isinstance(run, DivergedError)}
    details: dict[str, Detail] = {}
    parts: dict[str, list[RunScores]] = {}
    for label, run in results:
        if isinstance(run, Run) and label not in failures:
            details.setdefault(label, run.detail)
            for name, share in zip((label, REHEARSED.format(label)), run.parts, strict=False):
                parts.setdefault(name, []).append(share)
    in_test = dataset.episodes["period"].to_numpy() == Period.TEST
    rows, strongest = _rows(parts, dataset.episodes["warm"].to_numpy()[in_test])
    return Comparison(
        dataset=dataset.manifest,
        known_users=known_users,
        rows=rows,
        strongest_classic=strongest,
        details=details,
        published=published_figures(dataset),
        failures=failures,
        backtest=_baselines(dataset, lists or {}),
    )


def _baselines(dataset: Dataset, lists: Mapping[str, GivenLists]) -> BacktestReport | None:
    if not (backtest := Backtest.of(dataset)):
        return None
    simple = simple_methods(dataset)
    report, _ = backtest.report(simple[TRENDING].scorer, simple)
    given = {label: each.ndcg(backtest, report) for label, each in lists.items()}
    return report.model_copy(update={"baselines": given | report.baselines})


def _with_classics(dataset: Dataset, named: list[MethodSpec]) -> list[MethodSpec]:
    specs: dict[str, MethodSpec] = {}
    for spec in named:
        check_method(dataset, spec.method)
        if specs.setdefault(spec.label, spec) != spec:
            raise UserError(f"two different methods are labelled {spec.label!r}: rename the file", "methods")
    for name in filter(_is_classic, METHODS):
        if name != STARTER and (dataset.manifest.scale or load_method(name).abilities.ranks):
            specs.setdefault(name, MethodSpec(name, name, {}))
    return list(specs.values())


def _with_shared(specs: list[MethodSpec], settings: dict[str, Any], known_users: bool) -> list[MethodSpec]:
    keys = [load_method(spec.method).Config.model_fields for spec in specs]
    if unknown := sorted(set(settings).difference(*keys)):
        raise UserError(f"none of these methods has the setting {', '.join(unknown)}")
    if any("known_users" in given for given in [settings, *(spec.settings for spec in specs)]):
        raise UserError("known_users holds for all methods or none: use --known-users")
    shared = settings | {"known_users": known_users}
    return [
        spec._replace(settings={key: shared[key] for key in shared if key in own} | spec.settings)
        for spec, own in zip(specs, keys, strict=True)
    ]


def _jobs(spec: MethodSpec, seeds: int) -> list[RunSpec]:
    """Seeds count up from the method's own."""
    label, method, settings = spec
    first = load_method(method).Config.of(settings)
    if _is_classic(method):
        return [RunSpec(label, method, first)]
    return [
        RunSpec(f"{label}, seed {seed}", method, first.model_copy(update={"seed": seed}))
        for seed in range(first.seed, first.seed + seeds)
    ]


def _is_classic(method: str) -> bool:
    return issubclass(load_method(method), Classic)


def _measure(dataset: Dataset, method: str, fitted: Fitted) -> Run:
    scorer = fitted.scorer
    known_users = getattr(fitted.config, "known_users", False)
    validation, test = (
        Episodes.of(dataset, period, scorer.codebook.user_vocabulary, known_users)
        for period in (Period.VALIDATION, Period.TEST)
    )
    report, measured = report_on(scorer, test, rehearses=load_method(method).abilities.rehearses)
    backtest = Backtest.of(dataset)
    replayed = backtest.report(scorer, {})[0] if backtest else None
    timed = test.select(sample(len(test), USERS_AT_ONCE))
    parts = []
    for rehearsed, figures in zip((False, True), measured, strict=False):
        started = time.perf_counter()
        answer(scorer, timed, rehearsed)
        parts.append(
            RunScores(
                milliseconds_per_user=1000 * (time.perf_counter() - started) / len(timed),
                method=method,
                scores={name: values.tolist() for name, values in figures.scores.items()},
                groups=figures.groups,
                training_seconds=fitted.log.seconds,
                backtest=replayed.ndcg if replayed and not rehearsed else {},
            )
        )
    detail = Detail(
        config=fitted.config.model_dump(mode="json"),
        training=fitted.log,
        validation=means_of(score_episodes(scorer, validation, ranking=scorer.items.keys is not None)),
        report=report.model_copy(update={"insight": trace_paths(scorer, test)}),
    )
    return Run(detail=detail, parts=parts)


def _rows(
    parts: Mapping[str, Sequence[RunScores]], warm: np.ndarray
) -> tuple[dict[str, Row], dict[str, Any]]:
    """The rows, and the strongest classic method of each group and metric."""
    classics = [label for label, runs in parts.items() if _is_classic(runs[0].method)]
    uncertainty: dict[str, Any] = {label: {group: {} for group in groups_of(warm)} for label in parts}
    strongest: dict[str, dict[str, str]] = {group: {} for group in groups_of(warm)}
    measured_metrics = parts[classics[0]][0].scores.keys()  # the same in every run
    for metric in QUALITY:
        if metric not in measured_metrics:
            continue
        scores = {
            label: np.array([run.scores[metric] for run in runs], float) for label, runs in parts.items()
        }
        sign = 1 if metric in LOWER_IS_BETTER else -1
        for group, members in groups_of(warm).items():
            errors = {label: mean_of(sign * scores[label][:, members]) for label in classics}
            if present := {label: error for label, error in errors.items() if error is not None}:
                rival = min(present, key=present.__getitem__)
                strongest[group][metric] = rival
                found = _uncertainties({label: values[:, members] for label, values in scores.items()}, rival)
                for label in parts:
                    uncertainty[label][group][metric] = found[label]
    rows = {label: _row(runs, uncertainty[label]) for label, runs in parts.items()}
    return rows, strongest


def _uncertainties(scores: Mapping[str, np.ndarray], rival: str) -> dict[str, Uncertainty]:
    """scores [seeds, users] by label"""
    means = np.stack([values.mean(0) for values in scores.values()])
    intervals = bootstrap(np.vstack([means, means - scores[rival].mean(0)]))
    of_means, of_differences = intervals[: len(scores)], intervals[len(scores) :]
    found = {}
    for (label, values), interval, difference in zip(scores.items(), of_means, of_differences, strict=True):
        seeds = len(values)
        found[label] = Uncertainty(
            interval=interval,
            difference=None if label == rival else difference,
            seed_deviation=np.nanmean(values, 1).std(ddof=1) if seeds > 1 and interval else None,
        )
    return found


def _row(runs: Sequence[RunScores], uncertainty: dict[str, dict[str, Uncertainty]]) -> Row:
    return Row(
        method=runs[0].method,
        classic=_is_classic(runs[0].method),
        seeds=len(runs),
        metrics={
            group: {
                name: mean_of(np.array([run.groups[group][name] for run in runs], float)) for name in names
            }
            for group, names in runs[0].groups.items()
        },
        uncertainty=uncertainty,
        backtest={group: np.mean([run.backtest[group] for run in runs]) for group in runs[0].backtest},
        training_seconds=np.mean([run.training_seconds for run in runs]),
        milliseconds_per_user=np.mean([run.milliseconds_per_user for run in runs]),
    )
