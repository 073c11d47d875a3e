"""What clients and load balancers are told while another process holds the server up."""

from starlette.testclient import TestClient

from recsys_api.app import create_app
from recsys_api.settings import Settings
from recsys_store.home import Home
from tests.servers import eventually

BODY = {"ratings": [{"item_id": "1", "rating": 5}]}


def test_writes_are_refused_and_reads_go_on_while_another_process_writes(tmp_path, database_url, stock):
    home, other = stock(Home(tmp_path, database_url)), Home(tmp_path, database_url)
    with TestClient(create_app(home, Settings()), "http://localhost") as client:
        home.database.patience.lock = 0.5
        with other.database.raw() as (_, execute):
            execute(other.database.lock, ())

            def database_is_down():
                execute("SELECT 1", ())  # the holder is slow, and has not stopped
                return client.get("/readyz").json()["database"] == "down"

            eventually(database_is_down, seconds=20)
            assert client.get("/v1/users/ann/recommendations").is_success
            assert client.post("/v1/users/ann/ratings", json=BODY).status_code == 503
        assert client.post("/v1/users/ann/ratings", json=BODY).is_success
        eventually(lambda: client.get("/readyz").json()["database"] == "up")


def test_a_change_that_a_worker_does_not_follow_is_no_success(client, home, monkeypatch):
    monkeypatch.setattr("recsys_store.workers.PATIENCE", 0.1)
    home.workers.beat("slow", home.workers.revision())
    reply = client.post("/v1/models/main/rollback")
    assert reply.status_code == 504 and "slow" in reply.json()["detail"]
    assert home.models.get().version == 1
