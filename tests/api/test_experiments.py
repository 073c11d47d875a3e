"""Experiments from start to result, on SQLite and on PostgreSQL."""

import cProfile
import hashlib
import json
import time
from datetime import timedelta

import pytest
import sqlalchemy
from sqlalchemy import select
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta.errors import UserError
from recsys_store.arms import Design
from recsys_store.database import DatabaseError
from recsys_store.exposures import Recorder
from recsys_store.home import Home
from recsys_store.tables import Exposure, now
from tests.servers import environment, serving

ARMS = [
    {"name": "own", "external": True},
    {"name": "old", "model": "main", "version": 1},
    {"name": "new", "model": "main", "weight": 2},
]
EQUAL = [{"name": name, "model": "main"} for name in "ab"]


@pytest.fixture
def home(tmp_path, database_url, stock):
    return stock(Home(tmp_path, database_url))


def begin(client, arms=ARMS, name="spring", **options):
    return client.post("/v1/experiments", json={"name": name, "arms": arms, **options})


def shown(client, user, query=""):
    return client.get(f"/v1/users/{user}/recommendations{query}").raise_for_status().json()


def post(client, user, item="1", **event):
    event = {"user_id": user, "item_id": item, "event": "Purchase"} | event
    client.post("/v1/events", json={"events": [event]}).raise_for_status()


def result(client):
    return client.get("/v1/experiments/spring").raise_for_status().json()["result"]


def totals(client):
    arms = result(client)["arms"]
    return [sum(arm[count] for arm in arms) for count in ("users", "converted", "converted_on_shown")]


def recorded(home):
    with home.database.session() as session:
        return [(row.user_id, row.item_ids.split("\x1f")) for row in session.scalars(select(Exposure))]


def test_a_user_keeps_the_documented_arm_on_every_route(client):
    assert begin(client).status_code == 201
    for user in range(20):
        lot = int(hashlib.sha256(f"spring:{user}".encode()).hexdigest(), 16) / 2**256
        arm, version, size = ("own", 2, 0) if lot < 0.25 else ("old", 1, 10) if lot < 0.5 else ("new", 2, 10)
        for reply in [
            shown(client, user),
            client.post(f"/v1/users/{user}.0/recommendations", json={"model": "main"}).json(),
            client.post("/v1/recommendations", json={"user_id": user}).json(),
        ]:
            assert reply["experiment"] == {"name": "spring", "arm": arm, "external": arm == "own"}
            assert (reply["version"], len(reply["items"])) == (version, size)
    outside = [{}, {"user_id": "undefined"}, {"user_id": "ann", "experiment": False}]
    replies = [client.post("/v1/recommendations", json=body).json() for body in outside]
    replies.append(shown(client, "ann", "?experiment=false"))
    stopped = client.post("/v1/experiments/spring/stop").json()
    replies += [shown(client, user) for user in range(20)]
    assert {("experiment" in reply, reply["version"], len(reply["items"])) for reply in replies} == {
        (False, 2, 10)
    }
    assert (stopped["running"], sum(arm["users"] for arm in stopped["result"]["arms"])) == (False, 20)


def test_only_goal_events_between_a_users_first_list_and_the_stop_count(client, home):
    begin(client, EQUAL, goal="purchase")
    assert "with a user id" in result(client)["notes"][0]
    post(client, "early")
    users = ["early", "backfilled", "viewer", "returner", "twice", "elsewhere", "late", "delayed"]
    lists = {user: [item["item_id"] for item in shown(client, user)["items"]] for user in users}
    post(client, "backfilled", timestamp=time.time() - 600)
    post(client, "viewer", event="view")
    post(client, "returner", amount=-1)
    post(client, "never-shown")
    assert "Purchase, view" in result(client)["notes"][1]
    assert dict(recorded(home)) == lists
    post(client, "twice", lists["twice"][0], timestamp=int(time.time()))
    post(client, "twice", lists["twice"][-1], event="PURCHASE")
    post(client, "elsewhere", lists["elsewhere"][0] + "x")
    shown(client, "twice")
    before = time.time()
    client.post("/v1/experiments/spring/stop")
    post(client, "late")
    assert totals(client) == [8, 2, 1]
    post(client, "delayed", lists["delayed"][3], timestamp=before)
    assert totals(client) == [8, 3, 2]

    assert home.experiments.settle("films", now() - timedelta(days=1)) is not None
    assert home.experiments.settle("films", now()) is None
    assert (totals(client), recorded(home)) == ([8, 3, 2], [])


@pytest.mark.parametrize(("clock_error", "converted"), [(-5, 200), (2 * 3_600, 200), (-86_400, 0)])
def test_a_wrong_clock_loses_no_conversion_and_old_orders_make_none(client, home, clock_error, converted):
    begin(client, EQUAL, goal="purchase")
    lists = {user: shown(client, user, "?k=1")["items"][0]["item_id"] for user in range(200)}
    order = {"event": "purchase", "timestamp": time.time() + clock_error}
    events = [order | {"user_id": user, "item_id": item} for user, item in lists.items()]
    client.post("/v1/events", json={"events": events}).raise_for_status()
    client.post("/v1/experiments/spring/stop")
    assert totals(client) == [200, converted, converted]


def test_a_goal_must_be_usual_or_known_or_declared_as_new(client):
    post(client, "ann", event="Demo booked")
    refusal = begin(client, EQUAL, goal="purchse")
    assert (refusal.status_code, refusal.json()["field"]) == (422, "goal")
    assert "its kinds are: demo_booked. Did you mean purchase?" in refusal.json()["detail"]
    assert begin(client, EQUAL, goal="trial_started").status_code == 422
    for name, goal in enumerate(
        [{"goal": "Purchase"}, {"goal": "demoBooked"}, {"goal": "x", "new_goal": True}]
    ):
        assert begin(client, EQUAL, str(name), **goal).status_code == 201
        client.post(f"/v1/experiments/{name}/stop")


def work_of_report(home, name):
    """Python's calls, and SQLite's steps or the rows that PostgreSQL's plans go through."""
    engine, statements, steps = home.database.engine, [], []

    def note(_connection, _cursor, statement, values, *_):
        statements.append((statement, values))

    def rows(plan):
        removed = sum(count for key, count in plan.items() if key.startswith("Rows Removed"))
        return (plan["Actual Rows"] + removed) * plan["Actual Loops"] + sum(map(rows, plan.get("Plans", ())))

    sqlalchemy.event.listen(engine, "before_cursor_execute", note)
    with cProfile.Profile() as profile:
        home.experiments.report(name)
    sqlalchemy.event.remove(engine, "before_cursor_execute", note)
    with home.database.session() as session:
        run = session.connection().exec_driver_sql
        if home.database.is_sqlite:
            session.connection().connection.set_progress_handler(lambda: steps.append(10), 10)
            for statement, values in statements:
                run(statement, values).all()
        else:
            for statement, values in statements:
                steps.append(
                    rows(run(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", values).scalar()[0]["Plan"])
                )
    return sum(entry.callcount for entry in profile.getstats()), sum(steps)


def test_reading_the_result_is_linear_in_one_users_lists_and_events(home):
    experiment = home.experiments.start(Design(name="spring", arms=EQUAL))
    recorder, work = Recorder(home.database), []
    for new in range(100), range(100, 1_000):
        recorder.waiting.extend((experiment.id, "ann", 0, time.time(), "1\x1f2") for _ in new)
        recorder.flush()
        home.users.rate("films", "ann", {f"item-{number}": 5 for number in new})
        work.append(work_of_report(home, "spring"))
    assert home.experiments.report("spring").result.arms[0].converted == 1
    assert all(large < 15 * small for small, large in zip(*work, strict=True)), work


def test_without_a_goal_a_liked_rating_counts(client):
    begin(client, EQUAL)
    for user, event in enumerate([{"rating": 5}, {"rating": 2}, {"event": "return"}]):
        shown(client, user)
        post(client, user, **{"event": None} | event)
    assert totals(client)[:2] == [3, 1]


def test_erasure_covers_what_is_recorded_what_waits_and_what_comes_later(client, home):
    begin(client, EQUAL)
    shown(client, "ann"), shown(client, "bob")
    assert totals(client)[0] == 2
    other_worker = Recorder(home.database)
    other_worker.waiting.append((home.experiments.all()[0].id, "ann", 0, time.time(), "1"))
    client.delete("/v1/users/ann").raise_for_status()
    other_worker.flush()
    shown(client, "ann")
    assert (totals(client)[0], [user for user, _ in recorded(home)]) == (1, ["bob"])


def test_lists_are_answered_and_recorded_later_while_the_database_fails(client, monkeypatch):
    def down(*_):
        raise DatabaseError("it is down")

    begin(client, EQUAL)
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "_write", down)
        assert client.post("/v1/recommendations", json={"user_id": "ann"}).json()["items"]
        assert totals(client)[0] == 0
    assert totals(client)[0] == 1


def test_what_would_spoil_an_experiment_is_refused(client, home, popular):
    card = popular.card.model_copy(
        update={"dataset": popular.card.dataset.model_copy(update={"name": "books"})}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(popular), "card", card)
        home.models.publish(popular, "books")
    for arm, status in [
        ({"name": "a", "model": "main"}, 422),
        ({"name": "c"}, 422),
        ({"name": "c", "model": "books"}, 422),
        ({"name": "c", "model": "mian"}, 404),
        ({"name": "c", "model": "main", "version": 9}, 404),
    ]:
        assert begin(client, [EQUAL[0], arm]).status_code == status, arm
    begin(client).raise_for_status()
    assert [begin(client, name=name).json()["field"] for name in ("spring", "summer")] == ["name", "model"]
    assert begin(client, [ARMS[0], {"name": "b", "model": "books"}], "reading").json()["model"] == "books"
    for version in (1, None):
        with pytest.raises(UserError, match="the experiment spring uses"):
            home.models.delete("main", version)
    shown(client, "ann")
    assert client.delete("/v1/experiments/spring").status_code == 422
    client.post("/v1/experiments/spring/stop")
    assert (client.delete("/v1/experiments/spring").status_code, recorded(home)) == (204, [])
    assert [each["name"] for each in client.get("/v1/experiments").json()["experiments"]] == ["reading"]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
@pytest.mark.slow
def test_the_command_line_finds_a_lift_across_workers(home):
    def run(*arguments):
        options = {"env": environment(home), "catch_exceptions": False}
        return CliRunner().invoke(app, ["experiments", *arguments], **options).stdout

    with serving(home, workers=2) as server:
        assert "external, main-v1, new" in run("start", "spring", "external", "main:1", "new=main@2")
        server.headers["Connection"] = "close"  # so that both workers answer
        arms = {user: shown(server, user)["experiment"]["arm"] for user in range(200)}
        buyers = [user for user, arm in arms.items() if user % (2 if arm == "new" else 10) == 0]
        server.post(
            "/v1/events", json={"events": [{"user_id": u, "item_id": "1", "rating": 5} for u in buyers]}
        )
        assert "better" in run("stop", "spring")
    found = json.loads(run("show", "spring", "--json"))["result"]["arms"]
    assert [arm["verdict"] for arm in found] == ["control", "undecided", "better"]
    for arm in found:
        assert arm["users"] == list(arms.values()).count(arm["name"])
        assert arm["converted"] == [arms[user] for user in buyers].count(arm["name"])
    assert "spring" in run("list") and "Deleted" in run("delete", "spring")
