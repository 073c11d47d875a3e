"""From an empty home to a trained model through HTTP alone, while one of two replicas dies."""

import psutil
import pytest

from recsys_meta.data.generated_shop import generate_shop
from recsys_meta.methods import DEFAULT_METHOD, STARTER
from recsys_store.home import Home
from tests.servers import eventually, postgres, serving  # noqa: F401


def runs_of(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "recsys_cli.run" in child.cmdline()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_the_other_replica_finishes_a_killed_renewal(tmp_path, postgres):  # noqa: F811
    events, items = (table.to_pylist() for table in generate_shop(users=100))
    for event in events:
        event["order_id"] = event.pop("session")
    shared = postgres.new_database(), str(tmp_path / "store")
    with serving(Home(tmp_path / "a", *shared)) as one, serving(Home(tmp_path / "b", *shared)) as other:
        one.post("/v1/datasets", json={"name": "shop", "renew": False}).raise_for_status()
        other.put("/v1/items", json={"items": items}).raise_for_status()
        one.post("/v1/events", json={"events": events}).raise_for_status()
        history = other.get("/v1/users/c7/history").json()
        assert other.get("/v1/models/shop").json()["method"] == STARTER

        # Forced, since a log that would win by itself takes far longer to train on.
        assert one.post("/v1/datasets/shop/renew?force=true").status_code == 202
        [process] = eventually(lambda: runs_of(one) + runs_of(other))
        victim, survivor = (one, other) if runs_of(one) else (other, one)
        victim.process.kill()  # and not its run, which must follow it
        eventually(lambda: has_ended(process))

        def ended_run():
            for path in "/v1/users/c7/recommendations", "/v1/users/c7/recommendations?model=shop":
                assert len(survivor.get(path).json()["items"]) == 10
            return survivor.get("/v1/datasets/shop").json()["renewal"]["last"]

        run = eventually(ended_run, seconds=900, pause=2)
        assert (run["status"], run["versions"]) == ("live", {"shop": 2}), run
        assert survivor.get("/v1/datasets/shop/renewals").json() == {"renewals": [run]}
        dataset = survivor.get("/v1/datasets/shop").json()
        assert (dataset["events"], dataset["new_events"], dataset["items"]) == (len(events), 0, len(items))
        assert dataset["models"] == [{"name": "shop", "version": 2, "method": DEFAULT_METHOD}]
        assert dataset["renewal"]["attention"] == []
        assert survivor.get("/v1/users/c7/history").json() == history

        newcomer = items[0] | {"item_id": "new", "shelf": "top"}
        survivor.put("/v1/items", json={"items": [newcomer]}).raise_for_status()
        where = {"shelf": "top", "price": newcomer["price"]}
        reply = survivor.post("/v1/recommendations", json={"where": where}).json()
        assert (reply["version"], [item["item_id"] for item in reply["items"]]) == (2, ["new"])
