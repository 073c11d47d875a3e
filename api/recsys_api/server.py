"""Runs the application under uvicorn."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import uvicorn
from pydantic import ValidationError
from starlette.types import ASGIApp

from recsys_api.http.access import is_loopback
from recsys_api.http.protocol import HttpProtocol
from recsys_api.settings import Settings
from recsys_api.supervisor import Supervisor
from recsys_meta.errors import UserError, describe
from recsys_meta.printing import printable
from recsys_meta.progress import console
from recsys_store.home import VARIABLES, Home

APP = "recsys_api.server:worker_app"
MEMORY = "/dev/shm"
GRACE = 20  # seconds for the requests under way when the server is told to stop
NO_MODEL_YET = """This home has no model yet. To start with nothing, and then send it items and events:
  recsys-meta init shop    or    curl {url}/v1/datasets -d '{{"name": "shop"}}'
If you have a log of events, the first model that `recsys-meta etl` and `train` make goes live here."""


class PlainFormatter(logging.Formatter):
    """An error may quote users' text."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": PlainFormatter, "fmt": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"recsys_api": {"level": "INFO"}, "recsys_cli": {"level": "INFO"}},
}


def serve(
    home: Home,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    beside: AbstractContextManager[Any] | None = None,
) -> None:
    """Until interrupted. `beside` is entered once the settings and the address have passed."""
    settings = _checked_settings(host)
    check_address(host, port)
    # Workers are new processes, which learn of the home from the environment.
    os.environ.update({name: value or "" for name, value in zip(VARIABLES, home.arguments, strict=True)})
    address = f"[{host}]" if ":" in host else host
    console.print(f"Serving {home.folder} at http://{address}:{port} (the API is at /docs). Ctrl+C stops it.")
    if home.models.default() is None:
        console.print(NO_MODEL_YET.format(url=f"{address}:{port}"))
    with beside or nullcontext():
        _run(host, port, workers, settings)


def _run(host: str, port: int, workers: int, settings: Settings) -> None:
    options: dict[str, Any] = {
        "factory": True,
        "host": host,
        "port": port,
        "workers": workers,
        "lifespan": "on",
        "http": HttpProtocol,
        "ws": "none",
        "log_config": LOGGING,
        "access_log": False,  # its lines would hold user ids
        "server_header": False,
        "proxy_headers": settings.public_key is not None,  # only the rate limit needs a client's address
        "timeout_graceful_shutdown": GRACE,
        "timeout_worker_healthcheck": 10,  # loading a large model can hold a worker up
    }
    if workers == 1:
        return uvicorn.run(APP, **options)
    in_memory = MEMORY if os.access(MEMORY, os.W_OK) else None  # a full disk would kill a worker that counts
    with tempfile.TemporaryDirectory(prefix="recsys-metrics-", dir=in_memory) as shared:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        config = uvicorn.Config(APP, **options)
        Supervisor(config, [config.bind_socket()]).run()


def worker_app() -> ASGIApp:
    from recsys_api.app import create_app

    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=[parent], daemon=True).start()
    try:
        app = create_app(Home.from_environment(), Settings())
    except (UserError, OSError) as error:
        sys.exit(f"A worker cannot start: {error}")
    gc.freeze()  # the collector need not walk the imported modules while requests wait
    gc.set_threshold(20_000)  # nor run in the middle of each batch
    # A request gives up the GIL many times, and each time a busy thread would keep it for 5 ms.
    sys.setswitchinterval(0.0005)
    return app


def _stop_after(parent: multiprocessing.process.BaseProcess) -> None:
    """A worker whose supervisor was killed would hold the port for ever."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _checked_settings(host: str) -> Settings:
    try:
        settings = Settings()
    except ValidationError as error:
        raise UserError(f"a RECSYS_ variable is wrong ({describe(error)})") from None
    if not is_loopback(host) and not any(settings.keys):
        raise UserError(
            f"other machines can reach {host!r}, so it needs keys: set RECSYS_API_KEY and RECSYS_ADMIN_KEY, "
            "each to the output of `openssl rand -hex 24`"
        )
    return settings


def check_address(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UserError(f"cannot listen on {host}:{port} ({cause}): use another --port or --host") from None
