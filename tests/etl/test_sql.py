"""A database as the source, and a job that is repeated."""

import traceback

import pytest
import sqlalchemy
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_etl import sql
from recsys_meta import UserError
from recsys_store.home import Home
from tests.servers import free_port

PASSWORD = "open-sesame"
ROWS = "SELECT * FROM stars WHERE item_id NOT LIKE '%:x' ORDER BY at"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def etl(*words):
    printed = CliRunner().invoke(app, ["etl", *words], catch_exceptions=False).output
    return Home.from_environment().datasets.load("shop"), printed


def execute(url, *statements):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    url = "sqlite:///shop.db"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database().replace("tester@", f"tester:{PASSWORD}@")
    execute(
        url,
        "CREATE TABLE stars (user_id BIGINT, item_id TEXT, rating NUMERIC, at TIMESTAMPTZ)",
        """INSERT INTO stars VALUES (9007199254740993, '007', 4.5, '2024-01-01 12:00:00+02:00'),
        (NULL, '7', 3, '2024-01-02 12:00:00+00:00'), (1, '7', 1, '2024-01-03 12:00:00+00:00')""",
    )
    return url


def test_a_query_gives_the_same_dataset_as_a_file_and_can_be_repeated(url, put, monkeypatch, tmp_path):
    monkeypatch.setattr(sql, "ROWS", 2)
    content = "user,item,rating,at\n9007199254740993,007,4.5,2024-01-01 10:00\n1,7,1,2024-01-03 12:00\n"
    options = "--time-col", "at", "--scale", "1:5", "--name", "shop"
    from_file, _ = etl("table", put("r.csv", content), *options)
    dataset, printed = etl("table", url, "--query", ROWS, *options)
    assert dataset.manifest.hash == from_file.manifest.hash
    assert dataset.manifest.dropped["missing user"].examples == ("query row 2",)

    execute(url, "INSERT INTO stars VALUES (2, '7', 5, '2024-01-04 12:00:00+00:00')")
    again, _ = etl("again", "shop")
    assert (again.manifest.ratings, again.plan) == (3, dataset.plan)
    assert PASSWORD not in printed
    assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("query", "cause"),
    [("SELECT * FROM nothing", "nothing"), ("DELETE FROM stars RETURNING *", "read|syntax")],
)
def test_a_bad_query_is_named_and_changes_nothing(url, query, cause):
    with pytest.raises(UserError, match=f"cannot read from .*: .*({cause})"):
        etl("table", url, "--query", query, "--name", "shop")
    assert etl("table", url, "--query", ROWS, "--name", "shop")[0].manifest.rows_read == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("postgresql://me:{secret}@127.0.0.1:{port}/shop --query x", "connection"),
        ("postgres://me@127.0.0.1:{port}/shop?password={secret} --query x", "connection"),
        ("postgresql://me:a@{secret}@127.0.0.1:{port}/shop --query x", "%40"),
        ("postgresql://me:{secret}/shop --query x", "cannot be read"),
        ("nosuch://me:{secret}@127.0.0.1:{port}/shop --query x", "nosuch"),
        ("postgresql://me:{secret}@127.0.0.1:{port}/shop", "--query"),
        ("sqlite:///absent.db --query x", "does not exist"),
        ("env:{secret} --query x", "name of a variable"),
    ],
)
def test_no_refusal_shows_a_password(words, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        etl("table", *words.format(secret=PASSWORD, port=free_port()).split(), "--name", "shop")
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


def test_files_are_found_again_from_another_folder(put, tmp_path, monkeypatch):
    monkeypatch.setenv("RECSYS_HOME", str(tmp_path / "home"))
    put("in/r.csv", "who,item,event\na,x,meh\na,y,buy\n")
    first, _ = etl("table", "in/*.csv", "--user-col", "who", "--negative", "meh", "--name", "shop")
    put("in/s.csv", "who,item,event\nb,x,buy\n")
    monkeypatch.chdir("in")
    again, _ = etl("again", "shop")
    assert (first.manifest.ratings, again.manifest.ratings, again.manifest.kinds[1].negative) == (2, 3, True)
