import csv
import json

import pandas as pd
import pytest
from pytest import approx
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta import Dataset, UserError, train
from recsys_meta.inference.lists import crowds
from recsys_store.home import Home

USERS = {"007": {"1": 5, "7": 4}, "7": {"3": 5, "1": 1, "nothing": 2}, "-a_b": {"nothing": 3}}


@pytest.fixture(scope="module")
def model(dataset):
    return train(dataset, "ease", refit=False)


@pytest.fixture
def home(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECSYS_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("RECSYS_DATABASE_URL", raising=False)
    home = Home(tmp_path / "home")
    home.models.publish(model, "films", go_live=True)
    rows = [f"{user};{item};{rating}" for user, rated in USERS.items() for item, rating in rated.items()]
    (tmp_path / "users.csv").write_text("\r\n".join(["UserId;MovieId;Stars", "007;1;2", *rows]), "utf-16")
    return home


def run(line):
    return CliRunner().invoke(app, ["recommend", *line.split()], catch_exceptions=False)


def test_one_user_gets_the_librarys_answer(home, model):
    options = "--where genres=Comedy --where genres=Drama --where year=1980.. --exclude 13 --profile age=50+"
    printed = json.loads(
        run(f"films --rating 1=2 --rating 1=4.5 --rating 7 --rating x=3 -k 4 {options} --json").stdout
    )
    where = {"genres": ["Comedy", "Drama"], "year": {"min": 1980}}
    expected = model.recommend({"1": 4.5, "7": 5}, 4, where=where, exclude=["13"], profile={"age": "50+"})
    assert printed == {
        "model": "films",
        "version": 1,
        "unknown_items": ["x"],
        "unknown_events": [],
        "personalized": True,
        "items": expected.items,
    }
    assert model.recommend()[0]["title"] in run("").stdout


@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet"])
def test_a_file_of_users_gets_the_librarys_answers(home, model, name, monkeypatch):
    monkeypatch.setattr(crowds, "ROWS_A_PART", 3)
    result = run(f"--input users.csv --output {name} -k 3 --explain --json")
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("users", "rows", "unknown_ratings", "unknown_users")] == [3, 9, 2, 1]
    assert "not in the catalogue" in result.stderr
    written = pd.read_csv(name, dtype={"item_id": str}) if name.endswith("csv") else pd.read_parquet(name)
    assert written["user_id"].unique().tolist() == list(USERS)
    for user, rows in written.groupby("user_id"):
        expected = model.recommend(USERS[user], 3, explain=True)
        assert rows["item_id"].tolist() == expected.item_ids and rows["rank"].tolist() == [1, 2, 3]
        assert rows["mean"].tolist() == approx(expected.columns["mean"], abs=1e-5)
        assert rows["personalized"].all() == expected.personalized
        assert [len(json.loads(cell)) for cell in rows["because"]] == list(
            map(len, expected.columns["because"])
        )


def test_a_file_of_one_person_gets_one_list_from_its_times_and_kinds(home, model, tmp_path):
    rows = "1,5,2020-01-01,rate", "7,4,2020-01-02,rate", "3,1,2020-01-03,rate", "9,5,2021-01-01,rate"
    (tmp_path / "mine.csv").write_text("\n".join(["Const,Your Rating,Date Rated,event", *rows]))
    printed = json.loads(
        run("--input mine.csv --item-col Const --now 2020-06-01 --repeats -k 150 --json").stdout
    )
    expected = model.recommend({"1": 5, "7": 4, "3": 1}, 150, repeats=True)
    assert [item["item_id"] for item in printed["items"]] == expected.item_ids and len(expected) == 149
    assert printed["unknown_events"] == ["rate"]


def test_known_users_get_lists_from_the_dataset_and_what_was_stored(home, model, dataset, frames):
    name = dataset.manifest.name
    home.datasets.publish(dataset, name)
    home.users.rate(name, "5", {"1": 1})
    home.users.rate(name, "newcomer", {"2": 5})
    home.users.erase(name, "6")
    own = {row["item_id"]: row["rating"] for row in frames.ratings.to_pylist() if row["user_id"] == "5"}
    expected = {"5": model.recommend(own | {"1": 1}).item_ids, "newcomer": model.recommend({"2": 5}).item_ids}
    run("--all-users --output lists.parquet")
    written = pd.read_parquet("lists.parquet").groupby("user_id")["item_id"].agg(list)
    assert set(written.index) == {*dataset.users["user_id"].to_pylist(), "newcomer"} - {"6"}
    for user, item_ids in expected.items():
        printed = json.loads(run(f"--user {user} --json").stdout)["items"]
        assert written[user] == [item["item_id"] for item in printed] == item_ids


def test_titles_stay_text_in_a_spreadsheet_and_the_catalogue_is_live(home, model, tmp_path):
    marked = ["=SUM(A1)", " +1+cmd|'x'!A0", "@home", "-2", "1984", "3/4", "1e5"]
    titles = {f"new{number}": title for number, title in enumerate([*marked, 'Amélie, "2"\n', "Eve", None])}
    for item, title in (titles | {"-1+cmd|x": "Id", "gone": "Gone"}).items():
        home.items.put(model.card.dataset.name, item, {"title": title})
    home.items.withdraw(model.card.dataset.name, "gone")
    run("--input users.csv --output lists.csv -k 200")
    with (tmp_path / "lists.csv").open(encoding="utf-8-sig", newline="") as file:
        written = {row["item_id"]: row["title"] for row in csv.DictReader(file)}
    assert [written[item] for item in titles] == [
        *(f"'{title}" for title in marked),
        'Amélie, "2"\n',
        "Eve",
        "",
    ]
    assert "'-1+cmd|x" in written and "gone" not in written


def test_likes_in_and_no_rating_figures_out(home, frames, tmp_path):
    likes = train(Dataset.from_frames(frames.ratings.drop_columns("rating")), "popular", refit=False)
    home.models.publish(likes, "shop", go_live=True)
    (tmp_path / "bought.csv").write_text("user,item\nann,1\nann,2\n")
    run("shop --input bought.csv --output lists.parquet")
    written = pd.read_parquet("lists.parquet")
    assert list(written) == ["user_id", "rank", "item_id", "title", "score", "personalized"]
    assert written["item_id"].tolist() == likes.recommend(["1", "2"]).item_ids


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nothing", "nothing"),
        ("--rating 1=9", "from 1 to 5"),
        ("--rating 1=nan", "expected a number"),
        ("--where genres", "FIELD=VALUE"),
        ("--input users.csv", "both --input and --output"),
        ("--input users.csv --output lists.csv --rating 1=5", "not both"),
        ("--user 7 --rating 1=5", "not both"),
        ("--all-users", "need --output"),
        ("--all-users --output lists.csv", "no user has a stored event"),
        ("--now soon", "is no time"),
        ("--input users.csv --output lists.txt", ".csv or .parquet"),
        ("--input users.csv --output missing/lists.csv", "does not exist"),
        ("--input users.csv --output ./users.csv", "is the input"),
        ("--input users.csv --output lists.csv -k 0", "at least 1"),
        ("--input missing.csv --output lists.csv", "missing.csv"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(home, tmp_path, line, message):
    with pytest.raises(UserError, match=message):
        run(line)
    assert {path.name for path in tmp_path.iterdir()} == {"home", "users.csv"}


def test_a_failed_job_leaves_the_earlier_file(home, tmp_path, monkeypatch):
    (tmp_path / "lists.csv").write_text("earlier")
    monkeypatch.setattr(crowds, "ROWS_A_PART", 1)
    monkeypatch.setattr("recsys_meta.inference.history.crowd.MOST_EVENTS", 2)
    with pytest.raises(UserError, match="7: 3 ratings are too many"):
        run("--input users.csv --output lists.csv")
    assert (tmp_path / "lists.csv").read_text() == "earlier" and not list(tmp_path.glob(".*"))
