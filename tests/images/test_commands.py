import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta.errors import UserError

SETTINGS = "size=16 channels=4 ways=3 queries=1 epochs=2 epoch_steps=2 batch_size=2 validation_tasks=2"
QUICKLY = ["--preset", "characters", *(word for setting in SETTINGS.split() for word in ("--set", setting))]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RECSYS_HOME", str(tmp_path / "home"))


def run(*arguments):
    return CliRunner().invoke(app, ["images", *map(str, arguments)], catch_exceptions=False).stdout


def test_ctml_trains_though_one_of_its_settings_is_called_sources(sources):
    assert "images evaluate ctml" in run("train", *sources, "--method", "ctml", *QUICKLY)


def test_train_evaluate_and_classify(sources, draw_set, tmp_path):
    odd = draw_set(tmp_path / "<b>$x$", seed=3)
    trained = run("train", sources[0], odd, "--method", "mrm-gb", "--set", "injections=[0,2]", *QUICKLY)
    assert "images evaluate mrm-gb" in trained

    page = tmp_path / "report.html"
    report = json.loads(run("evaluate", "mrm-gb", "--tasks", 600, "--json", "--html", page))
    assert list(report["results"]) == ["mrm-gb", "mrm-gb, each image alone"]
    assert list(report["results"]["mrm-gb"]["by_set"]) == ["tiles", "<b>$x$"]
    assert 0.9 < report["routing"]["sharpness"] <= 1
    html = page.read_text("utf-8")
    assert html.count('class="broad"') == 3 and "+ &lt;b&gt;$x$" in html and "<b>" not in html

    photo = sources[1] / "class2/0.png"
    (labelled,) = json.loads(run("classify", "mrm-gb", sources[1], photo, "--json"))
    assert labelled["photo"] == str(photo) and sum(labelled["probabilities"].values()) == pytest.approx(1)
    assert labelled["label"] in run("classify", "mrm-gb", sources[1], photo).split()


def test_a_model_is_replaced_only_when_asked(sources):
    run("train", sources[0], *QUICKLY)
    with pytest.raises(UserError, match="--replace"):
        run("train", sources[0], *QUICKLY)
    assert json.loads(run("train", sources[0], *QUICKLY, "--replace", "--json"))["model"] == "protonet"
    with pytest.raises(UserError, match="has made: protonet"):
        run("evaluate", "other")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--method svm", "unknown image method"),
        ("--preset films", "unknown preset"),
        ("--set device=cpu", "no setting device"),
        ("--name ../up", "cannot name"),
        ("--set shots=4", "has 4 of the 5 images"),
    ],
)
def test_mistakes_are_explained(sources, arguments, cause):
    with pytest.raises(UserError, match=cause):
        run("train", sources[0], *arguments.split())


def test_the_command_line_starts_without_the_image_libraries():
    code = "import sys, recsys_cli.main; print(sorted({'PIL', 'torch'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
