"""Whether CTML's clusters find the kinds of user that are known to be there, and whether that pays."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.harness import print_runs
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.errors import DivergedError
from recsys_meta.evaluation.method_specs import read_method_specs
from recsys_meta.evaluation.runs import Runner, RunSpec
from recsys_meta.methods import load_method
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.metrics.per_user import score_episodes
from recsys_meta.schema import ITEM_ID, RATING, USER_ID, Period
from recsys_meta.storage import Record
from recsys_meta.training.fitting import Fitted
from recsys_store.home import Home

HOME = Path(os.environ.get("RECSYS_HOME", ".recsys"))
KINDS, ITEMS, RATINGS = 8, 300, 40  # ratings of each user
LIKING, NOISE = 1.3, 0.5  # in stars
POOLED_USERS, FEWEST_RATINGS = 1_000, 20  # of each dataset; of each user


class Population(NamedTuple):
    dataset: Dataset
    kinds: np.ndarray | None = None  # [users], where they are known


class Figures(Record):
    by_name: dict[str, float]


def main(
    users: str = "generated",
    methods: str = "melu,melu:factor_spread=0.3,ctml-feat,ctml",
    seeds: int = 3,
    home: Path = HOME,
    keep: Path | None = None,
    device: str = "auto",
) -> None:
    """USERS is `generated`, `profiled` (a profile names the kind), a dataset in HOME, or several to pool
    with commas between. METHODS are as for `compare`. Runs kept in the folder KEEP are not made again."""
    if users in ("generated", "profiled"):
        dataset, kinds = generated(profiled=users == "profiled")
    else:
        datasets = [Home(home).datasets.load(name) for name in users.split(",")]
        dataset, kinds = pooled(datasets) if len(datasets) > 1 else Population(datasets[0])
    runner = Runner(dataset, partial(measure, kinds=kinds), Figures, device, keep)
    runs: dict[str, list[dict[str, float]]] = {}
    for label, method, settings in read_method_specs(methods):
        configs = [load_method(method).Config.of(settings | {"seed": seed}) for seed in range(seeds)]
        for run in runner.run([RunSpec(label, method, config) for config in configs], None):
            if isinstance(run, DivergedError):
                raise run
            runs.setdefault(label, []).append(run.by_name)
    print_runs(f"Test users of {users}, over {seeds} seeds", runs)


def generated(users: int = 2_000, profiled: bool = False) -> Population:
    """Each kind likes its own half of the items. What a user rates says nothing of their kind."""
    random = np.random.default_rng(0)
    likes = random.permuted(np.tile([-LIKING, LIKING], (KINDS, ITEMS // 2)), axis=1)
    kinds, items = random.integers(KINDS, size=users), random.random((users, ITEMS)).argsort(1)[:, :RATINGS]
    stars = random.normal(3 + likes[kinds[:, None], items], NOISE).round().clip(1, 5)
    ids = np.array([f"{kind}/{user}" for user, kind in enumerate(kinds)])
    ratings = pa.table({USER_ID: ids.repeat(RATINGS), ITEM_ID: items.ravel(), RATING: stars.ravel()})
    profiles = pa.table({USER_ID: ids, "club": np.char.add("club ", kinds.astype(str))})
    return _population(ratings, profiles if profiled else None)


def pooled(datasets: Sequence[Dataset]) -> Population:
    """The first ratings of some users of each, without fields or times. A user's kind is their dataset."""
    random, tables = np.random.default_rng(0), []
    for kind, dataset in enumerate(datasets):
        users = dataset.ratings["user"].to_numpy()
        chosen = random.permutation(np.flatnonzero(np.bincount(users) >= FEWEST_RATINGS))[:POOLED_USERS]
        early = np.arange(len(users)) - np.searchsorted(users, users) < RATINGS
        kept = dataset.ratings.filter(np.isin(users, chosen) & early)
        ids = (np.char.add(f"{kind}/", kept[name].to_numpy().astype(str)) for name in ("user", "item"))
        tables.append(pa.table([*ids, kept[RATING]], [USER_ID, ITEM_ID, RATING]))
    return _population(pa.concat_tables(tables))


def measure(dataset: Dataset, method: str, fitted: Fitted, kinds: np.ndarray | None) -> Figures:
    """AMI is the adjusted mutual information of clusters and kinds: 0 by chance, and 1 if they are equal."""
    scorer, vocabulary = fitted.scorer, TrainingData.of(dataset).user_vocabulary
    episodes = Episodes.of(dataset, Period.TEST, vocabulary)
    has_shortcut = load_method(method).abilities.rehearses
    found = {"rmse": score_episodes(scorer, episodes, has_shortcut, ranking=False)["rmse"].mean()}
    if has_shortcut:
        found["shortcut's rmse"] = score_episodes(scorer, episodes, ranking=False)["rmse"].mean()
    if isinstance(scorer.steps, TorchSteps):
        seen = scorer.steps.inspect(episodes.support, scorer.items.vectors[episodes.support.items])
        users = dataset.episodes["user"].to_numpy()[dataset.episodes["period"].to_numpy() == Period.TEST]
        for source in ("path", "feature"):
            if (assignment := seen.get(f"{source}_assignment")) is not None:
                found[f"{source} spread"] = assignment.std(0).mean()
                if kinds is not None:
                    found[f"{source} AMI"] = adjusted_mutual_info_score(kinds[users], assignment.argmax(1))
    return Figures(by_name=found | {"best epoch": fitted.log.best_epoch or 0})


def _population(ratings: pa.Table, profiles: pa.Table | None = None) -> Population:
    """A user's id begins with their kind, which no method reads."""
    dataset = Dataset.from_frames(ratings, users=profiles, min_ratings=FEWEST_RATINGS)
    return Population(dataset, np.array([each.split("/")[0] for each in dataset.users[USER_ID].to_pylist()]))
