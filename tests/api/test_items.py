"""Catalogue feeds: many changes at once, attributes, the standing filter, and `items sync`."""

import json

import pandas as pd
import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from recsys_api.app import create_app
from recsys_api.settings import Settings
from recsys_cli.main import app
from recsys_etl import job, table
from recsys_meta import Dataset, UserError, train
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.ingest.settings import Settings as EtlSettings
from recsys_store import items
from recsys_store.home import Home
from recsys_store.stream import live_model
from tests.api.test_resources import listed


def stock(**levels):
    return {"items": [{"item_id": item[1:], "fields": {"in_stock": level}} for item, level in levels.items()]}


def test_a_feed_reaches_every_worker_and_a_restart(tmp_path, database_url, personal, monkeypatch):
    monkeypatch.setattr(items, "BATCH", 2)
    home = Home(tmp_path, database_url)
    home.models.publish(personal, "main")

    def server():
        return TestClient(create_app(home, Settings()), "http://localhost:8000")

    with server() as first, server() as second:
        new = [
            {"item_id": f"n{at}", "title": "New", "fields": {"genres": ["Jazz"], "price": at}}
            for at in range(5)
        ]
        reply = first.put("/v1/items", json={"items": new, "withdraw": [3, "n4", "nothing"]}).json()
        assert reply == {
            "stored": 5,
            "withdrawn": 2,
            "unknown_items": ["nothing"],
            "new_attributes": {"price": "numeric"},
        }
        assert second.patch("/v1/items", json=stock(_n0=False, _1=False, _3=True, _x=True)).json()[
            "unknown_items"
        ] == ["x"]
        assert first.put("/v1/catalogue/filter", json={"in_stock": {"not": False}}).json()["items"] == 151
        assert second.patch("/v1/items/n1", json={"price": 50}).json()["title"] == "New"
        with server() as third:
            for client in first, second, third:
                assert sorted(listed(client, where={"genres": "jazz", "price": {"max": 9}})) == ["n2", "n3"]
                assert len(everything := listed(client)) == 151 and not {"1", "3", "n0"} & {*everything}
                assert client.get("/v1/items/1").json()["title"] == personal.item("1")["title"]
        first.put("/v1/catalogue/filter", json={}).raise_for_status()
        assert "1" in listed(second)


def test_a_feed_is_stored_whole_or_not_at_all(client, home):
    bad = {"items": [{"item_id": "good"}, {"item_id": "bad", "year": "soon"}], "withdraw": ["1"]}
    assert "item 'bad': year" in client.put("/v1/items", json=bad).json()["detail"]
    assert client.put("/v1/items", json={"items": [{"item_id": "1"}] * 10_001}).status_code == 422
    assert client.patch("/v1/items/nothing", json={"year": 1}).status_code == 404
    for where in {"in_stock": True}, {"year": 1}:
        assert client.put("/v1/catalogue/filter", json=where).json()["field"] == "where"
    assert home.items.revisions() == {}


def test_a_change_encodes_only_its_own_items_and_keeps_the_users_read(client, monkeypatch):
    client.put("/v1/items", json={"items": [{"item_id": f"n{at}"} for at in range(20)]})
    client.post("/v1/users/ann/ratings", json={"ratings": [{"item_id": "late", "rating": 5}]})
    assert client.get("/v1/users/ann/recommendations").json()["unknown_items"] == ["late"]
    models, encoded, with_items = client.app.state.service.models, [], Scorer.with_items
    users = models.with_users(None, None)[1]
    monkeypatch.setattr(
        Scorer, "with_items", lambda *given: encoded.append(len(given[1])) or with_items(*given)
    )
    client.put("/v1/items", json=stock(_n1=True, _2=False))
    client.put("/v1/items/late", json={"title": "Late"})
    assert encoded == [1] and models.with_users(None, None)[1] is users
    assert client.get("/v1/users/ann/recommendations").json()["personalized"]


def test_values_are_offered_as_written_with_ranges_and_a_look_up(home, frames, start):
    sports = ["Fußball", "Fußball", "FUSSBALL", "Ice Hockey", "Ice Hockey"] * 30
    catalogue = frames.items.to_pandas().assign(sport=sports, brand=[f"Brand {at % 60}" for at in range(150)])
    users = frames.users.to_pandas().assign(city="Köln")
    dataset = home.datasets.publish(Dataset.from_frames(frames.ratings, catalogue, users), "sports")
    model = train(dataset, "popular", refit=False)
    home.models.publish(model, "sports")
    client = start()
    about = client.get("/v1/catalogue?model=sports").json()
    fields = {field["name"]: field for field in about["item_fields"] + about["user_fields"]}
    assert (fields["sport"]["values"], fields["city"]["values"]) == (["Fußball", "Ice Hockey"], ["Köln"])
    assert len(listed(client, model="sports", where={"sport": "Fußball"})) == 90
    assert (fields["year"]["min"], fields["year"]["max"]) == (catalogue.year.min(), catalogue.year.max())
    assert (fields["brand"]["values"], fields["brand"]["count"]) == ([], 60)
    found = client.get("/v1/catalogue/values?model=sports&field=Brand&q=59").json()
    assert found == {"values": [{"value": "Brand 59", "items": 2}]}
    assert client.get("/v1/catalogue/values?field=year").json()["field"] == "field"


@pytest.fixture
def shop(tmp_path, frames, monkeypatch):
    """A home with a model, and its item table."""
    home, path = Home(tmp_path / "shop"), tmp_path / "items.csv"
    monkeypatch.setenv("RECSYS_HOME", str(home.folder))
    frames.ratings.to_pandas().to_csv(tmp_path / "ratings.csv", index=False)
    catalogue = frames.items.to_pandas().set_index("item_id")
    catalogue["genres"] = catalogue.genres.str.join("|")

    catalogue.to_csv(path)
    source = table.read([str(tmp_path / "ratings.csv")], str(path))
    dataset = job.publish(home, source, EtlSettings(name="shop"), with_stored=True)
    home.models.publish(train(dataset, "popular", refit=False), "shop")
    return home, catalogue


def test_a_file_is_synced_and_only_what_differs_is_stored(shop, tmp_path):
    home, catalogue = shop

    def run(*arguments):
        return json.loads(
            CliRunner().invoke(app, ["items", *arguments, "--json"], catch_exceptions=False).stdout
        )

    def sync(file, *options):
        file.to_csv(tmp_path / "today.csv", sep=";")
        *counts, notes = run("sync", str(tmp_path / "today.csv"), *options).values()
        return counts, " ".join(notes)

    assert sync(catalogue) == ([0, 0, 0], "") and not home.items.all("shop")
    today = catalogue.drop("3").assign(cost=range(1000, 1149))
    today.loc["4", "genres"], today.loc["new"] = "Jazz|Blues", ["New", "Jazz", 2030, 7]
    assert sync(today, "--dry-run")[0] == [1, 1, 1] and not home.items.all("shop")
    assert "Not read: cost" in sync(today)[1] and len(home.items.all("shop")) == 3
    assert {*live_model(home).recommend(where={"genres": "jazz"}).item_ids} == {"4", "new"}
    assert sync(today)[0] == [0, 0, 0] and sync(catalogue)[0] == [1, 1, 1]

    levels = pd.DataFrame(
        {"In Stock": ["Yes", "no", "yes"], "price": [3, 4, 5]}, pd.Index(["1", "2", "x"], name="sku")
    )
    with pytest.raises(UserError, match="lacks 148 of the 150"):
        sync(levels)
    assert sync(levels, "--partial", "--attribute", "price")[0] == [0, 2, 0]
    assert sync(levels, "--partial")[0] == [0, 0, 0]
    assert run("filter", '{"in_stock": true}') == run("filter") == {"filter": {"in_stock": True}, "items": 1}
    assert live_model(home).recommend(where={"price": 3}).item_ids == ["1"]
