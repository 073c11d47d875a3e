import json

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta import Dataset
from recsys_store.home import Home


@pytest.fixture
def home(tmp_path, monkeypatch, dataset):
    monkeypatch.setenv("RECSYS_HOME", str(tmp_path))
    for name in ("RECSYS_DATABASE_URL", "RECSYS_STORE"):
        monkeypatch.delenv(name, raising=False)
    home = Home.from_environment()
    home.datasets.publish(dataset, "films")
    return home


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_tune_then_train_then_evaluate(home, frames, tmp_path):
    tuned = json.loads(run("tune", "films", "--method", "bias", "--trials", 4, "--json").stdout)
    assert home.models.all() == []
    run("train", "films", "--config", tuned["config"])
    report = json.loads(run("evaluate", "films-bias", "--json", "--html", tmp_path / "a/b.html").stdout)
    assert report["validation"]["rmse"] == pytest.approx(tuned["trials"][tuned["best"]]["outcome"]["figure"])
    mae = f"{report['metrics']['all']['mae']:.4f}"
    assert mae in run("evaluate").stdout
    assert mae in (tmp_path / "a/b.html").read_text("utf-8")

    home.datasets.publish(Dataset.from_frames(frames.ratings, support=3), "short")
    other = json.loads(run("evaluate", "--dataset", "short", "--json").stdout)
    assert other["metrics"]["all"]["mae"] > report["metrics"]["all"]["mae"]
    assert home.reports.find(dataset="short")[0].report["metrics"] == other["metrics"]


def test_compare_stores_a_report_resumes_and_publishes_no_model(home):
    arguments = "compare", "films", "--methods", "bias:damping=50", "--json"
    first = json.loads(run(*arguments).stdout)
    assert first["rows"]["bias:damping=50"]["metrics"] != first["rows"]["bias"]["metrics"]
    assert home.reports.get(first["id"]).report["rows"] == first["rows"]
    assert home.models.all() == []
    assert json.loads(run(*arguments).stdout)["rows"] == first["rows"]
    assert "Training bias" in run(*arguments, "--fresh").stderr
