"""The queries, each on SQLite and on PostgreSQL."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from recsys_meta.errors import NotFoundError, UserError
from recsys_store import workers
from recsys_store.home import Home
from recsys_store.reports import QueueFullError


@pytest.fixture
def home(tmp_path, database_url, stock):
    return stock(Home(tmp_path, database_url))


def folders(home, kind):
    return sorted(path.name for path in (home.folder / kind).iterdir())


def with_hash(dataset, content_hash):
    return replace(dataset, manifest=dataset.manifest.model_copy(update={"hash": content_hash}))


def test_a_replaced_dataset_stays_as_long_as_a_model_needs_it(home, films):
    for content_hash in ("second", "third", "third"):
        home.datasets.publish(with_hash(films, content_hash), "films")
    assert [(stored.name, stored.hash) for stored in home.datasets.all()] == [("films", "third")]
    assert home.datasets.load("films").manifest.hash == "third"
    assert home.datasets.trained_on(home.models.get()).manifest == films.manifest
    assert len(folders(home, "datasets")) == 2
    home.models.delete("main")
    assert len(folders(home, "datasets")) == 1


def test_deleting_a_dataset_removes_every_copy_and_keeps_the_rest(home, films):
    home.datasets.publish(with_hash(films, "second"), "films")
    home.users.erase("films", "gone")
    home.datasets.delete("films")
    assert folders(home, "datasets") == []
    assert home.datasets.trained_on(home.models.get()) is None
    assert len(home.models.load(home.models.get()).recommend({"1": 5})) == 10
    assert home.users.erased("films") == ["gone"]
    with pytest.raises(NotFoundError, match="no dataset 'films'"):
        home.datasets.load("films")


def test_versions_go_live_roll_back_and_are_never_renumbered(home, popular):
    models = home.models
    assert not models.publish(popular, "main", go_live=False).live
    assert models.get().version == 2
    assert models.promote("main").version == 3
    assert models.roll_back("main").version == 2
    with pytest.raises(UserError, match="version 2 is live"):
        models.delete("main", 2)
    models.delete("main", 3)
    with pytest.raises(UserError, match="no earlier live version"):
        models.roll_back("main")
    with pytest.raises(NotFoundError, match="no version 3: it has 1, 2"):
        models.promote("main", 3)
    assert models.publish(popular, "main").version == 4
    assert [report.version for report in home.reports.find(model="main")] == [4, 2, 1]
    assert len(folders(home, "models")) == 3


def test_the_first_model_is_the_default_until_another_is_named(home, popular):
    models = home.models
    assert models.publish(popular, "other", go_live=False).live
    models.publish(popular, "other", go_live=False)
    assert models.default() == "main"
    assert models.promote("other", default=True).version == 1
    assert models.get().name == "other"
    models.delete("other")
    assert models.default() == "main"
    models.delete("main")
    with pytest.raises(NotFoundError, match="no model yet"):
        models.get()


def test_trainings_that_end_together_get_a_version_each(home, popular):
    with ThreadPoolExecutor(6) as threads:
        published = list(threads.map(lambda _: home.models.publish(popular, "new"), range(6)))
    assert sorted(stored.version for stored in published) == [1, 2, 3, 4, 5, 6]
    assert home.models.get("new").version == 6


def test_a_damaged_version_is_not_promoted(home):
    (home.folder / home.models.get("main", 1).key / "items.parquet").write_bytes(b"cut off")
    with pytest.raises(UserError, match=r"items\.parquet is missing or damaged"):
        home.models.promote("main", 1)
    assert home.models.get().version == 2


def test_ids_stay_distinct_and_the_latest_rating_wins(home, films):
    home.datasets.publish(films, "books")
    home.users.rate("films", "007", {"7": 2, "007": 3, "12345678901234567890": 4})
    home.users.rate("films", "007", {"7": 5})
    home.users.rate("films", "7", {"7": 1})
    home.users.rate("books", "007", {"7": 1})
    stored = [(row.item_id, row.rating) for row in home.users.ratings("films", "007")]
    assert stored == [("007", 3), ("12345678901234567890", 4), ("7", 5)]
    assert home.users.export("films", None)["user_id"].to_pylist() == ["007", "007", "007", "7"]


def test_one_user_can_be_rated_from_several_threads(home):
    ratings = {str(item): 3.0 for item in range(200)}
    orders = [ratings, dict(reversed(ratings.items()))] * 4
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda order: home.users.rate("films", "user", order), orders))
    assert len(home.users.ratings("films", "user")) == 200


def test_an_erased_user_is_never_exported_again(home):
    home.users.rate("films", "leaver", {"telltale-item": 5})
    home.users.erase("films", "leaver")
    home.users.erase("films", "leaver")
    assert home.users.ratings("films", "leaver") == []
    assert not any(b"telltale-item" in path.read_bytes() for path in home.folder.glob("recsys.db*"))
    home.users.rate("films", "leaver", {"2": 5})
    assert (len(home.users.export("films", None)), home.users.erased("films")) == (0, ["leaver"])


def test_item_changes_outlive_fields_that_a_dataset_lost(home, personal):
    home.items.put("films", "new", {"title": "New", "genres": ["Comedy"], "studio": "X", "year": "long ago"})
    home.items.put("books", "book", {"title": "Book"})
    home.items.withdraw("films", "1")
    changed = home.items.apply(personal)
    assert changed.item("new")["fields"] == {"genres": ["Comedy"], "year": None}
    assert changed.recommend(only=["1", "new", "book"]).item_ids == ["new"]


def test_jobs_are_limited_and_fail_with_their_server(home, monkeypatch):
    home.workers.beat("worker", 0)
    ended, cut_off = (home.reports.queue(home.models.get(), "films", "worker", 2) for _ in range(2))
    with pytest.raises(QueueFullError):
        home.reports.queue(home.models.get(), "films", "worker", 2)
    home.reports.finish(ended.id, {"metrics": {"mae": float("nan")}})
    home.reports.fail_abandoned()
    assert home.reports.get(cut_off.id).status == "queued"
    monkeypatch.setattr(workers, "SILENCE", timedelta(0))
    home.reports.fail_abandoned()
    assert home.reports.get(cut_off.id).status == "failed"
    assert home.reports.get(ended.id).metrics == {"mae": None}


def test_a_damaged_user_index_is_written_again_and_an_unwritable_one_is_an_error(home, films):
    key, user = home.datasets.get("films").key, films.users["user_id"][0].as_py()
    events = home.datasets.user_index(key).events(user).tobytes()
    [records] = home.datasets.indexes.glob("*/records")
    records.unlink()
    assert home.datasets.user_index(key).events(user).tobytes() == events != b""
    assert records.exists()
    shutil.rmtree(home.datasets.indexes)
    home.datasets.indexes.touch()
    with pytest.raises(OSError):
        home.datasets.user_index(key)
