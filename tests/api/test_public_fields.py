"""The public key sees ids, titles and the fields that an admin made public, on every route that it opens."""

import json

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta import Dataset, train
from tests.servers import environment

PUBLIC, API, ADMIN = ({"Authorization": f"Bearer {level}-word"} for level in ("public", "api", "admin"))
SECRETS = "cost_per_item", "margin", "supplier", "Acme", "remarks", "zebra", "solvency", "debtor", "4711"


@pytest.fixture(scope="module")
def shop(frames):
    items = frames.items.to_pandas().assign(
        cost_per_item=4711.5, supplier="Acme", remarks="zebra stripes fade"
    )
    users = frames.users.to_pandas().assign(solvency="debtor")
    items = items[["item_id", "title", "supplier", "cost_per_item", "remarks", "genres", "year"]]
    dataset = Dataset.from_frames(frames.ratings, items, users, name="shop", fields={"remarks": "text"})
    return train(dataset, "popular", refit=False)


@pytest.fixture
def client(home, shop, start):
    home.models.publish(shop, "shop")
    home.models.promote("shop", default=True)
    client = start(public_key="public-word", api_key="api-word", admin_key="admin-word")
    client.headers.update(ADMIN)
    margins = [{"item_id": item_id, "margin": 4711} for item_id in shop.catalogue.rows]
    client.patch("/v1/items", json={"items": margins}).raise_for_status()
    client.put(
        "/v1/catalogue/filter", json={"margin": {"min": 4711}, "year": {"min": 1970}}
    ).raise_for_status()
    return client


def replies(client, key):
    paths = ["items", "items/1", "items/1/similar", "catalogue", "catalogue/values?field=x", "serving"]
    found = [client.get(f"/v1/{path}", headers=key) for path in paths]
    for body in {"where": {"x": 1}}, {"profile": {"x": 1}}, {"ratings": [{"item_id": "1", "rating": 5}]}:
        for route, more in ("recommendations", {}), ("questions", {}), ("predictions", {"item_ids": ["2"]}):
            found.append(client.post(f"/v1/{route}", json=body | more, headers=key))
    return " ".join(reply.text for reply in found)


def test_nothing_private_shows_or_can_be_probed(client):
    public, openapi = replies(client, PUBLIC), client.get("/openapi.json", headers={"Authorization": ""}).text
    assert [secret for secret in SECRETS if secret in public.replace("0.4711", "") + openapi] == []
    assert all(secret in replies(client, API) for secret in SECRETS)
    assert client.get("/v1/items?q=zebra", headers=API).json()["items"]
    assert not client.get("/v1/items?q=zebra", headers=PUBLIC).json()["items"]

    def refusals(name):
        values = client.get("/v1/catalogue/values", params={"field": name}, headers=PUBLIC)
        listed = client.post("/v1/recommendations", json={"where": {name: "Acme"}}, headers=PUBLIC)
        return [(reply.status_code, reply.text.replace(name, "NAME")) for reply in (values, listed)]

    assert refusals("supplier") == refusals("Margin") == refusals("nonesuch")
    offered = [client.get("/v1/items?k=1000", headers=key).json()["items"] for key in (PUBLIC, API)]
    assert len(offered[0]) == len(offered[1]) < 150  # a private filter still holds


def test_an_admin_makes_fields_public_for_every_version(client, home, shop):
    assert client.put("/v1/catalogue/public", json={"fields": ["year"]}, headers=API).status_code == 403
    assert client.put("/v1/catalogue/public", json={"fields": ["yeer"]}).status_code == 422
    chosen = client.put("/v1/catalogue/public", json={"fields": ["Year", "remarks", "age"]}).json()
    assert chosen == {"fields": ["age", "remarks", "year"]}
    home.models.publish(shop, "shop")
    client.post("/v1/models/shop/promote").raise_for_status()
    client.headers.update(PUBLIC)
    assert client.get("/v1/items?q=zebra").json()["items"][0]["fields"].keys() == {"remarks", "year"}
    about = client.get("/v1/catalogue").json()
    assert [field["name"] for field in about["item_fields"] + about["user_fields"]] == ["year", "age"]
    assert about["filter"] == {"year": {"min": 1970}}
    assert client.post("/v1/recommendations", json={"where": {"year": {"min": 1990}}}).json()["items"]
    assert client.get("/v1/items/1?dataset=films").json()["fields"] == {}

    def command(*arguments):
        ended = CliRunner().invoke(app, ["items", "public", *arguments, "--json"], env=environment(home))
        return json.loads(ended.stdout)["fields"]

    assert command("genres") == command() == ["genres"]
    assert client.get("/v1/items/1").json()["fields"].keys() == {"genres"}
    assert command("--none") == [] and client.get("/v1/items/1").json()["fields"] == {}
