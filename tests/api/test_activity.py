"""What the operator's view reads, against counts made by hand."""

import time

import pytest
from sqlalchemy import update

from recsys_store import activity
from recsys_store.events import Checker
from recsys_store.home import Home
from recsys_store.summaries import check_and_summarize
from recsys_store.tables import StoredEvent


@pytest.fixture
def log(tmp_path, database_url, films):
    """Stores (user, item, rating) as if they had come at a given time."""
    home = Home(tmp_path, database_url)

    def post(moment, *events, dataset="films"):
        entries = [
            {"user_id": f"u{user}", "item_id": item, "rating": rating, "timestamp": moment}
            | {"event_id": f"{moment}-{at}"}
            for at, (user, item, rating) in enumerate(events)
        ]
        home.events.add([Checker(films.manifest.model_copy(update={"name": dataset})).check(entries)[0]])
        with home.database.session() as session:
            session.execute(update(StoredEvent).values(received_at=StoredEvent.timestamp))

    post.database = home.database
    return post


def test_arrivals_are_counted_by_step_and_never_understated(log, films, monkeypatch):
    assert activity.arrivals(log.database, films.manifest, 1_000, 10, 2) == [0, 0]
    for moment, count in [(990, 5), (1_000, 1), (1_009.9, 2), (1_025, 4), (1_031, 3)]:
        log(moment, *[(1, "5", 5)] * count)
    log(1_032, (1, "5", 5), dataset="other")
    assert activity.arrivals(log.database, films.manifest, 1_000, 10, 4) == [3, 0, 4, 3]
    monkeypatch.setattr(activity, "MOST_COUNTED", 6)
    assert activity.arrivals(log.database, films.manifest, 1_000, 10, 4) == [None, None, None, 3]


def test_the_latest_events_are_found_however_long_ago_they_came(log, films, monkeypatch):
    log(1_000, (1, "5", 5), (2, "6", 5))
    log(1_010, (3, "7", 5))
    log(1_020, *[(1, "5", 5)] * 4, dataset="other")
    assert [event.item_id for event in activity.latest(log.database, films.manifest, 2)] == ["7", "6"]
    monkeypatch.setattr(activity, "MOST_COUNTED", 3)
    assert [event.item_id for event in activity.latest(log.database, films.manifest, 1)] == ["7"]


def test_trending_counts_users_who_like_and_ranks_by_their_rise(log, films, monkeypatch):
    log(850, *[(user, "steady", 5) for user in range(30)], (1, "fading", 5))
    log(950, *[(user, "steady", 5) for user in range(36)], *[(user, "new", 4) for user in range(5)])
    log(960, *[(1, "spammed", 5)] * 50, *[(user, "disliked", 1) for user in range(40)])
    log(2_000, *[(user, "future", 5) for user in range(40)])
    rising = [("new", 5, 0), ("spammed", 1, 0), ("steady", 36, 30)]
    assert activity.rising(log.database, films.manifest, 1_000, 100, 10) == (100, rising, ["liked rating"])
    monkeypatch.setattr(activity, "MOST_COMPARED", 140)
    assert activity.rising(log.database, films.manifest, 1_000, 100, 1)[:2] == (75, [("steady", 36, 0)])


def test_the_activity_of_a_model(client, personal):
    events = [{"user_id": f"u{user}", "item_id": "5", "rating": 5} for user in range(3)]
    client.post("/v1/events", json={"events": [*events, {"user_id": "u0", "item_id": "absent", "rating": 5}]})
    found = client.get("/v1/activity?span=day").json()
    assert (len(found["arrivals"]["counts"]), sum(found["arrivals"]["counts"])) == (48, 4)
    trending = [(item["title"], item["users"]) for item in found["trending"]["items"]]
    assert trending == [(personal.item("5")["title"], 3), (None, 1)]
    assert found["model"]["backtest"]["ndcg"] == personal.card.report["backtest"]["ndcg"]
    assert [(event["user_id"], event["rating"]) for event in found["latest_events"][:2]] == [
        ("u0", 5),
        ("u2", 5),
    ]
    client.put("/v1/items/new", json={"title": "New"})
    assert client.get("/v1/activity?k=1").json()["latest_items"] == [{"item_id": "new", "title": "New"}]


def test_activity_goes_on_while_no_version_loads(home, start):
    for version in home.models.all():
        (home.folder / version.key / "items.parquet").write_bytes(b"cut")
    client = start()
    client.post("/v1/events?dataset=films", json={"events": [{"user_id": "7", "item_id": "5", "rating": 5}]})
    for query in "", "?dataset=films", "?model=main":
        found = client.get(f"/v1/activity{query}").json()
        assert (found["model"], sum(found["arrivals"]["counts"])) == (None, 1)
    assert client.get("/v1/activity?dataset=books").status_code == 404


def test_a_sample_of_users_lacks_the_erased(client, frames):
    client.delete("/v1/users/7")
    everyone = set(frames.ratings["user_id"].to_pylist()) - {"7"}
    assert set(client.get("/v1/users?k=1000").json()["user_ids"]) == everyone
    assert len(client.get("/v1/users?k=3").json()["user_ids"]) == 3


def test_items_are_read_by_id_and_withdrawn_ones_are_not_public(start, personal):
    client = start(public_key="public", admin_key="admin")
    client.delete("/v1/items/9", headers={"Authorization": "Bearer admin"}).raise_for_status()

    def read(key, query=""):
        address = f"/v1/items?only=9&only=absent&only=2{query}"
        return client.get(address, headers={"Authorization": f"Bearer {key}"}).json()

    assert read("admin")["items"] == [personal.item("9"), personal.item("2")]
    assert read("public")["items"] == [personal.item("2") | {"fields": {}}]
    assert read("admin", "&q=the")["field"] == "only"


def test_a_history_has_the_datasets_events_and_the_stored_ones(client, frames):
    client.post("/v1/events", json={"events": [{"user_id": "7", "item_id": "5", "rating": 3.3}]})
    latest, *filed = client.get("/v1/users/7/history").json()["events"]
    assert (latest["item_id"], latest["rating"], latest["liked"]) == ("5", 3.3, False)
    assert latest["timestamp"] == pytest.approx(time.time(), abs=600)
    rows = frames.ratings.to_pandas().query("user_id == '7'")
    assert {(e["item_id"], e["rating"], e["timestamp"]) for e in filed} == set(
        zip(rows.item_id, rows.rating, rows.timestamp, strict=True)
    )
    part = client.get("/v1/users/7/history?offset=3&limit=4").json()
    assert (part["events"], part["total"]) == (filed[2:6], len(rows) + 1)
    assert client.get("/v1/users/nobody/history").json()["events"] == []
    client.delete("/v1/users/7")
    assert client.get("/v1/users/7/history").json()["events"] == []


def test_a_damaged_version_is_not_called_live(home, start):
    def statuses(model):
        return model["serving"], [version["status"] for version in model["versions"]]

    assert statuses(check_and_summarize(home.models)[0].model_dump()) == (2, [None, "live"])
    (home.folder / home.models.get().key / "items.parquet").write_bytes(b"cut")
    client = start()
    for model in (
        check_and_summarize(home.models)[0].model_dump(),
        client.get("/v1/models").json()["models"][0],
    ):
        assert statuses(model) == (1, ["standing in", "damaged"])
    assert [model["version"] for model in client.get("/v1/serving").json()["models"]] == [1]


def test_a_browser_checks_the_pages_files_before_it_reuses_them(client):
    for path in "/", "/static/main.js":
        assert client.get(path).headers["cache-control"] == "no-cache"
