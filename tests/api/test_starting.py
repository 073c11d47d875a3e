"""A dataset that starts empty, and its renewals. `nightly` does those here, in the test's own process."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from recsys_api.serving import service
from recsys_cli.main import app
from recsys_cli.trainer import Trainer
from recsys_meta import train
from recsys_meta.data.generated_shop import generate_shop
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers
from recsys_store.stream import live_model
from tests.servers import environment, eventually, serving

ITEMS = {
    "kettle": {"title": "Steel kettle", "room": "kitchen", "price": 20, "in_stock": True},
    "teapot": {"title": "Blue china teapot", "tags": ["tea"], "url": "/teapot"},
    "cups": {"title": "Blue china cups", "text": "Six of them, for a long afternoon with all your friends"},
    "spade": {"title": "Spade", "room": "garden", "price": 9.5, "code": "007"},
    "hose": {"title": "Hose", "room": "garden", "in_stock": False},
    "lamp": {"room": "study|hall"},
    "POST": {"title": "Postage"},
}
SOURCES = ["for_you", "similar", "together", "again", "recent", "trending"]
# The arguments are those of the program, which it runs as if only the group `serve` were installed.
ONLY_SERVING = """import sys
from importlib.machinery import PathFinder
find, absent = PathFinder.find_spec, ["torch", "pandas", "duckdb", "onnxscript"]
PathFinder.find_spec = lambda name, *more: None if name in absent else find(name, *more)
del sys.argv[0]
from recsys_cli.main import main
main()"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def call(client, method, path, body=None):
    reply = client.request(method, f"/v1/{path}", json=body)
    assert reply.is_success, reply.text
    return reply.json() if reply.content else None


def open_shop(client, **options):
    call(client, "POST", "datasets", {"name": "shop"} | options)
    call(client, "PUT", "items", {"items": [{"item_id": key} | item for key, item in ITEMS.items()]})


def post(client, *events):
    """Each is a user, an item, and a kind or a rating."""
    rows = [
        {"user_id": user, "item_id": item, "event" if isinstance(what, str) else "rating": what}
        for user, item, what in events
    ]
    return call(client, "POST", "events?wait=true", {"events": rows})


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


def run(home, *arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env=environment(home), catch_exceptions=False)


def night(home, *options):
    return json.loads(run(home, "nightly", "shop", "--json", *options).stdout)


def gauges(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [(each.labels, each.value) for family in families for each in family.samples if each.name == name]


def test_a_server_that_cannot_train_answers_from_the_first_click_and_says_so(home):
    with serving(home, workers=1, wrapper=[sys.executable, "-c", ONLY_SERVING]) as server:
        assert "/v1/datasets" in server.post("/v1/recommendations", json={}).json()["detail"]
        open_shop(server)
        assert post(server, ("ann", "teapot", "view"))["unknown_events"] == []
        assert ids(call(server, "GET", "users/ann/recommendations"))[0] == "cups"
        renewal = call(server, "GET", "datasets/shop")["renewal"]
        assert (renewal["can_train"], renewal["next_at"]) == (False, None)
        assert "recsys-meta trainer" in renewal["attention"][0]
        assert gauges(server, "recsys_renewal_can_train") == [({"dataset": "shop"}, 0)]
        assert server.post("/v1/datasets/shop/renew").status_code == 503
        assert "cannot renew models" in server.log.read_text()
        assert "recsys-meta init" in server.log.read_text()


@pytest.mark.parametrize("scale", [None, "1:5"])
def test_every_route_answers_before_there_is_anything(home, client, scale):
    run(home, "init", "shop", *(["--scale", scale] if scale else []))
    page = call(client, "POST", "lists", {"placements": SOURCES, "user_id": "ann", "item_ids": ["kettle"]})
    assert [row["items"] for row in page["lists"]] == [[]] * len(SOURCES)
    for path in "recommendations", "questions":
        assert call(client, "POST", path, {})["items"] == []
    for path in "items", "items?q=tea", "users/ann/recommendations":
        assert call(client, "GET", path)["items"] == []
    for path in "catalogue", "activity", "models/shop", "placements", "serving", "users/ann/history":
        call(client, "GET", path)
    assert client.get("/readyz").is_success and client.get("/openapi.json").is_success
    assert night(home)["reasons"] == ["no event has been posted yet"]
    post(client, ("ann", "kettle", 5 if scale else "view"))
    assert (night(home)["status"], home.archives.find("shop").events) == ("too little data", 0)
    assert call(client, "GET", "datasets/shop")["renewal"]["last"]["trigger"] == "nightly"


def test_bad_requests_make_nothing(home, client, popular):
    home.models.publish(popular, "main")
    for body, status in [
        ({"name": "../shop"}, 422),
        ({"name": "shop", "scale": "5:1"}, 422),
        ({"name": "shop", "scale": "stars"}, 422),
        ({"name": "shop", "scale": "1:inf"}, 422),
        ({"name": "shop", "roles": {"view": "seen"}}, 422),
        ({"name": "main"}, 409),
    ]:
        assert client.post("/v1/datasets", json=body).status_code == status, body
    assert call(client, "GET", "datasets") == {"datasets": []}
    with ThreadPoolExecutor(3) as threads:
        replies = threads.map(lambda _: client.post("/v1/datasets", json={"name": "shop"}), range(3))
    assert sorted(reply.status_code for reply in replies) == [201, 409, 409]
    assert client.patch("/v1/datasets/shop", json={"with_stored": False}).status_code == 422
    assert client.post("/v1/datasets/none/renew").status_code == 404


class TestOnBothDatabases:
    @pytest.fixture
    def home(self, tmp_path, database_url):
        return Home(tmp_path, database_url)

    def test_a_renewal_changes_nothing_that_was_set_and_counts_each_event_once(self, home, client):
        open_shop(client, roles={"Asked for quote": "interest"})
        call(client, "PUT", "catalogue/filter", {"in_stock": {"not": False}})
        rules = [{"type": "cap", "field": "room", "most": 1}]
        call(client, "PUT", "placements/cheap", {"where": {"price": {"max": 10}}, "rules": rules})
        call(client, "DELETE", "items/lamp")
        post(client, ("ann", "teapot", "asked_for_quote"), ("bob", "cups", "view"), ("bob", "mug", "view"))
        post(client, ("v1", "kettle", "purchase"), ("v1", "kettle", "purchase"), ("eve", "cups", "view"))
        post(client, ("ann", "spade", "impression"))
        call(client, "POST", "users/ann/merge", {"visitor_id": "v1"})
        call(client, "DELETE", "users/eve")

        def history():
            events = call(client, "GET", "users/ann/history")["events"]
            return sorted((event["item_id"], event["role"]) for event in events)

        def state():
            return (
                {item["item_id"]: item for item in call(client, "GET", "items")["items"]},
                call(client, "GET", "catalogue") | {"version": None},
                ids(call(client, "POST", "lists", {"placements": ["cheap"]})["lists"][0]),
                ids(call(client, "POST", "recommendations", {"where": {"text": ITEMS["cups"]["text"]}})),
                ids(call(client, "GET", "items?q=afternoon")),
                history(),
            )

        before = state()
        assert set(before[0]) == set(ITEMS) - {"lamp", "hose"}
        assert before[2:5] == (["spade"], ["cups"], ["cups"])
        assert before[5] == [("kettle", "taken"), ("kettle", "taken"), ("teapot", "interest")]
        first = night(home, "--archive-after", 0)
        assert (first["status"], first["events"], first["versions"]) == ("too little data", 4, {"shop": 2})
        assert state() == before
        assert night(home)["status"] == "unchanged"
        assert "catalogue lacks: 1 of 5" in call(client, "GET", "datasets/shop")["renewal"]["attention"][-1]

        call(client, "PUT", "items/mug", {"title": "Mug"})
        call(client, "PUT", "items/kettle", {"title": "Kettle"})  # its other fields are not named, and stay
        call(client, "DELETE", "catalogue/attributes/text")
        call(client, "PATCH", "items/cups", {"text": 6})
        assert night(home)["events"] == 5  # from the archive
        fields = call(client, "GET", "items/kettle")["fields"]
        assert (fields["price"], call(client, "GET", "items/cups")["fields"]["text"]) == (20, 6)
        call(client, "POST", "models/shop/promote", {"version": 1})
        assert history() == before[5]


def test_ratings_keep_their_scale_and_reach_the_command_line_and_python(home, client):
    open_shop(client, scale="1:5")
    assert call(client, "GET", "catalogue")["scale"] == {"levels": [1, 2, 3, 4, 5], "liked_from": 4}
    call(client, "POST", "users/bob/ratings", {"ratings": [{"item_id": "cups", "rating": 4.5}]})
    post(client, ("ann", "teapot", 5), ("ann", "spade", "view"))
    for _ in range(2):
        served = ids(call(client, "GET", "users/ann/recommendations"))
        assert StoredUsers(home, live_model(home)).recommend("ann").item_ids == served
        assert ids(json.loads(run(home, "recommend", "--user", "ann", "--json").stdout)) == served
        assert night(home)["events"] == 2
    levels = call(client, "GET", "catalogue")["scale"]["levels"]
    assert (levels[0], levels[1], levels[-1]) == (1, 1.5, 5)


def test_a_trained_model_of_posted_items_reads_their_fields_and_survives_a_change_of_kind(home, client):
    open_shop(client)
    post(client, *((user, item, "view") for user in range(20) for item in list(ITEMS)[user % 3 :: 2]))
    night(home)
    data = home.datasets.load("shop")
    kinds = {field.name: field.kind for field in data.manifest.item_fields}
    assert kinds == {"code": "single", "price": "numeric", "room": "multi", "tags": "multi", "text": "text"}
    home.models.publish(train(data, "ease"), "shop")
    call(client, "DELETE", "catalogue/attributes/text")
    call(client, "PATCH", "items/cups", {"text": ["a", "list"]})
    assert live_model(home).catalogue.described == ["code", "price", "room", "tags"]

    for user in range(5):
        call(client, "DELETE", f"users/{user}")
    reason = night(home)["reasons"][0]
    assert "events, and had" in reason
    assert ({"dataset": "shop", "reason": reason}, 1) in gauges(client, "recsys_renewal_held_back")
    assert any(reason in each for each in call(client, "GET", "datasets/shop")["renewal"]["attention"])


def test_a_trained_model_takes_over_only_with_enough_data_and_a_lead(home, client, monkeypatch):
    events, items = (table.to_pylist() for table in generate_shop(users=100, days=60))
    call(client, "POST", "datasets", {"name": "shop"})
    call(client, "PUT", "items", {"items": items})
    monkeypatch.setattr("recsys_cli.renewal.DEFAULT_METHOD", "popular")

    def renewed(part):
        rows = [
            {name: cell for name, cell in event.items() if name != "session"} for event in events[part::3]
        ]
        call(client, "POST", "events", {"events": rows})
        outcome = night(home)
        assert call(client, "POST", "recommendations", {})["version"] == outcome["versions"]["shop"]
        return outcome["status"], home.models.get().method, " ".join(outcome["reasons"])

    assert renewed(0)[:2] == ("too little data", "starter")
    monkeypatch.setattr("recsys_cli.renewal.too_little_data", lambda _: None)
    status, method, reason = renewed(1)
    assert (status, method, "popular does not take over" in reason) == ("too little data", "starter", True)
    monkeypatch.setattr("recsys_cli.renewal.behind_starter", lambda _: None)
    assert renewed(2) == ("live", "popular", "")


def test_an_empty_catalogue_takes_a_whole_file(home):
    text = "Made by hand for <b>long</b> winter evenings at home"
    rows = [f'p{number},Lamp {number},{number}.5,{text},"[0.5,0.{number}]"' for number in (1, 2, 3)]
    (file := home.folder / "items.csv").write_text("\n".join(["item_id,title,price,about,vector", *rows]))
    run(home, "init", "shop")
    first, second = (json.loads(run(home, "items", "sync", file, "--json").stdout) for _ in range(2))
    assert (first["added"], second["added"], second["changed"]) == (3, 0, 0)
    about = "Made by hand for long winter evenings at home"
    assert live_model(home).item("p2")["fields"] == {"about": about, "price": 2.5}


def test_a_dataset_from_files_is_renewed_on_request_and_by_itself_only_if_asked(home, client, frames):
    ratings = frames.ratings.to_pandas()
    ratings.to_csv(file := home.folder / "ratings.csv", index=False)
    run(home, "etl", "table", file, "--name", "shop")
    run(home, "train", "shop", "--method", "popular")
    assert call(client, "GET", "datasets/shop")["renew"] is False
    run(home, "etl", "table", file, "--name", "shop", "--renew")
    run(home, "datasets", "schedule", "shop", "--keep-versions", 9)
    changed = call(client, "PATCH", "datasets/shop", {"forget_after": 400})
    assert [changed[name] for name in ("renew", "keep_versions", "forget_after")] == [True, 9, 400]

    ratings[:1_000].to_csv(file, index=False)
    with Trainer(home, share_of_cores=0).in_background():
        reply = client.post("/v1/datasets/shop/renew?wait=true")
    assert (reply.status_code, reply.json()["status"]) == (200, "held back")
    assert "events, and had" in reply.json()["reasons"][0]
    [(labels, _)] = gauges(client, "recsys_renewal_last_timestamp_seconds")
    assert labels["status"] == "held back" and gauges(client, "recsys_renewal_next_timestamp_seconds")
    assert gauges(client, "recsys_renewal_attention") == [({"dataset": "shop"}, 1)]
    run(home, "etl", "again", "shop", "--force")
    assert "held back" not in str(call(client, "GET", "datasets/shop")["renewal"]["attention"])


def test_a_run_that_is_killed_or_takes_too_long_fails_and_harms_nothing(home, client, monkeypatch):
    def runs():
        return [each for each in psutil.Process().children() if "recsys_cli.run" in each.cmdline()]

    def last_reasons():
        return eventually(lambda: call(client, "GET", "datasets/shop/renewals")["renewals"][0]["reasons"])

    open_shop(client)
    post(client, *((user, "cups", "view") for user in range(100)))  # which make a run due
    monkeypatch.setattr("recsys_store.schedules.SHORTEST_REST", timedelta(0))
    with Trainer(home, share_of_cores=0).in_background():
        [process] = eventually(runs)
        eventually(lambda: process.nice() >= 10)
        assert process.environ()["OMP_NUM_THREADS"] == "1"
        process.kill()
        assert "memory" in last_reasons()[0]
    monkeypatch.setenv("RECSYS_RENEWAL_HOURS", "1e-9")
    with Trainer(home, share_of_cores=0).in_background():
        assert client.post("/v1/datasets/shop/renew").status_code == 202
        assert "RECSYS_RENEWAL_HOURS" in last_reasons()[0]
    assert runs() == [] and len(call(client, "POST", "recommendations", {})["items"]) == len(ITEMS)


def test_links_reach_every_replica_outlast_a_restart_and_go_with_an_erased_user(home, start):
    def together(client):
        page = call(client, "POST", "lists", {"placements": ["together"], "item_ids": ["spade"]})
        return [item["item_id"] for item in page["lists"][0]["items"] if item["reason"]["type"] == "together"]

    one, other = start(), start()
    open_shop(one, renew=False)
    post(one, ("ann", "spade", "purchase"), ("ann", "cups", "purchase"))
    assert together(other) == []
    post(one, ("bob", "spade", "purchase"), ("bob", "cups", "purchase"))
    assert together(one) == together(other) == together(start()) == ["cups"]
    call(one, "DELETE", "users/bob")
    eventually(lambda: together(other) == [], seconds=20)


def test_costly_counting_waits_its_turn_unless_a_post_waits_for_it(client, monkeypatch):
    def trending():
        return ids(call(client, "POST", "lists", {"placements": ["trending"]})["lists"][0])[0]

    open_shop(client, renew=False)
    monkeypatch.setattr(service, "COUNTING_SHARE", 1e-9)
    post(client, ("ann", "spade", "view"))
    events = [{"user_id": user, "item_id": "cups", "event": "view"} for user in ("bob", "cy", "di")]
    call(client, "POST", "events", {"events": events})
    time.sleep(4 * service.POLL)
    assert trending() == "spade"
    post(client, ("ed", "cups", "view"))
    assert trending() == "cups"
