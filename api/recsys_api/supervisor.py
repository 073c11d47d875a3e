"""Keeps a server's worker processes running."""

import logging
import time
from socket import socket

from uvicorn import Config
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from recsys_meta.errors import UserError

log = logging.getLogger(__name__)

PAUSE = 5  # the least seconds between two replacements of one worker


class Supervisor(Multiprocess):
    """uvicorn's own stops the whole server, with status 0, when one replacement fails to start."""

    def __init__(self, config: Config, sockets: list[socket]) -> None:
        super().__init__(config, sockets)
        self._has_served = self._failed = False
        self._replaced_at: dict[int, float] = {}  # by place in `processes`

    def run(self) -> None:
        super().run()
        if self._failed:
            raise UserError("the server could not start: the log above has the cause")

    def keep_subprocess_alive(self) -> None:
        for place, worker in enumerate(self.processes):
            if self.should_exit.is_set():
                return
            worker.child_conn.close()  # or a check would wait out a worker that has just died
            if worker.is_alive(self.config.timeout_worker_healthcheck):
                self._has_served = self._has_served or worker.is_ready()
                continue
            worker.process.join(1)  # for its status, if it is on its way out
            if self.signal_queue:  # Ctrl+C reaches the workers too
                return
            if not self._has_served and (worker.exitcode or 0) > 0:
                self._failed = True
                self.should_exit.set()
            elif time.monotonic() > self._replaced_at.get(place, -PAUSE) + PAUSE:
                self._replace(place, worker)

    def _replace(self, place: int, worker: Process) -> None:
        fate = "does not answer" if worker.exitcode is None else f"died with status {worker.exitcode}"
        log.error("worker process %s %s: starting another", worker.pid, fate)
        worker.kill()
        worker.join()
        self.processes[place], self._replaced_at[place] = Process(self.config, self.sockets), time.monotonic()
        self.processes[place].start()
