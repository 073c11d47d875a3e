import errno
import json

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app, main
from recsys_meta import Recommender
from recsys_store.home import Home


@pytest.fixture
def home(tmp_path, monkeypatch, dataset):
    monkeypatch.setenv("RECSYS_HOME", str(tmp_path / "home"))
    home = Home.from_environment()
    home.datasets.publish(dataset, "films")
    return home


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_each_run_adds_a_version_and_a_clearly_worse_one_is_held_back(home):
    first = run("train", "films", "--method", "mf", "--name", "main")
    assert "main version 1 is live." in first
    assert "The default model is main." in first
    assert json.loads(run("train", "films", "--method", "mf", "--name", "main", "--json"))["live"]
    worse = run("train", "films", "--method", "bias", "--name", "main", "--set", "damping=1000")
    assert "main version 3 is not live" in worse
    assert home.models.get("main").version == 2
    assert "promote films-bias --default" in run("train", "films", "--method", "bias")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("books", "films"),
        ("films --method svd", "unknown method 'svd'"),
        ("films --method bias --name ../up", "name"),
        ("films --method bias --set damping", "KEY=VALUE"),
        ("films --method bias --set refit=1", "no setting refit"),
        ("films --config missing.toml", "missing.toml"),
        ("films --method melu --set learning_rate=1e9", "diverged"),
    ],
)
def test_a_mistake_gets_one_line_and_publishes_nothing(home, arguments, cause, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["recsys-meta", "train", *arguments.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    printed = capsys.readouterr()
    assert stop.value.code == 1
    assert printed.out == ""
    assert printed.err.count("\n") == 1
    assert cause in printed.err
    assert home.models.all() == []


def test_the_demo_keeps_to_its_own_home(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run("demo", "--no-serve", "--method", "ease")
    assert "generated" in printed
    assert printed.count("to be liked") == 5
    assert home.models.all() == []
    assert run("demo", "--no-serve", "--method", "ease") == printed
    assert [stored.version for stored in Home(".recsys-demo").models.all()] == [1]


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_network_that_cannot_be_published_is_not_trained_again(home, monkeypatch):
    command = (
        "train",
        "films",
        "--method",
        "tanp",
        "--no-refit",
        "--set",
        "epochs=1",
        "--set",
        "epoch_size=64",
    )
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Recommender, "save", full_disk)
        run(*command)
    assert home.models.all() == []
    monkeypatch.setattr("recsys_meta.methods.tanp.Tanp.forward", lambda *_: pytest.fail("it trained again"))
    assert "version 1 is live" in run(*command)
    assert not list(home.checkpoints().iterdir())
