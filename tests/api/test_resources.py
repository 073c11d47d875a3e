"""Items, stored users and models."""

import gc
import weakref
from urllib.parse import quote

from sqlalchemy import event

from tests.servers import eventually

RATINGS = {"ratings": [{"item_id": "1", "rating": 5}, {"item_id": "2", "rating": 1}]}


def listed(client, path="/v1/recommendations", **body):
    reply = client.post(path, json={"k": 200, **body}).raise_for_status()
    return [item["item_id"] for item in reply.json()["items"]]


def version(client):
    return client.post("/v1/recommendations", json={}).raise_for_status().json()["version"]


def damage(home, number):
    path = home.folder / home.models.get("main", number).key / "items.parquet"
    content = path.read_bytes()
    path.write_bytes(content[:-10])
    return lambda: path.write_bytes(content)


def test_the_catalogue_can_be_searched_and_browsed(client, personal):
    assert client.get("/v1/items?q=WEDDING&k=3").json()["items"] == personal.search("wedding", 3).items
    assert client.get("/v1/items/7").json() == personal.item("7")
    assert client.get("/v1/items/7/similar?k=3").json()["items"] == personal.similar("7", 3).items
    assert client.get("/v1/items/007").status_code == 404
    assert client.get("/v1/items?dataset=books").json()["field"] == "dataset"
    catalogue = client.get("/v1/catalogue").json()
    assert (catalogue["items"], catalogue["scale"]["levels"]) == (150, [1, 2, 3, 4, 5])


def test_item_changes_hold_at_once_on_every_worker_and_outlive_restarts_and_versions(start, home, popular):
    first, second, item_id = start(), start(), "new/é 100%?"
    added = first.put(f"/v1/items/{quote(item_id, '')}", json={"title": "New", "genres": ["Jazz"]}).json()
    assert listed(second, where={"genres": ["Jazz"]}) == [item_id]
    assert first.delete("/v1/items/3").status_code == 204
    assert "3" not in listed(second)

    home.models.publish(popular, "main")
    home.workers.wait()
    for client in (first, second, start()):
        assert version(client) == 3
        assert client.get(f"/v1/items/{quote(item_id, '')}").json() == added
        similar = [item["item_id"] for item in client.get("/v1/items/9/similar?k=200").json()["items"]]
        assert "3" not in listed(client) + listed(client, "/v1/questions") + similar
        assert client.get("/v1/items/3").status_code == 404
    first.put("/v1/items/3", json=added).raise_for_status()
    assert "3" in listed(second)


def test_a_bad_item_is_refused_and_not_stored(client, home):
    for body in [{"colour": {"red": 1}}, {"fields": {"year": "soon"}}]:
        assert client.put("/v1/items/new", json=body).json()["field"] == "fields"
    assert client.delete("/v1/items/new").status_code == 404
    assert home.items.revisions() == {}


def test_a_stored_user_gets_the_list_of_their_latest_ratings(client):
    user = "/v1/users/shop%2Fann"
    client.post(f"{user}/ratings", json={"ratings": [{"item_id": 1, "rating": 2}]})
    assert client.post(f"{user}/ratings", json=RATINGS).json()["stored"] == 2
    stored = client.get(f"{user}/ratings").json()
    assert stored["user_id"] == "shop/ann"
    assert [(row["item_id"], row["rating"]) for row in stored["ratings"]] == [("1", 5), ("2", 1)]
    posted = client.post("/v1/recommendations", json=RATINGS | {"k": 3, "exclude": ["7"], "explain": True})
    assert client.get(f"{user}/recommendations?k=3&exclude=7&explain=true").json() == posted.json()
    where = {"genres": ["Western"]}
    assert listed(client, f"{user}/recommendations", where=where) == listed(client, **RATINGS, where=where)


def test_an_id_that_a_database_cannot_hold_is_refused(client):
    for item_id in ["", "a\0", 10**300]:
        reply = client.post("/v1/users/ann/ratings", json={"ratings": [{"item_id": item_id, "rating": 5}]})
        assert (reply.status_code, reply.json()["field"][:7]) == (422, "ratings")
    assert client.post("/v1/users/a%00/ratings", json=RATINGS).json()["field"] == "user_id"


def test_with_a_full_database_ratings_are_refused_whole_and_lists_still_come(client, home):
    client.post("/v1/users/ann/ratings", json=RATINGS)
    event.listen(
        home.database.engine, "checkout", lambda sqlite, *_: sqlite.execute("PRAGMA max_page_count=1")
    )
    many = [{"item_id": str(item), "rating": 3} for item in range(2_000)]
    assert client.post("/v1/users/ann/ratings", json={"ratings": many}).status_code == 503
    assert listed(client, "/v1/users/ann/recommendations") == listed(client, **RATINGS)


def test_erasing_a_user(client, home):
    for user in ("ann", "bob"):
        client.post(f"/v1/users/{user}/ratings", json=RATINGS)
    assert client.delete("/v1/users/ann?dataset=flims").status_code == 404
    assert client.delete("/v1/users/ann").status_code == 204
    assert client.get("/v1/users/ann/ratings").json()["ratings"] == []
    assert not client.get("/v1/users/ann/recommendations").json()["personalized"]
    assert set(home.users.export("films", None)["user_id"].to_pylist()) == {"bob"}

    home.models.delete("main")
    home.datasets.delete("films")
    home.workers.wait()
    assert client.delete("/v1/users/bob?dataset=films").status_code == 204
    assert sorted(home.users.erased("films")) == ["ann", "bob"]


def test_models_are_described_promoted_and_rolled_back(client):
    about = client.get("/v1/models/main").json()
    assert (about["version"], about["dataset"], about["refitted"]) == (2, "films", True)
    assert client.post("/v1/models/main/promote", json={"version": 1}).json()["refitted"] is False
    assert version(client) == 1
    [model] = client.get("/v1/models").json()["models"]
    assert [(each["version"], each["live"]) for each in model["versions"]] == [(1, True), (2, False)]
    assert client.post("/v1/models/main/rollback").json()["serving"] == version(client) == 2
    assert client.post("/v1/models/main/promote", json={"version": 9}).status_code == 404
    assert client.get("/v1/models/other").status_code == 404


def test_a_replaced_version_leaves_memory(client, request):
    gc.disable()  # on a quiet server, it may not run by itself for long
    request.addfinalizer(gc.enable)
    client.post("/v1/recommendations", json={"ratings": [{"item_id": "1", "rating": 99}]})
    old = weakref.ref(client.app.state.service.models.get().recommender)
    client.post("/v1/models/main/rollback").raise_for_status()
    assert old() is None


def test_a_version_that_does_not_load_leaves_the_old_one_serving(start, home, popular, monkeypatch):
    monkeypatch.setattr("recsys_api.serving.service.RETRY", 0.1)
    running = start()
    home.models.publish(popular, "main", go_live=False)
    repair = damage(home, 3)
    assert "damaged" in running.post("/v1/models/main/promote").json()["detail"]
    with monkeypatch.context() as patch:  # as if it were damaged just after the check
        patch.setattr("recsys_store.versions.Models.load", lambda *_: popular)
        running.app.state.service._following.acquire()
        home.models.promote("main", 3)
    running.app.state.service._following.release()
    running.delete("/v1/items/3").raise_for_status()

    for client in (running, start()):
        about = client.get("/v1/models/main").json()
        assert (about["version"], about["serving"], version(client)) == (3, 2, 2)
        assert "3" not in listed(client)
        assert "recsys_model_load_failures_total 0" not in client.get("/metrics").text
    repair()
    eventually(lambda: version(running) == 3)


def test_a_server_is_ready_once_it_has_a_model(home, start, popular):
    damage(home, 1), damage(home, 2)
    client = start()
    assert client.get("/readyz").status_code == client.post("/v1/questions", json={}).status_code == 503
    home.models.delete("main")
    home.workers.wait()
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
    assert "recsys-meta train" in client.post("/v1/recommendations", json={}).json()["detail"]
    home.models.publish(popular, "late")
    home.workers.wait()
    assert client.get("/readyz").status_code == 200
