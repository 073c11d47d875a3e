from dataclasses import replace

import numpy as np
import pytest

from recsys_meta import UserError, train
from recsys_meta.evaluation.method_specs import as_config, read_method_spec
from recsys_meta.evaluation.tuning import tune
from recsys_meta.methods import load_method


def test_a_small_grid_is_searched_once_and_its_best_found(mixed):
    found, grid = tune(mixed, "bias", trials=50), load_method("bias").search_space["damping"]
    assert sorted(trial.settings["damping"] for trial in found.trials[1:]) == grid
    errors = [
        train(mixed, "bias", refit=False, damping=each).card.report["validation"]["rmse"] for each in grid
    ]
    assert found.trials[found.best].outcome.metrics["rmse"] == pytest.approx(min(errors))


def test_test_users_have_no_say(mixed):
    table = mixed.ratings.to_pandas()
    flipped = np.where(table.period == 2, 6 - table.rating, table.rating)
    ratings = mixed.ratings.set_column(table.columns.get_loc("rating"), "rating", [flipped])
    first, second = (tune(data, "bias", trials=3).trials for data in (mixed, replace(mixed, ratings=ratings)))
    assert [trial.outcome.figure for trial in first] == [trial.outcome.figure for trial in second]


def test_fixed_settings_hold_and_a_second_call_resumes(mixed, tmp_path):
    fixed = {"epochs": 1, "hidden": [4]}
    found = tune(mixed, "melu", trials=3, settings=fixed, folder=tmp_path)
    assert found.settings == fixed | found.trials[found.best].settings
    assert not any("epochs" in trial.settings for trial in found.trials)
    assert tune(mixed, "melu", trials=3, settings=fixed, folder=tmp_path) == found  # down to the seconds


def test_nothing_but_divergence_is_an_error(mixed):
    with pytest.raises(UserError, match="every trial diverged"):
        tune(mixed, "melu", trials=2, settings={"epochs": 1, "learning_rate": 1e9})


def test_a_config_reads_back_as_it_was_written(tmp_path):
    settings = {"learning_rate": 1e-05, "decay": False, "patience": None, "path_inputs": ["weight", "loss"]}
    (tmp_path / "best.toml").write_text(as_config("ctml", settings))
    assert read_method_spec(f"{tmp_path}/best.toml:epochs=2") == (
        "best:epochs=2",
        "ctml",
        settings | {"epochs": 2},
    )


@pytest.mark.parametrize(
    ("text", "message"), [("epochs = 2", "names no method"), ("epochs: 2", "not a TOML")]
)
def test_a_bad_config_is_named(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(UserError, match=f"bad.toml .*{message}"):
        read_method_spec(str(tmp_path / "bad.toml"))
