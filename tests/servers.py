"""Real servers on loopback, started and stopped by the tests: PostgreSQL, an S3 stand-in, and our own."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import psycopg
import pytest

from recsys_meta import train
from recsys_store.home import VARIABLES, Home

PROGRAM = Path(sys.executable).with_name("recsys-meta")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check, seconds=90, pause=0.05):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(pause)
    return result


def needs(found, name):
    """Skip without a program, except in CI, which must have it."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def in_namespace(kind, script, *arguments):
    """The start of a command that runs in a `net` or `mount` namespace of its own, after a shell script."""
    unshare = ["unshare", "--map-root-user", "--mount", f"--{kind}"]
    if not shutil.which("unshare") or subprocess.call([*unshare, "true"]):
        pytest.skip("needs Linux namespaces")
    return [*unshare, "sh", "-ec", f'{script}; shift {len(arguments)}; exec "$@"', "sh", *arguments]


def offline():
    """Only loopback, and none of the sockets in /run through which the system would look a name up."""
    return in_namespace("net", "ip link set lo up; mount -t tmpfs none /run")


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.numbers = itertools.count()
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "-D", "data", "-U", "tester", "--auth=trust", "--no-sync", "-E", "UTF8")

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def new_database(self):
        """An empty schema, which is far quicker to make than a database."""
        url, name = f"postgresql://tester@127.0.0.1:{self.port}/postgres", f"test{next(self.numbers)}"
        with psycopg.connect(url) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"


@pytest.fixture(scope="session")
def postgres():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    programs = Path(needs(initdb, "PostgreSQL")).resolve().parent
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to the postgres user
        cluster = Postgres(programs, folder)
        cluster.start()
        yield cluster
        cluster.stop()


@pytest.fixture
def pgbouncer(postgres):
    """The address of an empty database behind PgBouncer, whose transactions take turns on two sessions."""
    program = needs(shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "PgBouncer")
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE pooled{(port := free_port())}")
    settings = Path(postgres.folder, "pgbouncer.ini")
    settings.write_text(
        f"[databases]\nrecsys = host=127.0.0.1 port={postgres.port} dbname=pooled{port} user=tester\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    with subprocess.Popen([program, "--quiet", settings], user=postgres.user) as process:
        try:
            eventually(lambda: listens(port), seconds=10)
            yield f"postgresql://tester@127.0.0.1:{port}/recsys"
        finally:
            process.kill()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None


@pytest.fixture
def bucket(monkeypatch):
    """The address of an empty bucket. The variables keep the AWS client on loopback."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    httpx.put(f"http://127.0.0.1:{port}/bucket{port}", trust_env=False).raise_for_status()
    yield f"s3://bucket{port}/recsys"
    server.stop()


@pytest.fixture(scope="session")
def films(dataset):
    """The shared dataset, under the name that the homes below give it."""
    return replace(dataset, manifest=dataset.manifest.model_copy(update={"name": "films"}))


@pytest.fixture(scope="session")
def popular(films):
    return train(films, "popular", refit=False)


@pytest.fixture(scope="session")
def personal(films):
    """A model whose lists follow the user's taste."""
    return train(films, "mf")


@pytest.fixture
def stock(films, popular, personal):
    """Fills a home: the dataset `films`, and the model `main`, whose second version is live."""

    def fill(home):
        home.datasets.publish(films, "films")
        home.models.publish(popular, "main")
        home.models.publish(personal, "main")
        return home

    return fill


@pytest.fixture
def home(tmp_path, stock):
    return stock(Home(tmp_path / "home"))


def environment(home, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RECSYS_")}
    own = {name: value for name, value in zip(VARIABLES, home.arguments, strict=True) if value}
    return kept | own | variables


class Server(httpx.Client):
    """A client of one `recsys-meta serve`, which leads a process group of its own."""

    def __init__(self, home, workers, wrapper, variables):
        port = free_port()
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False)
        self.log = home.folder / f"{port}.log"
        command = [*wrapper, PROGRAM, "serve", "--port", str(port), "--workers", str(workers)]
        with self.log.open("w") as log:
            options = {"env": environment(home, **variables), "stderr": log, "start_new_session": True}
            self.process = subprocess.Popen(command, **options)

    def answers(self):
        with suppress(httpx.TransportError):
            return self.get("/healthz").is_success

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def serving(home, workers=1, wrapper=(), **variables):
    """Yields a client once every worker has started."""
    server = Server(home, workers, wrapper, variables)
    try:
        eventually(lambda: server.log.read_text().count("is ready") == workers or server.process.poll())
        assert server.process.poll() is None, server.log.read_text()
        eventually(server.answers)
        yield server
    finally:
        server.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.process.wait(30)
        server.kill()
        server.close()
