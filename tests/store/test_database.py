import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from recsys_meta.errors import UserError
from recsys_store.database import DatabaseError
from recsys_store.home import Home
from recsys_store.tables import Base
from tests.servers import free_port


def test_migrations_build_the_tables_as_declared(tmp_path, database_url):
    with Home(tmp_path, database_url).database.session() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_processes_can_start_together_on_an_empty_database(tmp_path, database_url):
    script = (
        "from recsys_store.home import Home; print(flush=True); input();"
        f"Home({str(tmp_path)!r}, {database_url!r}).reports.add('tuning', 'films', {{}})"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", script], bufsize=0, **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert Home(tmp_path, database_url).reports.count() == 3


def test_a_newer_database_is_refused(tmp_path, database_url):
    with Home(tmp_path, database_url).database.session() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UserError, match=r"newer release.*upgrade recsys-meta"):
        Home(tmp_path, database_url)


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "recsys.db").write_bytes(b"not a database" * 100)
    with pytest.raises(DatabaseError, match=r"recsys\.db cannot be used: it is damaged"):
        Home(tmp_path)


def test_a_damaged_record_is_named(tmp_path):
    home = Home(tmp_path)
    home.reports.add("tuning", "films", {})
    with home.database.session() as session:
        session.execute(text("UPDATE reports SET report = '{]'"))
    with pytest.raises(DatabaseError, match="it is damaged"):
        home.reports.find()


@pytest.mark.parametrize(
    "url", ["tester:hidden-word@127.0.0.1:{}/recsys", "127.0.0.1:{}/?password=hidden-word"]
)
def test_an_unreachable_database_is_named_without_its_password(tmp_path, url):
    with pytest.raises(DatabaseError, match="refused") as caught:
        Home(tmp_path, f"postgresql://{url.format(free_port())}")
    assert "hidden-word" not in str(caught.value)


@pytest.mark.parametrize("url", ["mysql://127.0.0.1/recsys", "no address", "sqlite://"])
def test_other_addresses_are_refused(tmp_path, url):
    with pytest.raises(UserError, match="RECSYS_DATABASE_URL must be"):
        Home(tmp_path, url)
