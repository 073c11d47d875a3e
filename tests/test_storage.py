import json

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
