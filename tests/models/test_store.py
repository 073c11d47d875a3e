import os
import subprocess
import sys

import pytest
from pyarrow import fs

from models.home import Home
from recsys_meta.errors import UserError


@pytest.mark.parametrize("name", ["../up", "a/b", "/root", ".hidden", "", "a b", "a\n", "x" * 101])
def test_a_name_is_never_a_path(tmp_path, films, name):
    with pytest.raises(UserError, match="cannot name a dataset"):
        Home(tmp_path / "home").datasets.publish(films, name)
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_failed_write_leaves_the_old_dataset(tmp_path, films, monkeypatch):
    home = Home(tmp_path)
    first = home.datasets.publish(films, "films")

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("pyarrow.parquet.write_table", full_disk)
    with pytest.raises(OSError, match="No space"):
        home.datasets.publish(films, "films")
    assert home.datasets.get("films").key == first.key
    assert list((tmp_path / "datasets").iterdir()) == [tmp_path / first.key]


def test_a_killed_writer_publishes_nothing_and_its_draft_is_swept_later(tmp_path, films):
    home = Home(tmp_path)
    first = home.datasets.publish(films, "films")
    script = f"""
import os, pyarrow.parquet
from models.home import Home
pyarrow.parquet.write_table = lambda *_, **__: os._exit(9)
datasets = Home({str(tmp_path)!r}).datasets
datasets.publish(datasets.load("films"), "films")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert home.datasets.get("films").key == first.key
    [draft] = tmp_path.glob("datasets/.*")
    home.datasets.publish(films, "films")
    assert draft.exists(), "another process may still be writing it"
    os.utime(draft, (0, 0))
    home.datasets.publish(films, "films")
    assert not draft.exists()


def test_a_bucket_holds_datasets_and_models(tmp_path, bucket, stock, films, personal):
    home = stock(Home(tmp_path, store=bucket))
    assert not list(tmp_path.rglob("*.parquet"))
    assert home.datasets.load("films").ratings == films.ratings
    loaded = home.models.load(home.models.get())
    assert loaded.recommend({"1": 5}) == personal.recommend({"1": 5})
    assert (loaded.held_out.counts == personal.held_out.counts).all()

    files, root = fs.FileSystem.from_uri(bucket)
    files.delete_file(f"{root}/{home.models.get('main', 1).key}/card.json")
    with pytest.raises(UserError, match=rf"{bucket}/models/main-\w+/card.json is missing"):
        home.models.promote("main", 1)
    home.models.delete("main")
    home.datasets.delete("films")
    assert not any(found.is_file for found in files.get_file_info(fs.FileSelector(root, recursive=True)))


def test_an_unknown_kind_of_store_is_refused(tmp_path):
    with pytest.raises(UserError, match="RECSYS_STORE must be"):
        Home(tmp_path, store="ftp://127.0.0.1/folder")
