"""Searches a method's settings on validation users. Test users are never looked at."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import Episodes
from recsys_meta.errors import DivergedError, UserError
from recsys_meta.evaluation.runs import Runner, RunSpec
from recsys_meta.evaluation.trials import Outcome, Trial, Tuning
from recsys_meta.methods import load_method
from recsys_meta.metrics.averages import means_of
from recsys_meta.metrics.formulas import in_stars
from recsys_meta.metrics.per_user import score_episodes
from recsys_meta.metrics.report import NO_USERS
from recsys_meta.schema import Period
from recsys_meta.training.fitting import Fitted

TRIALS_AT_ONCE = 4  # with or without a cluster, so that both try the same settings
RANDOM_TRIALS = 6  # before the sampler starts to learn


def tune(
    dataset: Dataset,
    method: str,
    *,
    trials: int = 20,
    known_users: bool = False,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    folder: str | Path | None = None,
    ray_address: str | None = None,
) -> Tuning:
    """Try a method's defaults, then other points of its `search_space`, on validation users.

    Args:
        dataset, known_users, device, folder, ray_address: As for `compare`.
        method: A name in `recsys_meta.methods.METHODS`.
        trials: How many points to try.
        settings: Those to hold fixed.

    Example:
        model = train(dataset, "melu", **tune(dataset, "melu", trials=8).settings)
    """
    kind = load_method(method)
    fixed = dict(settings or {})
    space = {key: choices for key, choices in kind.search_space.items() if key not in fixed}
    if trials < 1:
        raise UserError("trials must be at least 1", "trials")
    if not space:
        raise UserError(f"{method} has no settings left to search: use `train` directly", "method")
    if not dataset.manifest.episodes["validation"]:
        raise UserError(NO_USERS.format("validation"))
    if known_users and "known_users" not in kind.Config.model_fields:
        raise UserError(f"{method} learns no user ids, so --known-users has no effect", "known_users")
    base = fixed | {"known_users": True} if known_users else fixed
    search = _Search(space)
    runner = Runner(dataset, _measure, Outcome, device, Path(folder) if folder else None)
    done: list[Trial] = []
    points: list[dict[str, Any]] = [{}, *search.propose(min(TRIALS_AT_ONCE, trials) - 1)]
    while points:
        jobs = [
            RunSpec(f"{method}, trial {number} of {trials}", method, kind.Config.of(base | point))
            for number, point in enumerate(points, len(done) + 1)
        ]
        for point, outcome in zip(points, runner.run(jobs, ray_address), strict=True):
            done.append(Trial(settings=point, outcome=outcome if isinstance(outcome, Outcome) else None))
            search.learn(done[-1])
        points = search.propose(min(TRIALS_AT_ONCE, trials - len(done)))
    figures = {at: trial.outcome.figure for at, trial in enumerate(done) if trial.outcome}
    if not figures:
        raise DivergedError("every trial diverged: hold a lower learning_rate fixed with --set")
    best = min(figures, key=figures.__getitem__)
    return Tuning(method=method, settings=fixed | done[best].settings, best=best, trials=done)


class _Search:
    """Optuna's TPE sampler over a grid. It proposes no point twice."""

    def __init__(self, space: Mapping[str, list[Any]]) -> None:
        try:
            import optuna
        except ImportError:
            raise UserError("tuning needs Optuna: pip install '.[tune]' in the source") from None
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.space = space
        self.study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=RANDOM_TRIALS)
        )
        self.explorer = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=1))
        self.proposed: dict[str, Any] = {}

    def propose(self, count: int) -> list[dict[str, Any]]:
        return list(islice(self._new_points(), count))

    def learn(self, trial: Trial) -> None:
        if trial.settings:
            self.study.tell(
                self.proposed[repr(trial.settings)], trial.outcome.figure if trial.outcome else math.inf
            )

    def _new_points(self) -> Iterator[dict[str, Any]]:
        """Where the sampler repeats itself, a random point takes its turn."""
        while len(self.proposed) < math.prod(map(len, self.space.values())):
            trial = self.study.ask()
            point = self._point(trial)
            if repr(point) not in self.proposed:
                self.proposed[repr(point)] = trial
                yield point
            else:
                random_trial = self.explorer.ask()
                if repr(self._point(random_trial)) not in self.proposed:
                    self.study.enqueue_trial(random_trial.params)

    def _point(self, trial: Any) -> dict[str, Any]:
        """Optuna chooses positions, since a choice may be a tuple."""
        return {
            key: choices[trial.suggest_categorical(key, range(len(choices)))]
            for key, choices in self.space.items()
        }


def _measure(dataset: Dataset, method: str, fitted: Fitted) -> Outcome:
    """A network says what it minimises. A classic method minimises its RMSE in stars less its `top_ndcg`."""
    scorer, scale = fitted.scorer, dataset.manifest.scale
    known_users = getattr(fitted.config, "known_users", False)
    validation = Episodes.of(dataset, Period.VALIDATION, scorer.codebook.user_vocabulary, known_users)
    means = means_of(score_episodes(scorer, validation, ranking=load_method(method).abilities.ranks))
    metrics = {name: mean for name, mean in means.items() if mean is not None}
    if fitted.network is not None:
        figure = fitted.network.validation_figure(metrics)
    else:
        error = in_stars(metrics["rmse"], scale) if scale else 0
        figure = error - metrics.get("top_ndcg", 0)
    return Outcome(figure=figure, metrics=metrics, seconds=fitted.log.seconds)
