"""Experiments on placements, judged by what they earn, and across a login."""

import json
import time

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_store.arms import Arm, Split
from recsys_store.exposures import Recorder
from recsys_store.home import Home
from recsys_store.tables import now
from tests.servers import environment

EQUAL = [{"name": name, "model": "main"} for name in "ab"]
SPLIT = Split("spring", [Arm(**arm) for arm in EQUAL])


@pytest.fixture
def home(tmp_path, database_url, stock):
    return stock(Home(tmp_path, database_url))


def begin(client, arms=EQUAL, name="spring", **options):
    return client.post("/v1/experiments", json={"name": name, "arms": arms, **options})


def in_arm(place, prefix="user"):
    return (user for number in range(10_000) if SPLIT.arm_of(user := f"{prefix}{number}") == place)


def rows(client, user, *placements):
    body = {"placements": placements or ["for_you"], "user_id": user}
    return client.post("/v1/lists", json=body).raise_for_status().json()["lists"]


def post(client, *events):
    client.post("/v1/events", json={"events": events}).raise_for_status()


def purchase(user, item="1", **more):
    return {"user_id": user, "item_id": item, "event": "purchase"} | more


def arms(client, **query):
    return client.get("/v1/experiments/spring", params=query).raise_for_status().json()["result"]["arms"]


def run(home, *arguments):
    options = {"env": environment(home), "catch_exceptions": False}
    return CliRunner().invoke(app, ["experiments", *arguments], **options).stdout


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_arms_placement_is_served_in_place_of_the_one_asked_for(client, home):
    client.put("/v1/placements/home", json={"k": 3}).raise_for_status()
    pinned = {"k": 2, "rules": [{"type": "pin", "item_id": "7", "position": 1}]}
    client.put("/v1/placements/pinned", json=pinned).raise_for_status()
    assert begin(client, [EQUAL[0], {"name": "b", "placement": "pined"}]).status_code == 404
    assert "users of /home are split" in run(home, "start", "spring", "a=/home", "b=main:1/pinned")
    assert begin(client, name="other", placement="home").json()["field"] == "placement"
    begin(client, name="models").raise_for_status()

    ann, bob = next(in_arm(0)), next(in_arm(1))
    (usual, other), (tested, _) = (rows(client, user, "home", "for_you") for user in (ann, bob))
    assert (usual["placement"], usual["experiment"]["arm"], len(usual["items"]), usual["version"]) == (
        "home",
        "a",
        3,
        2,
    )
    assert (tested["placement"], tested["experiment"]["arm"], len(tested["items"]), tested["version"]) == (
        "home",
        "b",
        2,
        1,
    )
    assert tested["items"][0]["item_id"] == "7" and other["experiment"]["name"] == "models"
    post(client, purchase(bob, "7", rating=5))
    assert [(arm["users"], arm["converted_on_shown"]) for arm in arms(client)] == [(1, 0), (1, 1)]

    assert "the experiment spring uses" in client.delete("/v1/placements/pinned").json()["detail"]
    client.post("/v1/experiments/spring/stop")
    assert len(rows(client, bob, "home")[0]["items"]) == 3
    client.delete("/v1/placements/pinned").raise_for_status()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_as_many_buyers_who_buy_more_win_by_revenue_and_by_orders(client, home):
    begin(client, goal="purchase", metric="revenue").raise_for_status()
    experiment, recorder = home.experiments.all()[0], Recorder(home.database)
    for place, lines in enumerate([81, 350]):
        users = [f"{place}-{number}" for number in range(300)]
        recorder.waiting.extend((experiment.id, user, place, time.time(), "1") for user in users)
        post(client, *(purchase(users[n % 81], revenue=5 + n % 17, event_id=n) for n in range(lines)))
    recorder.flush()
    verdicts = [arms(client, metric=each)[1]["verdict"] for each in ("conversion", "revenue", "orders")]
    assert verdicts == ["undecided", "better", "better"]
    assert [arm["total"] for arm in arms(client, metric="orders")] == [81, 350]
    shown = run(home, "stop", "spring")
    assert "Revenue per user" in shown and "better" in shown and "counts for at most" in shown

    final = arms(client)
    home.experiments.settle("films", now())
    assert arms(client) == final == json.loads(run(home, "show", "spring", "--json"))["result"]["arms"]
    assert client.get("/v1/experiments/spring?metric=orders").status_code == 422


def test_what_counts_as_revenue_an_order_and_a_click(client):
    assert "as the metric" in begin(client, goal="revenue").json()["detail"]
    begin(client, metric="orders")
    ann = next(in_arm(0))
    post(client, purchase(ann, "9", order_id="before", revenue=1_000))
    [row] = rows(client, ann)
    looked = {"user_id": ann, "item_id": row["items"][0]["item_id"]}
    post(
        client,
        purchase(ann, "1", order_id="A", revenue=30, amount=3),
        purchase(ann, "2", order_id="A", revenue=5),
        purchase(ann, "3", revenue=2),
        purchase("never-shown", revenue=70),
        purchase(ann, "1", event="refund", amount=1),
        purchase(ann, "9", event="refund", order_id="before"),
        purchase(ann, "4", event="add_to_cart", revenue=400),
        looked | {"event": "impression", "list_id": row["list_id"]},
        looked | {"event": "view", "list_id": row["list_id"]},
        looked | {"event": "view"},
        looked | {"event": "Product Clicked"},
    )
    totals = [arms(client, metric=each)[0]["total"] for each in ("revenue", "orders", "clicks")]
    assert totals == [27, 2, 2]


@pytest.mark.parametrize("is_written", [True, False])
def test_a_user_keeps_the_arm_of_their_first_list_across_a_login(start, is_written):
    """Also if the list still waits in another worker's memory."""
    first, second = start(), start()
    begin(first)
    visitors, customers = in_arm(0, "visitor"), in_arm(1, "customer")

    def arm(client, user):
        by_id = client.get(f"/v1/users/{user}/recommendations").json()
        posted = client.post("/v1/recommendations", json={"user_id": user}).json()
        [name] = {reply["experiment"]["arm"] for reply in (by_id, posted, *rows(client, user))}
        return name

    def log_in(customer, visitor):
        second.post(f"/v1/users/{customer}/merge", json={"visitor_id": visitor}).raise_for_status()

    laptop, ann = next(visitors), next(customers)
    if not is_written:
        first.app.state.service.recorder._flushing.acquire()
    assert arm(first, laptop) == "a"
    if is_written:
        arms(first)
    log_in(ann, laptop)
    assert arm(second, ann) == arm(second, laptop) == "a"
    if not is_written:
        first.app.state.service.recorder._flushing.release()

    phone, bob = next(visitors), next(customers)
    assert (arm(second, bob), arm(second, phone)) == ("b", "a")
    arms(second)
    log_in(bob, phone)
    assert arm(first, bob) == arm(first, phone) == "b"

    post(first, purchase(laptop, rating=5), purchase(ann, "2", rating=5))
    arms(second)
    assert [(each["users"], each["converted"]) for each in arms(first)] == [(1, 1), (1, 0)]
