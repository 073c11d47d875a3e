"""A real server goes through random sequences of all that a shop does, and must agree with `expected`.

`RECSYS_TEST_SEQUENCES=500 pytest tests/sequences -s` runs that many longer ones, on PostgreSQL too.
"""

import itertools
import json
import os
from collections import Counter
from contextlib import ExitStack

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta.data.generated_shop import DAY, START, generate_shop
from recsys_store.home import Home
from tests.sequences.expected import Catalogue, User, identity
from tests.servers import database_url, environment, postgres, serving  # noqa: F401

SEQUENCES = int(os.getenv("RECSYS_TEST_SEQUENCES", 0))

DAYS = 20
NOON, FUTURE = START + (DAYS + 1) * DAY, 4_102_444_800
TABLE = {f"p{number}": {"title": f"Product {number}", "price": 1.5 + number} for number in range(20)}
FILED = {
    "ann": {("p0", "purchase", NOON), ("p1", "purchase", NOON), ("p1", "view", NOON + 1)},
    "bob": {("p0", "purchase", NOON)},
    "cyd": set(),
}

# There are few of each, so that steps meet.
users = st.sampled_from(list(FILED))
items = st.sampled_from(["p0", "p1", "new1", "new2"])
titles = st.sampled_from(["Red Teacup", "Blue Lantern"])
prices = st.sampled_from([1.5, 2.5, 9.5])
events = st.fixed_dictionaries(
    {"user_id": users, "item_id": items, "event": st.sampled_from(["purchase", "view", "return"])},
    optional={
        "timestamp": st.sampled_from([NOON, NOON + 1, FUTURE]),
        "event_id": st.sampled_from(["line-1", "line-2"]),
        "amount": st.sampled_from([1, 2]),
    },
)
requests = st.lists(events, min_size=1, max_size=8, unique_by=lambda event: identity(event, None))
places = st.integers(0, 20)  # in a list, counted round


STEPS = []
STRIDE = 7


def step(weight, **arguments):
    """Hypothesis's own rules have no weights, and each sequence would leave about half of them out."""

    def register(method):
        STEPS.extend([(method.__name__, st.fixed_dictionaries(arguments))] * weight)
        return method

    return register


def orders():
    """Other customers', which give a model something to learn, and those in `FILED`."""
    others = generate_shop(users=60, days=DAYS)[0].to_pandas().drop(columns="session")
    others["item_id"] = [f"p{int(item_id[1:]) % len(TABLE)}" for item_id in others.item_id]
    rows = [(user, *row) for user, filed in FILED.items() for row in sorted(filed)]
    return pd.concat([others, pd.DataFrame(rows, columns=["user_id", "item_id", "event", "timestamp"])])


class Installation:
    """One home and its server. Each sequence has a dataset and a model of its own there."""

    def __init__(self, home):
        self.home = home
        self.names = (f"shop{number}" for number in itertools.count())
        self.steps = Counter()
        self.orders = home.folder / "orders.csv"
        orders().to_csv(self.orders, index=False)
        self.running = ExitStack()
        self.server = None

    def restart(self):
        self.running.close()
        self.server = self.running.enter_context(serving(self.home))

    def command(self, *arguments):
        options = {"env": environment(self.home), "catch_exceptions": False}
        return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"], **options).stdout)


class Shop(RuleBasedStateMachine):
    def __init__(self, installation):
        super().__init__()
        self.installation = installation
        self.name = next(installation.names)
        self.users = {user_id: User(set(filed)) for user_id, filed in FILED.items()}
        self.table = {item_id: dict(row) for item_id, row in TABLE.items()}
        self.catalogue = Catalogue(self.table)
        self.in_dataset = set(TABLE)
        self.requests = []
        self.steps = 0
        self.place = 0  # in `STEPS`

        self.file = installation.home.folder / f"{self.name}.csv"
        self.write_table()
        installation.command("etl", "table", installation.orders, "--items", self.file, "--name", self.name)
        installation.command("train", self.name, "--method", "popular", "--name", self.name)
        if not installation.server:
            installation.restart()
        self.of_model("PATCH", "items/p9", json={"in_stock": True}).raise_for_status()
        self.of_model("PUT", "catalogue/filter", json={"in_stock": {"not": False}}).raise_for_status()

    def teardown(self):
        self.installation.home.models.delete(self.name)
        steps = self.installation.steps
        print(f"{steps.total():,} steps so far: {dict(steps.most_common())}", flush=True)

    def of_model(self, method, route, query=(), **options):
        params = {"model": self.name, **dict(query)}
        return self.installation.server.request(method, f"/v1/{route}", params=params, **options)

    def of_dataset(self, method, route, **options):
        reply = self.installation.server.request(method, f"/v1/{route}?dataset={self.name}", **options)
        return reply.raise_for_status()

    def count(self, step):
        self.steps += 1
        self.installation.steps[step] += 1

    def write_table(self):
        pd.DataFrame.from_dict(self.table, "index").to_csv(self.file, index_label="item_id")

    def send(self, number):
        request, key = self.requests[number], f"request-{number}"
        new = sum(self.users[event["user_id"]].post(event, key) for event in request)
        reply = self.of_dataset("POST", "events", json={"events": request}, headers={"Idempotency-Key": key})
        assert (reply.json()["stored"], reply.json()["duplicates"]) == (new, len(request) - new)

    @step(8, request=requests)
    def post(self, request):
        self.count("post")
        self.requests.append(request)
        self.send(len(self.requests) - 1)

    @step(4, place=places)
    def retry(self, place):
        if self.requests:
            self.count("retry")
            self.send(place % len(self.requests))

    @step(5, place=places)
    def delete_event(self, place):
        stored = [event for user in self.users.values() for event in user.stored]
        if not stored:
            return
        event = stored[place % len(stored)]
        self.count("delete an archived event" if event.archived else "delete an event")
        user_id = event.posted["user_id"]
        self.of_dataset("DELETE", f"users/{user_id}/events/{event.id}")
        self.users[user_id].delete_event(event)

    @step(2, user_id=users, item_id=items)
    def delete_events_of_item(self, user_id, item_id):
        self.count("delete an item's events")
        self.of_dataset("DELETE", f"users/{user_id}/ratings/{item_id}")
        self.users[user_id].delete_item(item_id)

    @step(1, user_id=st.sampled_from(["bob", "cyd"]))  # one stays, whose events go on entering datasets
    def erase(self, user_id):
        self.count("erase")
        self.of_dataset("DELETE", f"users/{user_id}")
        self.users[user_id].erase()

    @step(3, item_id=items, title=titles, price=prices)
    def put_item(self, item_id, title, price):
        self.count("put")
        cells = {"title": title, "price": price}
        self.of_model("PUT", f"items/{item_id}", json=cells).raise_for_status()
        self.catalogue.put(item_id, cells)

    @step(
        4,
        item_id=items,
        cells=st.one_of(
            st.fixed_dictionaries({name: values})
            for name, values in {"title": titles, "price": prices, "in_stock": st.booleans()}.items()
        ),
    )
    def patch_item(self, item_id, cells):
        self.count("patch")
        if self.is_taken(self.of_model("PATCH", f"items/{item_id}", json=cells), item_id):
            self.catalogue.patch(item_id, cells)

    @step(2, item_id=items)
    def withdraw_item(self, item_id):
        self.count("withdraw")
        if self.is_taken(self.of_model("DELETE", f"items/{item_id}"), item_id):
            self.catalogue.withdrawn.add(item_id)

    def is_taken(self, reply, item_id):
        """An item that is no longer listed may be unknown."""
        if reply.status_code == 404 and item_id not in self.catalogue.listed:
            return False
        return reply.raise_for_status().is_success

    @step(
        5,
        item_id=items,
        change=st.sampled_from(["title", "price", "drop", "touch"]),
        title=titles,
        price=prices,
    )
    def change_table(self, item_id, change, title, price):
        self.count("change the item file")
        if change == "drop":
            self.table.pop(item_id, None)
        elif change != "touch" and item_id in self.table:
            self.table[item_id][change] = title if change == "title" else price
        elif change != "touch":  # with values that are news, whatever an earlier row said
            self.table[item_id] = {"title": f"Novelty {self.steps}", "price": 100.5 + self.steps}
        self.write_table()

    @step(5, archive=st.sampled_from([True, False]), force=st.booleans())
    def night(self, archive, force):
        options = ["--archive-after", 0 if archive else 30, *(["--force"] if force else [])]
        status = self.installation.command("nightly", self.name, "--keep-versions", 1, *options)["status"]
        self.count(f"night, {status}")
        if status == "held back":
            return
        self.catalogue.read(self.table)
        self.in_dataset = TABLE.keys() | self.catalogue.listed
        for user in self.users.values():
            for event in user.stored:
                event.archived |= archive
        learned_from = set(self.installation.home.datasets.load(self.name).users["user_id"].to_pylist())
        assert not {user_id for user_id, user in self.users.items() if user.erased} & learned_from

    @step(1)
    def restart(self):
        self.count("restart")
        self.installation.restart()

    @rule(data=st.data())
    def take_step(self, data):
        # Hypothesis first draws only zeros, and then this stride visits each step once.
        self.place += STRIDE + data.draw(st.integers(0, len(STEPS) - 1))
        name, arguments = STEPS[self.place % len(STEPS)]
        getattr(self, name)(**data.draw(arguments, label=name))

    @invariant()
    def stored_events_agree(self):
        for user_id, user in self.users.items():
            listed = self.of_dataset("GET", f"users/{user_id}/events").json()["events"]
            assert len(listed) == len(user.stored)
            for found, event in zip(listed, user.stored, strict=True):
                event.id = event.id or found["id"]
                assert found["id"] == event.id
                assert all(found[name] == event.posted.get(name) for name in ("item_id", "event", "amount"))
                moment = pd.Timestamp(found["timestamp"])
                if event.posted.get("timestamp", FUTURE) == FUTURE:
                    assert NOON + DAY < moment.timestamp() <= pd.Timestamp.now("UTC").timestamp()
                else:
                    assert moment.timestamp() == event.posted["timestamp"]

    @invariant()
    def histories_agree(self):
        for user_id, user in self.users.items():
            reply = self.of_model("GET", f"users/{user_id}/history", {"limit": 1000}).raise_for_status()
            found = Counter((event["item_id"], event["event"]) for event in reply.json()["events"])
            assert user.history(self.must_count) <= found <= user.history()

    def must_count(self, event):
        """Lists lack the events of unknown items, and the archived ones that ETL left out."""
        item_id = event.posted["item_id"]
        if item_id not in TABLE.keys() | self.catalogue.listed:
            return False
        return not event.archived or (
            item_id in self.in_dataset and not self.users[event.posted["user_id"]].erased
        )

    @invariant()
    def offers_agree(self):
        everything = {"k": 100}
        found = self.of_model("GET", "items", everything).raise_for_status().json()["items"]
        cells = {
            item["item_id"]: {"title": item["title"], "price": item["fields"]["price"]} for item in found
        }
        assert cells == self.catalogue.offered
        listed = self.of_model("GET", "users/stranger/recommendations", everything).raise_for_status().json()
        assert sorted(item["item_id"] for item in listed["items"]) == sorted(self.catalogue.offered)


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"] if SEQUENCES else ["sqlite"], indirect=True)
@pytest.mark.slow
def test_a_server_agrees_with_what_is_promised(tmp_path, database_url):  # noqa: F811
    installation = Installation(Home(tmp_path / "home", database_url))
    chosen = settings(
        max_examples=SEQUENCES or 3,
        stateful_step_count=100 if SEQUENCES else 40,
        phases=[Phase.generate],  # shrinking would take hours
        suppress_health_check=list(HealthCheck),
    )
    with installation.running:
        run_state_machine_as_test(seed(0 if database_url else 1)(lambda: Shop(installation)), settings=chosen)
