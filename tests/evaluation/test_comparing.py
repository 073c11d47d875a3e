import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recsys_meta
from recsys_meta import Dataset, UserError
from recsys_meta.data.episodes import Episodes
from recsys_meta.evaluation import runs
from recsys_meta.evaluation.comparing import compare
from recsys_meta.evaluation.published import EPISODES, published_figures
from recsys_meta.methods import load_method
from recsys_meta.metrics.per_user import score_episodes
from recsys_meta.schema import Period
from recsys_meta.training.fitting import fit

TINY = {"epochs": 1, "hidden": [8]}


@pytest.fixture
def fitted_methods(monkeypatch):
    """The methods that get fitted from here on."""
    names = []
    monkeypatch.setattr(
        runs, "fit", lambda dataset, method, *rest: names.append(method) or fit(dataset, method, *rest)
    )
    return names


def test_rows_include_the_classics_and_the_rehearsal(comparison):
    assert {"ctml:task_width=8", "ctml:task_width=8 (rehearsed)", "melu", "bias", "popular"} <= set(
        comparison.rows
    )
    assert comparison.details["ctml:task_width=8"].config["task_width"] == 8
    assert (comparison.rows["melu"].seeds, comparison.rows["bias"].seeds) == (2, 1)
    assert comparison.published == {}


def test_a_diverged_method_is_named_and_has_no_row(comparison):
    assert "diverged" in comparison.failures["melu:learning_rate=1e9"]
    assert "melu:learning_rate=1e9" not in comparison.rows


def test_figures_are_means_over_seeds_with_paired_intervals(comparison, mixed):
    def errors(method, **settings):
        scorer = fit(mixed, method, load_method(method).Config.of(settings)).scorer
        return score_episodes(scorer, Episodes.of(mixed, Period.TEST, scorer.codebook.user_vocabulary))["mae"]

    rival, row = comparison.strongest_classic["all"]["mae"], comparison.rows["melu"]
    classics = [other.metrics["all"]["mae"] for other in comparison.rows.values() if other.classic]
    assert comparison.rows[rival].metrics["all"]["mae"] == min(classics)
    seeds = np.array([errors("melu", seed=seed, **TINY) for seed in (0, 1)])
    found, expected = (
        row.uncertainty["all"]["mae"],
        stats.ttest_rel(seeds.mean(0), errors(rival)).confidence_interval(),
    )
    assert row.metrics["all"]["mae"] == pytest.approx(seeds.mean())
    assert found.seed_deviation == pytest.approx(seeds.mean(1).std(ddof=1))
    assert (found.difference.low, found.difference.high) == pytest.approx(
        expected, abs=0.1 * np.ptp(expected)
    )


def test_resumes_and_runs_only_what_is_new(comparison, mixed, runs, fitted_methods):
    assert (
        compare(mixed, ["melu"], seeds=2, settings=TINY, folder=runs).rows["melu"] == comparison.rows["melu"]
    )
    assert fitted_methods == []
    compare(mixed, ["melu"], seeds=3, settings=TINY, folder=runs)
    assert fitted_methods == ["melu"]


def test_a_run_has_another_name_once_a_method_is_edited(tmp_path):
    shutil.copytree(Path(recsys_meta.__file__).parent, tmp_path / "recsys_meta")
    script = """
from types import SimpleNamespace
from recsys_meta.methods.bias import BiasConfig
from recsys_meta.training.fitting import run_name
print(run_name(SimpleNamespace(manifest=SimpleNamespace(hash="0")), "bias", BiasConfig()))
"""
    before = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    with (tmp_path / "recsys_meta/methods/bias.py").open("a") as source:
        source.write("DAMPING = 7\n")
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) != before


def test_known_users_are_another_run_and_change_warm_figures(comparison, mixed, runs):
    known = compare(mixed, ["melu"], seeds=2, settings=TINY, known_users=True, folder=runs)
    assert known.details["melu"].config["known_users"]
    assert known.rows["melu"].metrics["warm"] != comparison.rows["melu"].metrics["warm"]


def test_workers_that_share_a_folder_fit_each_method_once(clicks, tmp_path, fitted_methods):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: compare(clicks, [], folder=tmp_path), range(2))
    assert first == second
    assert sorted(fitted_methods) == sorted(first.rows)
    assert "bias" not in first.rows


@pytest.mark.parametrize(
    ("methods", "settings", "message"),
    [
        (["melu", "nothing"], {}, "unknown method 'nothing'"),
        (["melu", "ctml:depth=3"], {}, "no setting depth"),
        (["melu"], {"depth": 3}, "none of these methods has the setting depth"),
        (["melu:known_users=true"], {}, "--known-users"),
    ],
)
def test_mistakes_are_refused_before_any_training(mixed, fitted_methods, methods, settings, message):
    with pytest.raises(UserError, match=message):
        compare(mixed, methods, settings=settings)
    assert fitted_methods == []


def test_a_name_does_not_bring_the_papers_figures(mixed):
    lookalike = mixed.manifest.model_copy(update={"name": "ml-1m", "episodes": EPISODES})
    assert published_figures(replace(mixed, manifest=lookalike)) == {}


def test_the_papers_data_does_under_any_name(real_data):
    with zipfile.ZipFile(real_data / "ml-1m.zip") as archive, archive.open("ml-1m/ratings.dat") as file:
        ratings = pd.read_csv(file, sep=":", header=None, usecols=[0, 2, 4, 6])
    dataset = Dataset.from_frames(ratings.set_axis(["user_id", "item_id", "rating", "timestamp"], axis=1))
    assert published_figures(dataset)["melu"]["all"]["mae"] == 0.8164
