"""An event is one and the same in the database, the archive and the dataset: on SQLite and on PostgreSQL."""

import json
import os
import time
from datetime import timedelta

import pyarrow.parquet as pq
import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta.errors import UserError
from recsys_store.home import Home
from tests.servers import environment

NOON, DAY = 1_700_000_000, 86_400
ORDER = {"user_id": "ann", "item_id": "1", "event": "purchase", "timestamp": NOON}

on_sqlite_only = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])


class Shop:
    def __init__(self, folder, database_url):
        self.home = Home(folder / "home", database_url)
        self.file = folder / "orders.csv"
        self.export()
        self.etl()
        self.run("train", "shop", "--method", "popular", "--name", "main")

    def export(self, *lines):
        """Thirty customers' orders, and these lines."""
        usual = [f"c{at % 30},{1 + at * 7 % 19},purchase,1,{NOON - DAY + 60 * at}" for at in range(300)]
        self.file.write_text("\n".join(["user_id,item_id,event,quantity,timestamp", *usual, *lines]))

    def run(self, *arguments):
        options = {"env": environment(self.home), "catch_exceptions": False}
        return CliRunner().invoke(app, list(map(str, arguments)), **options)

    def etl(self, *options):
        assert self.run("etl", "table", self.file, "--name", "shop", *options).exit_code == 0
        self.home.workers.wait()

    def night(self, *options):
        assert self.run("nightly", "shop", "--force", "--archive-after", 0, *options).exit_code == 0

    def archive(self):
        self.home.archives.update("shop", time.time())

    def sql(self, statement):
        with self.home.database.session() as session:
            found = session.connection().execute(text(statement))
            return found.all() if found.returns_rows else None

    def in_dataset(self, user="ann", columns=("amount",)):
        dataset = self.home.datasets.load("shop")
        ids = dataset.users["user_id"].to_pylist()
        own = [row for row in dataset.ratings.to_pylist() if ids[row["user"]] == user]
        return sorted(row[name] for row in own for name in columns)


@pytest.fixture
def shop(tmp_path, database_url):
    return Shop(tmp_path, database_url)


@pytest.fixture
def home(shop):
    return shop.home


def post(client, *entries):
    """How many were new."""
    body = {"events": [ORDER | entry for entry in entries]}
    return client.post("/v1/events", json=body).raise_for_status().json()["stored"]


def listed(client, field="amount", user="ann", query=""):
    events = client.get(f"/v1/users/{user}/events{query}").raise_for_status().json()["events"]
    return [event[field] for event in events]


def history(client):
    """The amounts in what the model is given of Ann."""
    _, users = client.app.state.service.models.with_users(None, None)
    return sorted(users.history("ann").events["amount"].tolist())


def test_an_archived_event_is_read_and_deleted_by_its_id_and_no_other_goes(shop, client):
    post(client, {"amount": 1}, {"amount": 2}, {"amount": 3})
    ids = listed(client, "id")
    shop.archive()
    post(client, {"amount": 4}, {"amount": 5})
    assert shop.sql("SELECT amount FROM events ORDER BY id") == [(4,), (5,)]
    assert (listed(client), listed(client, "id")[:3]) == ([1, 2, 3, 4, 5], ids)
    assert listed(client, query=f"?limit=2&before={listed(client, 'id')[4]}") == [3, 4]

    assert client.delete(f"/v1/users/bob/events/{ids[1]}").status_code == 404
    for each in ids[1], listed(client, "id")[3]:
        assert [client.delete(f"/v1/users/ann/events/{each}").status_code for _ in "12"] == [204, 404]
    assert listed(client) == [1, 3, 5]
    shop.night()
    assert listed(client) == shop.in_dataset() == history(client) == [1, 3, 5]
    client.delete(f"/v1/users/ann/events/{ids[0]}").raise_for_status()
    assert history(client) == [3, 5]
    assert [rating["item_id"] for rating in client.get("/v1/users/ann/ratings").json()["ratings"]] == ["1"]


def test_deleting_an_item_takes_its_events_of_any_time_and_spares_later_ones(shop, client):
    post(
        client, {"amount": 1, "timestamp": time.time() + 7_200}, {"amount": 2}, {"amount": 3, "item_id": "2"}
    )
    shop.archive()
    client.delete("/v1/users/ann/ratings/1").raise_for_status()
    assert shop.home.users.export("shop", None)["amount"].to_pylist() == [3]
    assert post(client, {"amount": 2}) == 1  # it was deleted, so this is no retry
    shop.night()
    assert (listed(client), history(client)) == ([3, 2], [2, 3])


def test_order_lines_of_one_moment_all_stay_and_their_retries_count_once(shop, client):
    lines = [{"event_id": "a", "amount": 1}, {"event_id": "b", "amount": 1}, {"amount": 2}]
    lines += [{"event_id": "c", "amount": 3, "timestamp": None}, {"amount": 4, "timestamp": None}]
    for line in lines:
        assert post(client, line) == 1
        shop.archive()
    assert [post(client, line) for line in lines] == [0] * 5
    shop.etl("--with-stored")
    assert shop.in_dataset() == history(client) == [1, 1, 2, 3, 4]
    assert post(client, {"event_id": "d", "amount": 1}) == 1
    assert history(client) == [1, 1, 1, 2, 3, 4]


@on_sqlite_only
def test_each_row_of_the_files_stands_for_one_posted_event_of_its_own_sign(shop, client):
    shop.export(f"ann,1,purchase,1,{NOON}", f"ann,1,purchase,,{NOON}")
    post(client, {"amount": -1}, {"amount": 5}, *({"amount": 1, "event_id": line} for line in "ab"))
    shop.etl("--with-stored")
    assert shop.in_dataset(columns=["rating"]) == [0, 1, 1, 1]


def test_a_deleted_event_hides_its_own_row_of_the_files_and_no_other(shop, client):
    shop.export(*(f"ann,1,purchase,{amount},{NOON}" for amount in (1, 1, 2, 3)))
    shop.etl()
    assert history(client) == [1, 1, 2, 3]
    post(client, {"amount": 1}, {"amount": 2}, {"amount": -3})
    assert history(client) == [-3, 1, 1, 2, 3]
    first, second, refund = listed(client, "id")
    for each in first, refund:
        client.delete(f"/v1/users/ann/events/{each}").raise_for_status()
    assert history(client) == [1, 2, 3]
    shop.night()
    assert history(client) == [1, 2, 3]
    client.delete(f"/v1/users/ann/events/{second}").raise_for_status()
    assert history(client) == [1, 3]


@on_sqlite_only
def test_deleting_an_item_hides_a_row_of_the_files_that_is_dated_ahead(shop, client):
    shop.export(f"ann,1,purchase,1,{int(time.time()) + 7_200}", f"ann,2,purchase,2,{NOON}")
    shop.etl()
    client.delete("/v1/users/ann/ratings/1").raise_for_status()
    assert history(client) == [2]


@on_sqlite_only
def test_an_etl_by_hand_keeps_what_was_archived(shop, client):
    shop.etl("--without-stored")
    post(client, {"amount": 2})
    shop.run("etl", "again", "shop")
    assert shop.in_dataset() == []
    shop.archive()
    shop.run("etl", "again", "shop")
    assert shop.in_dataset() == [2]


@on_sqlite_only
def test_known_users_keep_their_archived_history_after_a_plain_etl(shop, client):
    post(client, {"amount": 2})
    shop.night()
    shop.etl()
    assert client.get("/v1/users/ann/recommendations").json()["personalized"]


def test_a_time_in_the_future_counts_as_the_arrival(shop, client):
    ahead = int(time.time()) + 9 * 3_600
    shop.export(f"ann,1,purchase,1,{ahead}")
    events = {"amount": 1, "timestamp": ahead}, {"amount": 2, "timestamp": "2137-01-01T00:00:00Z"}
    assert [post(client, *events), post(client, *events)] == [2, 0]
    shop.night()
    assert post(client, *events) == 0
    assert shop.in_dataset() == [1, 2]  # the copy in the files is known by the time that was given
    assert (
        max(shop.home.datasets.load("shop").ratings["timestamp"].to_numpy()).astype(int) < time.time() * 1e6
    )


def test_events_are_forgotten_by_their_arrival_and_an_erased_users_later_ones_too(shop, client):
    client.delete("/v1/users/bob").raise_for_status()
    post(client, {"amount": 1, "timestamp": time.time() + 900 * DAY}, {"amount": 2, "user_id": "bob"})
    shop.sql(f"UPDATE events SET received_at = received_at - {20 * DAY}")
    post(client, {"amount": 3, "timestamp": 1_000_000_000}, {"amount": 4, "user_id": "bob"})
    shop.night()
    assert (shop.sql("SELECT id FROM events"), listed(client, user="bob")) == ([], [2, 4])
    shop.night("--forget-after", 10)
    assert (listed(client), listed(client, user="bob"), shop.in_dataset("bob")) == ([3], [4], [])
    assert len(shop.sql("SELECT * FROM receipts")) == 2


def holders(home, user):
    """The kinds of folder in which a table has this user."""
    tables = (path for path in home.folder.rglob("*.parquet") if "user_id" in pq.read_schema(path).names)
    held = (path for path in tables if user in pq.read_table(path)["user_id"].to_pylist())
    return {path.relative_to(home.folder).parts[0] for path in held}


def test_a_night_leaves_nothing_of_an_erased_user_even_if_it_is_held_back(shop, client):
    post(client, {"user_id": "c7", "amount": 1234.5})
    shop.night()
    assert holders(shop.home, "c7") == {"datasets", "archives"}
    others = shop.in_dataset("c8", ["timestamp"])
    client.delete("/v1/users/c7").raise_for_status()
    shop.file.write_text("\n".join(shop.file.read_text().splitlines()[:100]))
    assert shop.run("nightly", "shop").exit_code == 3

    assert holders(shop.home, "c7") == set()
    assert shop.sql("SELECT * FROM receipts") == []
    shop.home.workers.wait()
    [index] = shop.home.folder.glob("indexes/*/")
    assert index.name in shop.home.datasets.get("shop").key
    assert shop.in_dataset("c8", ["timestamp"]) == others
    assert [shop.home.datasets.trained_on(each).manifest.users for each in shop.home.models.all()] == [29, 29]
    assert client.get("/v1/users/c8/recommendations").json()["personalized"]


@on_sqlite_only
def test_a_night_that_fails_removes_an_erased_user_all_the_same(shop):
    shop.home.users.erase("shop", "c7")
    shop.file.unlink()
    with pytest.raises(UserError, match=r"orders\.csv"):
        shop.night()
    assert holders(shop.home, "c7") == set()


def test_versions_and_checkpoints_from_before_an_erasure_go_when_they_are_due(shop, monkeypatch):
    checkpoint = shop.home.folder / "checkpoints/interrupted.fit"
    checkpoint.parent.mkdir(exist_ok=True)
    checkpoint.touch()
    shop.home.users.erase("shop", "c7")
    shop.night()
    assert [each.version for each in shop.home.models.all()] == [1, 2]
    monkeypatch.setattr("recsys_store.retention.ROLLBACK_AFTER_ERASURE", timedelta(0))
    os.utime(checkpoint, (time.time() - 8 * DAY,) * 2)
    assert json.loads(shop.run("nightly", "shop", "--json").stdout)["deleted_versions"] == {"main": [1]}
    assert ([each.version for each in shop.home.models.all()], checkpoint.exists()) == ([2], False)
