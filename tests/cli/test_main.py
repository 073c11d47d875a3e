"""How a command ends when its surroundings fail."""

import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from safetensors import SafetensorError

from recsys_cli.main import main
from recsys_store.home import Home
from tests.servers import PROGRAM, eventually


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture
def ending(monkeypatch, capsys):
    """Runs a command that must fail, and gives its status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["recsys-meta", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = "".join(capsys.readouterr())
        assert printed.count("\n") == 1
        return stop.value.code, printed

    return run


def test_an_interrupt_is_one_line_whatever_error_a_library_makes_of_it(ending, monkeypatch):
    def query():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise RuntimeError("Query interrupted") from None

    monkeypatch.setattr(Home, "from_environment", query)
    assert ending("models", "list") == (130, "Stopped.\n")


def test_a_full_disk_is_named_whatever_error_a_library_makes_of_it(ending, monkeypatch):
    def write():
        raise SafetensorError("Error while serializing: I/O error: No space left on device (os error 28)")

    monkeypatch.setattr(Home, "from_environment", write)
    assert "the disk is full: free some space" in ending("models", "list")[1]


def test_a_missing_library_is_named(ending, monkeypatch):
    monkeypatch.setitem(sys.modules, "recsys_store.summaries", None)
    assert "needs recsys_store.summaries, which is not installed" in ending("models", "list")[1]


def test_a_home_that_cannot_be_used_is_named(ending, tmp_path):
    (tmp_path / ".recsys").write_text("a file")
    assert "set RECSYS_HOME" in ending("models", "list")[1]


def test_the_demo_names_a_busy_port_before_it_trains(ending):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in ending("demo", "--port", str(taken.getsockname()[1]))[1]


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command, buffered = [PROGRAM, "models", "list", "--json"], os.environ | {"PYTHONUNBUFFERED": ""}
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=buffered)
    os.close(writer)
    assert ended.stderr == b""


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_is_utf_8_whatever_the_locale(frames, encoding):
    frames.ratings.to_pandas().rename(columns={"user_id": "顧客"}).to_csv("ratings.csv", index=False)
    command = [PROGRAM, "etl", "table", "ratings.csv", "--user-col", "顧客", "--dry-run"]
    narrow = os.environ | {"PYTHONIOENCODING": encoding}
    for form in ([], ["--json"]):
        assert "顧客" in subprocess.check_output(command + form, env=narrow, encoding="utf-8")


def test_a_killed_etl_leaves_no_ratings_behind_the_next(tmp_path, frames):
    frames.ratings.to_pandas().to_csv("ratings.csv", index=False)
    command = ["etl", "table", "ratings.csv", "--name", "shop"]
    stuck = "import time, recsys_etl.job as job; job.build = lambda *_: time.sleep(100); "
    stuck += "from recsys_cli.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", stuck, *command]) as process:
        try:
            eventually(lambda: list(tmp_path.glob(".recsys/.etl*/[!.]*")))
        finally:
            process.kill()
    subprocess.run([PROGRAM, *command], check=True, capture_output=True)
    assert not list(tmp_path.glob(".recsys/.etl*"))


def test_checkpoints_that_nobody_went_on_with_are_removed(tmp_path):
    folder = Home(tmp_path).checkpoints()
    folder.mkdir()
    for days in (6, 8):
        (folder / f"{days}.fit").touch()
        os.utime(folder / f"{days}.fit", (0, time.time() - days * 86_400))
    assert [path.name for path in Home(tmp_path).checkpoints().iterdir()] == ["6.fit"]
