import json
import subprocess
import sys

import pytest

from recsys_meta import storage
from recsys_meta.errors import UserError


def write(folder, text="first", kind="model"):
    with storage.writing(folder, kind) as draft:
        (draft / "content.txt").write_text(text)


def test_a_failed_write_leaves_the_earlier_folder_and_no_draft(tmp_path):
    write(tmp_path / "model")
    with pytest.raises(OSError, match="full"), storage.writing(tmp_path / "model", "model") as draft:
        (draft / "content.txt").write_text("half")
        raise OSError("the disk is full")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert (tmp_path / "model/content.txt").read_text() == "first"
    write(tmp_path / "model", "second")
    assert (tmp_path / "model/content.txt").read_text() == "second"


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_between_the_renames_loses_nothing(tmp_path, renames):
    write(tmp_path / "model")
    script = f"""
import os, pathlib
from recsys_meta import storage
steps = [os.rename] * {renames} + [lambda *_: os._exit(9)]
pathlib.Path.rename = lambda *paths: steps.pop(0)(*paths)
with storage.writing(pathlib.Path("model"), "model") as draft:
    (draft / "content.txt").write_text("second")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    storage.verify(tmp_path / "model", "model")
    assert (tmp_path / "model/content.txt").read_text() == "first"
    write(tmp_path / "model", "third")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_scratch_folder_in_use_is_left_alone(tmp_path):
    with storage.scratch(tmp_path / "job") as first, storage.scratch(tmp_path / "job") as second:
        assert sorted(tmp_path.iterdir()) == sorted([first, second])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("earlier_kind", [None, "dataset", "model"])
def test_a_users_own_files_are_never_replaced(tmp_path, earlier_kind):
    folder = tmp_path / "work"
    write(folder, kind=earlier_kind) if earlier_kind else folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="choose another path"):
        write(folder)
    assert (folder / "notes.txt").read_text() == "mine"


def test_damage_and_newer_formats_are_refused_by_name(tmp_path):
    write(tmp_path / "model")
    storage.verify(tmp_path / "model", "model")
    with pytest.raises(UserError, match="is a model, not a dataset"):
        storage.verify(tmp_path / "model", "dataset")
    (tmp_path / "model/content.txt").write_text("firsT")
    with pytest.raises(UserError, match=r"content\.txt is missing or damaged"):
        storage.verify(tmp_path / "model", "model")
    (tmp_path / "model/seal.json").write_text(json.dumps({"kind": "model", "format_version": 99}))
    with pytest.raises(UserError, match=r"format 99.*upgrade"):
        storage.verify(tmp_path / "model", "model")
