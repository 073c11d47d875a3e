"""`recsys-meta placements`, and placements in the other commands."""

import json
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx
from starlette.testclient import TestClient
from typer.testing import CliRunner

from recsys_api.app import create_app
from recsys_api.settings import Settings
from recsys_cli.main import app
from recsys_meta import Dataset, UserError
from recsys_store.known_users import StoredUsers
from recsys_store.stream import live_model
from tests.servers import films, home, personal, popular, stock  # noqa: F401

FILE = """
[home]
k = 4
model = "twin"
diversity = 0.3
where = { year = { min = 1970 } }
rules = [
  { type = "cap", field = "genres", most = 1, until = 2099-01-01 },
  { type = "fatigue", impressions = 1 },
  { type = "explore" },
]

[alike]
source = "similar"
k = 3
"""


@pytest.fixture(autouse=True)
def applied(home, personal, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECSYS_HOME", str(home.folder))
    home.models.publish(personal, "twin")
    home.models.promote("main", 1)
    Path("rows.toml").write_text(FILE)
    run("placements apply rows.toml")


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def printed(line):
    return json.loads(run(f"{line} --json").stdout)


def stored():
    return {each["name"]: each["k"] for each in printed("placements list")["placements"] if each["stored"]}


def test_a_file_is_applied_whole_or_not_at_all_and_undoes_no_edit_unasked():
    run("placements export rows.json")
    assert printed("placements apply rows.json")["changes"] == []
    drafts = {"alike": {"source": "similar", "k": 5}, "new": {"where": {"colour": "red"}}}
    Path("drafts.json").write_text(json.dumps(drafts))
    with pytest.raises(UserError, match="new: where: items have no field 'colour'"):
        run("placements apply drafts.json")
    Path("drafts.json").write_text('{"alike": {"k": 1}, "alike": {"k": 2}}')
    with pytest.raises(UserError, match="stands twice"):
        run("placements apply drafts.json")
    Path("drafts.json").write_text(json.dumps({"alike": drafts["alike"]}))
    assert '-  "k": 3,\n+  "k": 5,' in run("placements apply drafts.json --prune --dry-run").stdout
    assert stored() == {"alike": 3, "home": 4}

    run("placements apply drafts.json --prune")
    assert stored() == {"alike": 5}
    run("placements undo home")
    run("placements undo alike")
    assert stored() == {"alike": 3, "home": 4}
    with pytest.raises(UserError, match=r"alike was changed on .* --overwrite"):
        run("placements apply drafts.json")
    run("placements apply drafts.json --overwrite")
    run("placements delete home")
    assert stored() == {"alike": 5}
    assert json.loads(run("placements show alike").stdout)["source"] == "similar"
    assert run("placements history home").stdout.count("Revision") == 4
    assert "alike" in run("placements list").stdout


def test_recommend_gives_what_the_server_gives(home):  # noqa: F811
    Path("events.csv").write_text("user_id,item_id,rating\nann,1,5\nann,7,4\n")
    ratings = [{"item_id": "1", "rating": 5}, {"item_id": "7", "rating": 4}]
    with TestClient(create_app(home, Settings()), "http://localhost") as client:

        def served(name, **body):
            return client.post("/v1/lists", json={"placements": [name], **body}).json()["lists"][0]

        first = served("home", user_id=5)
        shown = [
            {"user_id": 5, "item_id": item["item_id"], "event": "impression", "list_id": first["list_id"]}
            for item in first["items"]
        ]
        client.post("/v1/events", json={"events": shown}).raise_for_status()
        client.app.state.service.home.showings.catch_up()
        body = {"placements": ["recent", "alike", "home"], "user_id": 5, "item_ids": ["3"]}
        page = client.post("/v1/lists", json=body).json()["lists"]
        in_python = StoredUsers(home, live_model(home)).lists(5, body["placements"], item_ids=["3"])
        assert [row.items for row in in_python] == [row["items"] for row in page]
        # Also behind a row of the same model that needs no impressions.
        body = {"placements": ["recent", "home"], "user_id": 5, "model": "twin"}
        later = client.post("/v1/lists", json=body).json()["lists"][1]["items"]
        assert later and not {item["item_id"] for item in later} & {each["item_id"] for each in shown}

        for line, row in {
            "--placement home --rating 1=5 --rating 7=4": served("home", ratings=ratings),
            "--placement home --input events.csv": served("home", ratings=ratings),
            "--placement home --user 5 -k 10 --diversity 0": served("home", user_id=5, k=10, diversity=0),
            "main --placement home --where year=..1990": served(
                "home", model="main", where={"year": {"max": 1990}}
            ),
            "--placement alike --user 5 --item 3": served("alike", user_id=5, item_ids=["3"]),
        }.items():
            own = printed(f"recommend {line}")
            assert own["items"] and own == {name: row[name] for name in own}, line
        assert (len(served("home")["items"]), served("home")["model"]) == (4, "twin")

        run("recommend --placement home --all-users --output mail.parquet")
        mail = pd.read_parquet("mail.parquet")
        for user_id in ("1", "5", "77"):
            rows, items = mail[mail.user_id == user_id], served("home", user_id=user_id)["items"]
            assert list(rows.item_id) == [item["item_id"] for item in items]
            assert list(rows.score) == approx([item["score"] for item in items], abs=1e-4)
            assert list(rows.reason) == [item["reason"]["text"] for item in items]


def test_a_version_that_would_break_a_filter_is_held_back(home, frames):  # noqa: F811
    items = frames.items.to_pandas().assign(year=lambda rows: rows.year - 1_000)
    home.datasets.publish(Dataset.from_frames(frames.ratings, items, frames.users), "films")
    outcome = printed("train films --method popular --no-refit --name twin")
    assert outcome["held_back"] == "in the placement home, no item passes the filter"
    assert "needs mending" not in run("placements list").stderr
    for line in ("models promote twin", "placements list", "placements show home"):
        assert "the placement home needs mending: where: no item on offer passes it" in run(line).stderr
