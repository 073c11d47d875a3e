"""Real servers whose workers die, and whose database cannot be written to."""

import socket
import subprocess

import psutil
import pytest

from recsys_store.home import Home
from tests.servers import PROGRAM, environment, eventually, free_port, in_namespace, serving

BODY = {"ratings": [{"item_id": "1", "rating": 5}]}
# Each mounts a small disk at $2, with a copy of the home $1.
COPY = 'mount -t tmpfs -o size=8m none "$2"; cp -R "$1"/. "$2"'
DISKS = {
    "full": f'{COPY}; cat /dev/zero > "$2/filler" || true',
    "read-only": f'{COPY}; mount -o remount,ro "$2"',
}


def answers_but_stores_nothing(server):
    assert server.post("/v1/recommendations", json=BODY).json()["version"] == 2
    assert server.get("/v1/models").is_success
    assert server.post("/v1/users/ann/ratings", json=BODY).status_code == 503


@pytest.mark.parametrize("disk", DISKS)
def test_a_disk_that_takes_no_writes_is_named_at_the_start(home, tmp_path, disk):
    home.database.engine.dispose()
    (mounted := tmp_path / "disk").mkdir()
    command = [*in_namespace("mount", DISKS[disk], home.folder, mounted), PROGRAM, "serve"]
    command += ["--port", str(free_port())]
    variables = environment(home, RECSYS_HOME=str(mounted))
    ended = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and "recsys.db cannot be used" in ended.stderr and disk in ended.stderr


@pytest.mark.slow
def test_a_dead_worker_is_logged_and_replaced_whatever_the_database_does(tmp_path, postgres, stock):
    home = stock(Home(tmp_path, url := postgres.new_database()))
    with serving(home, 2, RECSYS_DATABASE_URL=f"{url}%20-cdefault_transaction_read_only%3Don") as server:
        children = psutil.Process(server.process.pid).children()
        worker = next(child for child in children if "spawn_main" in " ".join(child.cmdline()))
        postgres.stop()
        try:
            worker.kill()
            eventually(lambda: "A worker cannot start: the database" in server.log.read_text())
            assert server.post("/v1/recommendations", json=BODY).is_success
        finally:
            postgres.start()
        eventually(lambda: server.log.read_text().count("is ready") == 3)
        assert f"worker process {worker.pid} died with status -9" in server.log.read_text()
        answers_but_stores_nothing(server)

        with socket.create_connection(("127.0.0.1", server.base_url.port)) as nginx:
            nginx.sendall(b"GET /v1/models HTTP/1.0\r\nHost: 127.0.0.1:8000\r\nConnection: close\r\n\r\n")
            assert nginx.recv(12) == b"HTTP/1.1 403", "a bare proxy_pass adds no header"
    assert server.process.returncode == 0


def test_a_server_whose_workers_cannot_start_fails(home):
    with home.database.engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE catalogues")
    command = [PROGRAM, "serve", "--port", str(free_port()), "--workers", "2"]
    ended = subprocess.run(command, env=environment(home), capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and "catalogues" in ended.stderr and "could not start" in ended.stderr
