import subprocess
import sys
from datetime import timedelta

import pytest
from pyarrow import fs

from recsys_meta.errors import UserError
from recsys_store.home import Home


@pytest.mark.parametrize("name", ["../up", "a/b", "/root", ".hidden", "", "a b", "a\n", "x" * 101])
def test_a_name_is_never_a_path(tmp_path, films, name):
    with pytest.raises(UserError, match="cannot name a dataset"):
        Home(tmp_path / "home").datasets.publish(films, name)
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_failed_write_leaves_the_old_dataset(tmp_path, films, monkeypatch):
    home = Home(tmp_path)
    home.datasets.publish(films, "films")
    first = home.datasets.get("films")

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("pyarrow.parquet.write_table", full_disk)
    with pytest.raises(OSError, match="No space"):
        home.datasets.publish(films, "films")
    assert home.datasets.get("films").key == first.key
    assert list((tmp_path / "datasets").iterdir()) == [tmp_path / first.key]


def publish_until(step, home):
    """Publish the dataset again, in a process that dies at this step."""
    script = f"""
import os, pyarrow.parquet
from recsys_store.folders import Folders
from recsys_store.home import Home
{step} = lambda *_, **__: os._exit(9)
datasets = Home({str(home.folder)!r}).datasets
datasets.publish(datasets.load("films"), "films")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9


@pytest.mark.parametrize("step", ["pyarrow.parquet.write_table", "Folders.keep"])
def test_a_killed_writer_publishes_nothing_and_is_cleared_up_later(tmp_path, films, step, monkeypatch):
    home = Home(tmp_path)
    home.datasets.publish(films, "films")
    first = home.datasets.get("films")
    publish_until(step, home)
    assert home.datasets.get("films").key == first.key
    home.datasets.publish(films, "films")
    assert len(list(tmp_path.glob("datasets/*"))) == 2, "another process may still be writing it"
    monkeypatch.setattr("recsys_store.folders.ABANDONED_AFTER", timedelta(0))
    home.datasets.folders.sweep()
    assert list(tmp_path.glob("datasets/*")) == [tmp_path / home.datasets.get("films").key]


def test_deleting_a_dataset_removes_what_killed_processes_left_of_it(tmp_path, films):
    home = Home(tmp_path)
    home.datasets.publish(films, "films")
    home.datasets.publish(films, "films-2")
    other = home.datasets.get("films-2")
    publish_until("Folders.keep", home)
    publish_until("Folders.sweep", home)
    assert len(list(tmp_path.glob("datasets/*"))) == 4
    home.datasets.delete("films")
    assert list(tmp_path.glob("datasets/*")) == [tmp_path / other.key]


def test_a_model_that_is_deleted_while_it_is_written_is_not_recorded(tmp_path, popular, monkeypatch):
    home = Home(tmp_path)
    home.models.publish(popular, "main")
    save = popular.save
    monkeypatch.setattr(popular, "save", lambda folder: (home.models.delete("main"), save(folder)))
    with pytest.raises(UserError, match="deleted while it was being written"):
        home.models.publish(popular, "main")
    assert home.models.all() == list(tmp_path.glob("models/*")) == []


def test_another_database_removes_nothing_from_the_store(tmp_path, films, monkeypatch):
    Home(tmp_path).datasets.publish(films, "films")
    monkeypatch.setattr("recsys_store.folders.ABANDONED_AFTER", timedelta(0))
    Home(tmp_path, f"sqlite:///{tmp_path}/other.db").datasets.folders.sweep()
    assert Home(tmp_path).datasets.load("films").ratings == films.ratings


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


def test_credentials_that_are_scoped_to_the_prefix_are_enough(tmp_path, bucket, stock, personal, monkeypatch):
    from moto.server import DomainDispatcherApplication as Moto
    from werkzeug import Request, Response

    serve, name = Moto.__call__, bucket.split("/")[2]

    def scoped(moto, environ, start):
        """Objects under the prefix, and listings of it. Without more, even a missing object is a 403."""
        request = Request(environ)
        inside = request.path.startswith(f"/{name}/recsys/")
        listing = request.method == "GET" and request.args.get("prefix", "").startswith("recsys/")
        if not (inside or listing or "delete" in request.args):
            return Response(status=403)(environ, start)
        return serve(moto, environ, lambda status, *rest: start(status.replace("404", "403"), *rest))

    monkeypatch.setattr(Moto, "__call__", scoped)
    home = stock(Home(tmp_path, store=bucket))
    assert home.models.load(home.models.get()).recommend(["1"]) == personal.recommend(["1"])
    home.models.delete("main")
    files, root = fs.FileSystem.from_uri(bucket)
    assert not any(
        found.is_file for found in files.get_file_info(fs.FileSelector(f"{root}/models", recursive=True))
    )
