import json
import sqlite3
from contextlib import closing

import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta import UserError
from recsys_store.home import VARIABLES, Home


@pytest.fixture
def home(tmp_path, monkeypatch, frames):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(frames.ratings, "ratings.csv")
    pq.write_table(frames.items, "items.parquet")
    pyarrow.csv.write_csv(frames.users, "users.csv")
    return Home.from_environment()


def command(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def etl(options=""):
    name = "" if "--name" in options else "--name shop"
    return json.loads(
        command(f"etl table ratings.csv --items items.parquet --users users.csv {name} --json {options}")
    )


def test_a_job_publishes_and_its_summary_is_repeated(home, dataset):
    printed = command("etl table ratings.csv --items items.parquet --users users.csv --name shop")
    assert home.datasets.load("shop").manifest.hash == dataset.manifest.hash
    assert "19,811 read" in printed and "genres (multi)" in printed and "280 train" in printed
    assert command("datasets show shop") == printed
    assert "19,811" in command("datasets list")
    [listed] = json.loads(command("datasets list --json"))
    assert (listed["episodes"], listed["dropped"]) == (dataset.manifest.episodes, {})
    command("datasets delete shop")
    assert json.loads(command("datasets list --json")) == []


def test_options_overrule_what_is_inferred(home):
    summary = etl(
        "--scale 0:10 --liked-from 3 --min-ratings 12 --support 4 --field year=ignore --time-col none"
    )
    assert summary["scale"] == {"levels": list(range(11)), "liked_from": 3}
    assert (summary["min_ratings"], summary["support"], summary["cuts"]) == (12, 4, None)
    assert summary["item_fields"] == [{"name": "genres", "kind": "multi"}]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("missing.csv", "does not exist"),
        ("--scale 1-5", "MIN:MAX"),
        ("--scale 1:3", "off the scale"),
        ("--field year", "COLUMN=KIND"),
        ("--field year=date", "single, multi"),
        ("--rating-col points", "points"),
        ("--encoding klingon", "no text encoding"),
        ("--name ../up", "cannot name"),
    ],
)
def test_a_failed_rerun_leaves_the_dataset_and_nothing_else(home, options, cause):
    first = etl()
    before = set(home.folder.rglob("*"))
    with pytest.raises(UserError, match=cause):
        etl(options)
    assert home.datasets.load("shop").manifest.hash == first["hash"]
    assert set(home.folder.rglob("*")) == before


@pytest.mark.parametrize("options", ["", "--time-col none --rating-col none"])
def test_stored_ratings_and_items_join_unless_refused_and_erased_users_never_do(home, frames, options):
    first = frames.ratings.to_pylist()[0]
    etl("")  # whose scale the ratings are given on
    home.users.rate("shop", "newcomer", {"fresh": 5, "1": 2})
    home.users.rate("shop", first["user_id"], {first["item_id"]: 1})
    home.items.put("shop", "fresh", {"title": "Fresh", "genres": ["Drama"], "year": 2026, "gone": "x"})
    home.users.erase("shop", "2")
    erased = frames.ratings["user_id"].to_pylist().count("2")

    assert etl(f"{options} --without-stored")["dropped"] == {"erased user": erased}
    assert "newcomer" not in home.datasets.load("shop").users["user_id"].to_pylist()

    summary = etl(options)
    assert summary["dropped"] == {"erased user": erased}
    dataset = home.datasets.load("shop")
    assert "2" not in dataset.users["user_id"].to_pylist()
    assert dataset.items.to_pylist()[-1] == {
        "item_id": "fresh",
        "title": "Fresh",
        "genres": ["Drama"],
        "year": 2026,
    }
    assert sorted(dataset.ratings["rating"].to_pylist()[-2:]) == ([0, 1] if options else [2, 5])


@pytest.mark.parametrize("source", ["lines.csv", "sqlite:///shop.db --query SELECT/**/*/**/FROM/**/lines"])
def test_roles_and_lines_that_are_no_products_hold_when_the_job_is_repeated(home, source):
    rows = [("u", "1", "Jug", "deal"), ("u", "2", "Cup", "teaser"), ("u", "3", "Postage", "deal")]
    rows += [("u", "4", "Bag", "deal"), ("v", "5", "Pot", "view")]
    lines = pd.DataFrame(rows, columns=["user", "item", "title", "event"])
    lines.to_csv("lines.csv", index=False)
    with closing(sqlite3.connect("shop.db")) as database:
        lines.to_sql("lines", database, index=False)
    options = "--role deal=taken --role teaser=shown --role meh=negative --not-product 4"
    printed = command(f"etl table {source} --name shop {options}")
    assert (
        "1 deal (taken), 1 view (interest), 0 meh (negative), teaser (shown, so left out). --role" in printed
    )
    assert "1 for only shown" in printed and "no products: 3 (Postage), 4 (Bag)" in printed
    assert command("etl again shop") == printed


def test_a_dry_run_shows_what_each_column_would_become_and_stores_nothing(home):
    command_line = "etl table ratings.csv --items items.parquet --time-col none --dry-run"
    columns = {(each["table"], each["name"]): each for each in json.loads(command(f"{command_line} --json"))}
    assert (columns["ratings", "rating"]["option"], columns["ratings", "timestamp"]["becomes"]) == (
        "--rating-col",
        "ignored",
    )
    genres = columns["items", "genres"]
    assert (genres["becomes"], genres["option"]) == ("item field (multi)", "--field genres=KIND")
    assert "nothing was stored" in command(command_line) and len(genres["samples"]) == 3
    assert not home.datasets.all()
