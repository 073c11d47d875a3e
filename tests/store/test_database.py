import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, text

import recsys_migrations
import recsys_store
from recsys_meta.errors import UserError
from recsys_store.database import DatabaseError
from recsys_store.home import Home
from recsys_store.tables import Base
from tests.servers import free_port, needs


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


def test_nothing_needs_returning_which_sqlite_lacks_before_3_35(tmp_path, stock, monkeypatch):
    monkeypatch.setattr("sqlite3.dbapi2.sqlite_version_info", (3, 34, 1))  # RHEL 9's
    home, statements = Home(tmp_path), []
    event.listen(home.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    stock(home).models.delete("main")
    home.datasets.delete("films")
    assert statements and "RETURNING" not in " ".join(statements)
    packages = (Path(package.__file__).parent for package in (recsys_store, recsys_migrations))
    assert not [path for each in packages for path in each.rglob("*.py") if ".returning(" in path.read_text()]


def test_pgbouncer_may_pool_by_transaction(tmp_path, pgbouncer, stock):
    homes = [stock(Home(tmp_path, pgbouncer)), Home(tmp_path, pgbouncer)]
    for number in range(12):  # the driver would prepare a statement at its sixth use
        for home in homes:
            home.items.put("films", "new", {"title": str(number)})
            assert home.models.get().version == 2


def test_a_process_keeps_to_a_few_connections(tmp_path, postgres):
    database = Home(tmp_path, postgres.new_database()).database

    def backend(_):
        with database.session() as session:
            return session.scalar(text("SELECT pg_backend_pid() FROM pg_sleep(0.05)"))

    with ThreadPoolExecutor(20) as threads:
        assert len(set(threads.map(backend, range(40)))) <= 5


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
def test_sqlite_on_a_network_share_is_refused(tmp_path, monkeypatch, kind):
    kinds = {"/": "ext4", tmp_path / "share": kind, tmp_path / "share" / "local": "xfs"}
    mounts = [SimpleNamespace(mountpoint=str(path), fstype=kind) for path, kind in kinds.items()]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    with pytest.raises(UserError, match=r"network share.*postgresql://"):
        Home(tmp_path / "share" / "home")
    assert not list(tmp_path.rglob("recsys.db*"))
    Home(tmp_path / "share" / "home", f"sqlite:///{tmp_path}/recsys.db")
    Home(tmp_path / "share" / "local")
    Home(tmp_path / "shared-by-name")


def test_following_a_change_reads_two_versions_and_no_card(tmp_path, stock, popular):
    home = stock(Home(tmp_path))
    home.models.publish(popular, "main")
    with home.database.session() as session:
        session.execute(text("UPDATE model_versions SET card = 'not JSON'"))
    assert [version.version for version in home.models.servable()] == [2, 3]


def test_the_manuals_backup_restores_a_home_that_is_in_use(tmp_path, stock, films, personal):
    needs(shutil.which("sqlite3"), "sqlite3")
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text("utf-8")
    commands = re.search(r"## Backups.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    in_use = stock(Home(tmp_path / ".recsys"))
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True)
    in_use.models.delete("main")
    restored = Home(tmp_path / "backup")
    assert restored.models.load(restored.models.get()).recommend(["1"]) == personal.recommend(["1"])
    assert restored.datasets.load("films").ratings == films.ratings
