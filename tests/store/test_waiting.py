"""Writers take turns, and none waits for ever for a process that has stopped."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta

import psutil
import pytest
from sqlalchemy import text

from recsys_store.database import Database, DatabaseError
from recsys_store.home import Home
from recsys_store.workers import alive
from tests.servers import eventually

CHANGE = "UPDATE state SET revision = revision + 1"
CHECKPOINT_LOCK = 121  # its byte in SQLite's -shm file: see sqlite.org/walformat.html


@contextmanager
def process(url, script):
    """Runs a script that has a `database`."""
    start = f"import os, signal, recsys_store.database as d\ndatabase = d.Database({url!r})\n"
    with subprocess.Popen([sys.executable, "-c", start + script]) as child:
        try:
            yield child
        finally:
            child.kill()


def impatient(url):
    database = Database(url)
    database.patience.lock = 0.3
    return database


def can_write(database):
    try:
        with database.revising():
            return True
    except DatabaseError:
        return False


def revision(database):
    with database.session() as session:
        return session.scalar(text("SELECT revision FROM state"))


@pytest.fixture(params=["direct", "pgbouncer"])
def postgres_url(request, postgres):
    return postgres.new_database() if request.param == "direct" else request.getfixturevalue("pgbouncer")


def test_writers_go_on_without_one_that_stopped_in_the_middle_of_a_batch(postgres_url):
    database = impatient(postgres_url)
    script = f"""
with database.raw() as (connection, execute):
    execute(database.lock, ())
    with connection.pipeline():
        execute({CHANGE + " RETURNING id"!r}, ()).fetchall()
        os.kill(os.getpid(), signal.SIGSTOP)
"""
    with process(postgres_url, script) as child:
        os.waitpid(child.pid, os.WUNTRACED)
        assert revision(database) == 0
        eventually(lambda: can_write(database), seconds=20)
    assert revision(database) == 1, "the stopped one's change is rolled back"


def test_a_silent_transaction_gives_up_its_rows(postgres_url):
    silent, other = impatient(postgres_url), impatient(postgres_url)
    with pytest.raises(DatabaseError), silent.session() as session:
        session.execute(text(CHANGE))
        eventually(lambda: can_write(other), seconds=20)
    assert revision(silent) == 1


def test_writers_that_wait_leave_connections_for_readers(postgres):
    holder = Database(url := postgres.new_database())
    database = Database(url)
    with ThreadPoolExecutor(20) as threads:
        with holder.locked() as session:
            writes = [threads.submit(can_write, database) for _ in range(20)]
            eventually(lambda: session.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted")))
            assert [revision(database) for _ in range(50)] == [0] * 50
        assert all(write.result() for write in writes)


def test_a_postgresql_that_does_not_answer_is_given_up(postgres):
    database = impatient(postgres.new_database())
    with pytest.raises(DatabaseError), database.session() as session:
        backend = psutil.Process(session.scalar(text("SELECT pg_backend_pid()")))
        backend.suspend()
        try:
            session.execute(text("SELECT 1"))
        finally:
            backend.resume()
    assert can_write(database)


@pytest.mark.parametrize("isolation", [r"repeatable%5C%20read", "serializable"])
def test_a_retry_counts_once_whatever_the_default_isolation(tmp_path, postgres, stock, isolation):
    url = f"{postgres.new_database()}%20-cdefault_transaction_isolation%3D{isolation}"
    home = stock(Home(tmp_path, url))
    with ThreadPoolExecutor(2) as threads:
        with home.database.locked() as session:  # both begin before either can store
            sent = [threads.submit(home.users.rate, "films", "ann", {"1": 5}) for _ in range(2)]
            eventually(lambda: session.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted")) == 2)
        for each in sent:
            each.result()
    assert len(home.users.events("films", "ann", 10)) == 1


def test_nothing_is_written_to_sqlite_during_an_automatic_checkpoint(tmp_path):
    url = f"sqlite:///{tmp_path}/recsys.db"
    script = """
while True:
    with database.session() as session:
        session.execute(d.text("UPDATE state SET default_model = hex(randomblob(3000000))"))
"""

    def stop_in_checkpoint():
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        try:
            fcntl.lockf(locks, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, CHECKPOINT_LOCK)
        except OSError:
            return True
        fcntl.lockf(locks, fcntl.LOCK_UN, 1, CHECKPOINT_LOCK)
        child.send_signal(signal.SIGCONT)

    database = impatient(url)
    with process(url, script) as child, (tmp_path / "recsys.db-shm").open("rb") as locks:
        eventually(stop_in_checkpoint)
        assert not can_write(database)
        assert revision(database) == 0
        child.kill()
        eventually(lambda: can_write(database))


def test_erasure_makes_no_checkpoint_during_a_write(tmp_path):
    from recsys_store.scrubbing import scrub

    home = Home(tmp_path)
    with home.database.session() as session:
        session.execute(text("INSERT INTO deletions (dataset, user_id, in_log) VALUES ('films', 'ann', 1)"))
    with ThreadPoolExecutor(1) as thread:
        with home.database.locked():
            size = (tmp_path / "recsys.db").stat().st_size
            scrubbed = thread.submit(scrub, home.database)
            time.sleep(0.3)
            assert (tmp_path / "recsys.db").stat().st_size == size
        assert scrubbed.result()
    assert (tmp_path / "recsys.db").stat().st_size > size


def test_a_worker_that_does_not_follow_is_named(tmp_path, database_url, monkeypatch):
    monkeypatch.setattr("recsys_store.workers.PATIENCE", 0.1)
    workers = Home(tmp_path, database_url).workers
    workers.beat("quick", workers.revision())
    workers.beat("slow", workers.revision() - 1)
    with pytest.raises(TimeoutError, match=r"is stored.*yet: slow\."):
        workers.wait()


def test_a_worker_is_alive_whatever_its_own_clock_says(tmp_path, database_url, monkeypatch):
    class SlowClock(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) - timedelta(minutes=1)

    def living():
        with home.database.session() as session:
            return list(session.scalars(alive()))

    home = Home(tmp_path, database_url)
    with monkeypatch.context() as patch:
        patch.setattr("recsys_store.tables.datetime", SlowClock)
        home.workers.beat("slow", 0)
    assert living() == ["slow"]
    monkeypatch.setattr("recsys_store.workers.SILENCE", timedelta(seconds=0.2))
    eventually(lambda: not living(), seconds=5)
