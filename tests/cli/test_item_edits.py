"""A team's edits and its filter, against what its item table says night after night."""

import json
import os
import sqlite3
import time
from contextlib import closing

import pandas as pd
import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from recsys_api.app import create_app
from recsys_api.settings import Settings
from recsys_cli.main import app
from recsys_meta.data.generated_shop import generate_shop
from recsys_meta.errors import UserError
from recsys_meta.visitors import Link
from recsys_store.home import Home
from recsys_store.stream import live_model
from tests.servers import database_url, environment, postgres  # noqa: F401

WHOLE = {"k": 1000}


@pytest.fixture(scope="module")
def tables():
    events, items = (table.to_pandas() for table in generate_shop(users=150, days=30))
    prices = [5.5 + at % 40 for at in range(len(items))]
    stock = ["no" if at % 10 == 9 else "yes" for at in range(len(items))]
    items = items.assign(price=prices, stock=stock).set_index("item_id")
    return events, items[["title", "price", "stock"]].astype(object)


class Shop:
    """`items` is what the next `export` writes, to a file and to a database."""

    def __init__(self, home, tables, from_database=False):
        self.home, self.events, self.items = home, tables[0], tables[1].copy()
        self.file, self.database = home.folder / "items.csv", home.folder / "shop.db"
        self.events.to_csv(home.folder / "orders.csv", index=False)
        self.export()
        self.sources = [home.folder / "orders.csv", "--items", self.file]
        if from_database:
            self.sources = [f"sqlite:///{self.database}", "--query", "SELECT * FROM orders"]
            self.sources += ["--items-query", "SELECT * FROM items"]
        self.by_hand()

    def export(self):
        self.items.to_csv(self.file)
        os.utime(self.file, (time.time(),) * 2)
        with closing(sqlite3.connect(self.database)) as database:
            self.events.to_sql("orders", database, if_exists="replace", index=False)
            self.items.to_sql("items", database, if_exists="replace")

    def run(self, *arguments):
        options = {"env": environment(self.home), "catch_exceptions": False}
        return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"], **options).stdout)

    def by_hand(self):
        self.export()
        notes = self.run("etl", "table", *self.sources, "--name", "shop")["notes"]
        return self.run("train", "shop", "--method", "popular", "--name", "main") | {"item_changes": notes}

    def night(self, *options):
        self.export()
        return self.run("nightly", "shop", *options)

    def sync(self, *options):
        self.export()
        return self.run("items", "sync", self.file, *options)

    def server(self):
        return TestClient(create_app(self.home, Settings()), "http://localhost:8000")

    def edit(self):
        with self.server() as client:
            client.delete("/v1/items/p1").raise_for_status()
            client.put("/v1/items/new", json={"title": "New", "price": 3}).raise_for_status()
            prices = [{"item_id": item_id, "price": 1} for item_id in ("p2", "p3")]
            client.patch("/v1/items", json={"items": prices}).raise_for_status()

    def prices(self, version=None):
        """Of the items on offer."""
        found = live_model(self.home, "main", version).search(**WHOLE)
        return {item["item_id"]: item["fields"].get("price") for item in found}

    def edited(self):
        """What `prices` should be after `edit`, if the table has no news in those places."""
        return self.items.price.drop("p1").to_dict() | {"new": 3, "p2": 1, "p3": 1}


@pytest.fixture
def shop(tmp_path, tables):
    return Shop(Home(tmp_path), tables)


@pytest.mark.parametrize(
    ("renew", "from_database", "database_url"),
    [
        (Shop.night, False, "sqlite"),
        (Shop.night, True, "postgresql"),
        (Shop.by_hand, False, "sqlite"),
        (Shop.sync, False, "sqlite"),
        (Shop.sync, False, "postgresql"),
    ],
    indirect=["database_url"],
)
def test_only_a_changed_value_outdates_an_edit(tmp_path, tables, renew, from_database, database_url):  # noqa: F811
    shop = Shop(Home(tmp_path, database_url), tables, from_database)
    shop.edit()
    renew(shop)
    assert shop.prices() == shop.edited()

    first_price = shop.items.price["p2"]
    shop.items.loc[["p1", "p2", "p4"], "price"] = 77.0
    shop.items.loc["p3", "title"] = "Renamed"
    outcome = renew(shop)
    assert shop.prices() == shop.edited() | {"p2": 77}
    if renew is not Shop.sync:
        assert any(
            "price" in each and "outdates: 1, such as 'p2'" in each for each in outcome["item_changes"]
        )
        assert "Items with another price: 1, such as 'p4'." in outcome["item_changes"]

    shop.items.loc["p2", "price"] = first_price  # which does not bring the edit back
    shop.items.loc["new"] = ["New", 4.0, "yes"]
    renew(shop)
    assert shop.prices() == shop.edited() | {"p2": first_price, "new": 4}

    shop.items = shop.items.drop("new")  # the table has taken it over
    renew(shop)
    assert "new" not in shop.prices()


def test_edits_outlast_a_broken_night_a_rollback_and_their_own_folding(shop):
    shop.edit()
    sound, shop.items = shop.items, shop.items[::2].assign(price=99.0)
    assert shop.night()["status"] == "held back"
    shop.items = sound
    shop.items.loc["p2", "price"] = 77.0
    assert shop.night()["status"] == "live"
    assert shop.prices() == shop.edited() | {"p2": 77}
    assert shop.prices(version=1) == shop.edited()

    shop.items = sound.drop("p1")
    for _ in range(3):
        shop.night("--force", "--keep-versions", 1)
    shop.items = sound
    shop.night("--keep-versions", 1)
    assert shop.prices() == shop.edited() | {"p2": 77}
    assert {edit.item_id for edit in shop.home.items.all("shop")} == {"p1", "p3", "new"}


def test_what_a_sync_did_holds_against_an_unchanged_table_and_follows_a_changed_one(shop):
    table = shop.items.copy()
    shop.items = table.drop("p1")
    shop.items.loc["p2", "price"] = 77.0
    shop.sync()
    synced, shop.items = shop.items.price.to_dict(), table
    shop.night()
    assert shop.prices() == synced
    shop.items = table.drop("p1")
    shop.night()
    shop.items = table
    shop.night()
    assert shop.prices() == table.price.to_dict() | {"p2": 77}

    shop.edit()
    assert "--overwrite" in shop.sync()["notes"][0]
    shop.sync("--overwrite")
    assert shop.prices() == table.price.to_dict()


def test_a_sync_reads_a_feed_as_etl_does_and_wipes_nothing(shop):
    shop.items["price"] = [f"{price:.2f} EUR".replace(".", ",") for price in shop.items["price"]]
    shop.items["grams"], shop.items["status"] = "1.250", "active"
    shop.items.loc["p1", "status"] = "draft"
    shop.items.loc["p9000"] = ["Express shipping", "4,90 EUR", "yes", "1", "active"]
    synced = shop.sync("--attribute", "grams")
    assert (synced["added"], synced["withdrawn"]) == (0, 1)
    with shop.server() as client:
        assert client.get("/v1/items/p0").json()["fields"] == {"price": 5.5, "stock": "yes", "grams": 1250}
    shop.items["title"] = None
    with pytest.raises(UserError, match="title is empty in every row"):
        shop.sync()


def test_the_service_neither_offers_a_line_that_is_no_product_nor_splits_a_merged_user(shop):
    shop.sources += ["--not-product", "p1"]
    customer, visitor = shop.events["user_id"].unique()[:2]
    shop.home.merges.add("shop", [Link(visitor, customer)])
    shop.by_hand()
    users = shop.home.datasets.load("shop").users["user_id"].to_pylist()
    assert (customer in users, visitor in users) == (True, False)
    assert shop.sync()["added"] == 0
    with shop.server() as client:
        client.put("/v1/items/p1", json={"title": "Mug"}).raise_for_status()
        answer = client.post("/v1/recommendations", json=WHOLE | {"ratings": [{"item_id": "p1"}]}).json()
    assert answer["unknown_items"] == ["p1"]


def test_a_dataset_that_noted_no_provenance_loses_no_edit(shop, monkeypatch):
    """As in release 0.2.0, whose `items_as_of` was the file's time."""
    shop.edit()
    shop.night()
    old = shop.home.datasets.load("shop")
    stamp = pd.Timestamp.now("UTC").to_pydatetime().replace(year=2020)
    vars(old).update(provenance=None, manifest=old.manifest.model_copy(update={"items_as_of": stamp}))
    shop.home.datasets.publish(old, "shop")
    shop.night("--force")
    assert shop.prices() == shop.edited()
    shop.items.loc["p2", "price"] = 77.0
    shop.night()
    assert shop.prices() == shop.edited() | {"p2": 77}


def test_a_filter_is_never_lifted_by_a_new_table(tmp_path, tables, database_url):  # noqa: F811
    shop = Shop(Home(tmp_path, database_url), tables)
    shop.run("items", "filter", '{"price": {"max": 10}}')
    cheap = shop.prices()
    assert 0 < len(cheap) < len(shop.items) / 4
    shop.items.loc[shop.items.index[::8], "price"] = "on request"
    outcome = shop.night()
    assert (outcome["status"], shop.prices()) == ("held back", cheap)
    assert "filter cannot be applied" in outcome["reasons"][0]
    assert ("filter" in shop.by_hand()["held_back"], shop.prices()) == (True, cheap)
    with pytest.raises(UserError, match="filter"):
        shop.run("models", "promote", "main", 2)

    shop.night("--force")
    assert "price is not numeric" in shop.run("items", "filter")["filter_fault"]
    with shop.server() as client:
        assert client.post("/v1/recommendations", json={}).json()["items"] == []
        assert "price is not numeric" in client.get("/v1/catalogue").json()["filter_fault"]
        client.post("/v1/models/main/rollback").raise_for_status()
    assert shop.prices() == cheap


def test_a_filter_is_refused_if_another_live_model_lacks_its_field(shop):
    shop.run("train", "shop", "--method", "popular", "--name", "other")
    shop.items["size"] = 3
    shop.by_hand()
    with pytest.raises(UserError, match="the model other cannot apply"):
        shop.run("items", "filter", '{"size": 3}')
    assert shop.run("items", "filter")["filter"] is None


def test_a_not_is_not_lifted_by_blanks_or_other_words_but_by_real_changes(shop):
    shop.run("items", "filter", '{"stock": {"not": "no"}}')
    stock = shop.items.stock
    for word in None, "sold out":
        shop.items["stock"] = stock.where(stock == "yes", word)
        assert "items that it hid" in shop.night()["reasons"][0]
    shop.items["stock"] = "yes"
    assert (shop.night()["status"], len(shop.prices())) == ("live", len(shop.items))


def test_an_attribute_is_removed_and_takes_another_type(tmp_path, tables, database_url):  # noqa: F811
    shop = Shop(Home(tmp_path, database_url), tables)

    def margins(model):
        return {
            item["item_id"]: margin for item in model.search(**WHOLE) if (margin := item["fields"]["margin"])
        }

    with shop.server() as client:
        texts = [{"item_id": item_id, "margin": "9.50"} for item_id in ("p1", "p2")]
        client.patch("/v1/items", json={"items": texts}).raise_for_status()
        unaware, revision = shop.home.items.update(shop.home.models.load(shop.home.models.get()), 0)
        client.put("/v1/catalogue/filter", json={"Margin": "9.50"}).raise_for_status()
        for name, reason in ("margin", "the filter needs"), ("price", "the model reads"), ("x", "no field"):
            assert reason in client.delete(f"/v1/catalogue/attributes/{name}").json()["detail"]
        client.put("/v1/catalogue/filter", json={}).raise_for_status()
        client.put("/v1/catalogue/public", json={"fields": ["margin"]}).raise_for_status()
        client.delete("/v1/catalogue/attributes/Margin").raise_for_status()
        assert "margin" not in client.get("/v1/items/p1").json()["fields"]
        assert client.get("/v1/catalogue/public").json() == {"fields": []}
        client.patch("/v1/items/p1", json={"margin": 9.5}).raise_for_status()
        listed = client.post("/v1/recommendations", json={"where": {"margin": {"min": 9}}}).json()["items"]
        assert [item["item_id"] for item in listed] == ["p1"]
        assert margins(shop.home.items.update(unaware, revision)[0]) == {"p1": 9.5}
        assert shop.run("items", "remove-attribute", "margin") == {"removed": "margin"}
        client.patch("/v1/items/p3", json={"margin": "high"}).raise_for_status()
    assert (
        margins(shop.home.items.update(unaware, revision)[0])
        == margins(live_model(shop.home))
        == {"p3": "high"}
    )


def test_links_and_pictures_follow_the_table_and_edits_and_are_public(tmp_path, tables):
    events, items = tables
    shop = Shop(Home(tmp_path), (events, items.assign(link="/p/" + items.index)))

    def public(*item_ids):
        with TestClient(create_app(shop.home, Settings(public_key="open"))) as client:
            client.headers["Authorization"] = "Bearer open"
            return [client.get(f"/v1/items/{item_id}").json()["fields"] for item_id in item_ids]

    with shop.server() as client:
        assert client.patch("/v1/items/p1", json={"url": "javascript:alert(1)"}).status_code == 422
        client.patch("/v1/items/p1", json={"url": "/sale"}).raise_for_status()
        client.patch("/v1/items/p2", json={"url": "/sale", "image": "2.png"}).raise_for_status()
        client.put("/v1/items/new", json={"title": "New", "url": "/new"}).raise_for_status()
    shop.items.loc["p1", "link"] = "/moved"
    shop.by_hand()
    assert public("p1", "p2", "p3", "new") == [
        {"url": "/moved", "image": None},
        {"url": "/sale", "image": "2.png"},
        {"url": "/p/p3", "image": None},
        {"url": "/new", "image": None},
    ]
    assert "url" not in live_model(shop.home).catalogue.learned

    shop.items.loc["p3", ["link", "foto"]] = "/synced", "pictures/3"
    shop.sync("--image-col", "foto")
    assert public("p3") == [{"url": "/synced", "image": "pictures/3"}]
