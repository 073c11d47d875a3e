import numpy as np
import pytest

from recsys_meta.inference.placement import Placement
from recsys_store.drafts import backtest_drafts
from tests.servers import eventually

SUPPORT = {"1": 5, "2": 1}
QUERY = {"7": 5, "8": 2, "9": 3}


def episode(timestamp):
    return {
        "support": [{"item_id": item_id, "rating": rating} for item_id, rating in SUPPORT.items()],
        "query": [
            {"item_id": item, "rating": rating, "timestamp": timestamp} for item, rating in QUERY.items()
        ],
    }


def outcome(client, **body):
    started = client.post("/v1/evaluations", json=body)
    assert started.status_code == 202
    url = started.headers["location"]
    eventually(lambda: client.get(url).json()["finished_at"])
    return client.get(url).json()


def test_a_draft_is_tested_beside_the_live_placement(client, home):
    draft = {"k": 5, "rules": [{"type": "pin", "item_id": "9", "position": 1}]}
    client.put("/v1/placements/home", json={"k": 5, "diversity": 0.5}).raise_for_status()
    assert client.post("/v1/placements/home/test", json={"where": {"colour": "red"}}).status_code == 422
    url = client.post("/v1/placements/home/test", json=draft).headers["location"]
    eventually(lambda: client.get(url).json()["finished_at"])
    [(_, expected)] = backtest_drafts(home, "films", {"home": Placement.of(draft)})
    assert client.get(url).json()["report"]["result"] == expected.model_dump(mode="json")
    assert "rules.0 (pin)" in client.get(f"{url}/report.html").text
    assert client.get("/v1/placements/home").json()["revision"] == 1
    assert [client.get(f"/v1/evaluations{query}").json()["total"] for query in ("", "?kind=draft")] == [2, 1]


def test_reports_are_listed_filtered_and_paged(client, home, personal):
    home.reports.add("tuning", "books", {"best": 1})

    def found(query):
        reply = client.get(f"/v1/evaluations?{query}").json()
        return [row["id"] for row in reply["evaluations"]], reply["total"]

    assert found("") == ([3, 2, 1], 3)
    assert found("dataset=films&model=main&limit=1&offset=1") == ([1], 2)
    assert found("kind=tuning") == ([3], 1)
    assert found("status=failed") == ([], 0)
    assert client.get("/v1/evaluations/2").json()["report"] == personal.card.report
    assert client.get("/v1/evaluations/4").status_code == 404


def test_posted_episodes_are_scored_unless_the_model_may_have_seen_them(client, popular):
    done = outcome(client, version=1, episodes=[episode("2100-01-01T00:00:00Z")])
    means = popular.predict(SUPPORT, QUERY).columns["mean"]
    assert done["metrics"]["all"]["mae"] == pytest.approx(
        np.abs(np.subtract(means, [*QUERY.values()])).mean()
    )
    seen = outcome(client, episodes=[episode("2000-01-01T00:00:00Z")])
    assert (seen["status"], seen["report"]) == ("failed", None) and seen["error"]
    assert client.get(f"{seen['url']}/report.html").status_code == 404


def test_a_refitted_model_is_scored_on_its_dataset_with_the_held_out_weights(client, personal):
    assert outcome(client)["metrics"] == personal.card.report["metrics"]


def test_a_job_whose_process_dies_has_failed(client, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "no number")  # Python stops at once
    failed = outcome(client)
    assert failed["status"] == "failed" and "process" in failed["error"]


def test_a_job_of_a_server_that_crashed_has_failed(home, start):
    job = home.reports.queue(home.models.get(), "films", "a worker that is gone", 1)
    client = start()
    eventually(lambda: client.get(f"/v1/evaluations/{job.id}").json()["status"] == "failed")


def test_jobs_are_checked_and_counted_before_they_start(client, monkeypatch):
    monkeypatch.setattr("recsys_api.serving.jobs.MOST_JOBS", 0)
    both = {"dataset": "films", "episodes": [episode(None)]}
    for body, status in [({"model": "other"}, 404), ({"dataset": "books"}, 404), (both, 422), ({}, 429)]:
        assert client.post("/v1/evaluations", json=body).status_code == status
    assert client.get("/v1/evaluations").json()["total"] == 2


@pytest.mark.parametrize("name", ["k{}", '{}"k'])
def test_a_body_may_have_many_keys_but_few_different_ones(client, monkeypatch, name):
    monkeypatch.setattr("recsys_api.serving.jobs.Jobs._evaluate", lambda *_: "not run")
    unknown = {name.format(number): 0 for number in range(2_000)}
    for body in (unknown, {"episodes": [{"query": [unknown]}]}):
        assert "JSON keys" in client.post("/v1/evaluations", json=body).json()["detail"]
    episodes = [episode(None) | {"user_id": f'{number}":'} for number in range(2_000)]  # 32,000 keys
    assert client.post("/v1/evaluations", json={"episodes": episodes}).status_code == 202
    refused = client.post("/v1/evaluations", json={"episodes": [episode(None), episode("noon"), 0]})
    assert (refused.status_code, refused.json()["field"]) == (422, "episodes.1.query.0.timestamp")
