"""Takes up the renewals that are due or asked for, one at a time. `serve` has one, and `trainer` is one.

It only keeps watch, and imports nothing heavy: each run has a process of its own, `recsys_cli.run`.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Annotated

import psutil
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from recsys_meta.errors import ConflictError, UserError, describe
from recsys_store.database import DatabaseError
from recsys_store.home import VARIABLES, Home
from recsys_store.renewals import Lease, Outcome
from recsys_store.workers import BEAT

log = logging.getLogger(__name__)

NEEDED = "torch", "duckdb", "pandas", "onnxscript"  # of what a server can do without
POLL = 0.25  # seconds between looks for a run, and at one that is under way


class Limits(BaseSettings):
    """Of one run. Each is read from the variable RECSYS_RENEWAL_ + its name in capitals."""

    model_config = SettingsConfigDict(env_prefix="RECSYS_RENEWAL_", env_ignore_empty=True)

    hours: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 12
    threads: Annotated[int, Field(ge=1)] | None = None


def missing_package() -> str | None:
    try:
        return next((name for name in NEEDED if not find_spec(name)), None)
    except ImportError as error:  # an import hook forbids it
        return error.name or "a package for training"


class Trainer:
    def __init__(self, home: Home, share_of_cores: float) -> None:
        try:
            self._limits = Limits()
        except ValidationError as error:
            raise UserError(f"a RECSYS_RENEWAL_ variable is wrong ({describe(error)})") from None
        self._threads = self._limits.threads or max(int(share_of_cores * _cores()), 1)
        self._home, self._id = home, uuid.uuid4().hex[:12]
        self._next_beat = 0.0
        self._stopping = threading.Event()

    @contextmanager
    def in_background(self) -> Iterator[None]:
        with suppress(DatabaseError):  # so that the server's first request finds it
            self._beat()
        thread = threading.Thread(target=self.work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join(BEAT.total_seconds())

    def work(self) -> None:
        """Until it is stopped."""
        while not self._stopping.wait(POLL):
            try:
                if self._beat():
                    self._home.schedules.queue_due()
                if lease := self._home.renewals.take_next():
                    self._carry_out(lease)
            except DatabaseError:  # which a server reports
                self._stopping.wait(BEAT.total_seconds())
            except Exception:
                log.exception("the trainer failed, and goes on")
                self._stopping.wait(BEAT.total_seconds())

    def _beat(self) -> bool:
        """Give a sign of life, if it is time for one."""
        if time.monotonic() < self._next_beat:
            return False
        self._next_beat = time.monotonic() + BEAT.total_seconds()
        self._home.renewals.announce_trainer(self._id)
        return True

    def _carry_out(self, lease: Lease) -> None:
        """The process records its own outcome. If it could not, the run is marked as failed here."""
        dataset = self._home.renewals.get(lease.run_id).dataset
        log.info("renewing %s", dataset)
        try:
            with self._start(lease) as process:
                try:
                    cause = self._watch(process, lease)
                finally:
                    process.kill()
        except OSError as error:
            cause = f"its process could not start ({error})"
        if cause is None:
            return
        lease.end(Outcome(status="failed", reasons=[cause]))
        with suppress(UserError):  # the dataset was deleted
            run = self._home.renewals.get(lease.run_id)
            level = logging.WARNING if run.status in ("held back", "failed") else logging.INFO
            log.log(level, "renewal of %s: %s", dataset, "; ".join([run.status, *run.reasons]))

    def _start(self, lease: Lease) -> subprocess.Popen[bytes]:
        """Nothing is written to its input, which closes when this process ends, however it does."""
        variables = {name: value or "" for name, value in zip(VARIABLES, self._home.arguments, strict=True)}
        variables |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(self._threads))
        # -P: no file in the working folder may hide a package.
        command = [sys.executable, "-P", "-m", "recsys_cli.run", str(lease.run_id), str(lease.attempt)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | variables)

    def _watch(self, process: subprocess.Popen[bytes], lease: Lease) -> str | None:
        """Keep the lease. Returns why the run failed, if it has no outcome; None leaves it to another."""
        deadline = time.monotonic() + self._limits.hours * 3_600
        while process.poll() is None:
            if self._stopping.wait(POLL):
                return None
            if time.monotonic() > deadline:
                return f"it took over {self._limits.hours:g} hours: raise RECSYS_RENEWAL_HOURS"
            try:
                with suppress(DatabaseError):
                    if self._beat():
                        lease.confirm()
            except ConflictError as error:
                return str(error)
        if process.returncode == -signal.SIGKILL:
            return "its process was killed, as happens when memory runs short"
        return f"its process ended with status {process.returncode}: see the server's log"


def _cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
