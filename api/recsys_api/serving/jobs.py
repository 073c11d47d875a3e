"""Evaluations and tests of drafts run one after another, each in a process of its own: `evaluator`."""

import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from recsys_api.settings import MOST_JOBS
from recsys_meta.inference.placement import Placement
from recsys_meta.storage import Record
from recsys_store.database import DatabaseError
from recsys_store.home import Home
from recsys_store.reports import ABANDONED
from recsys_store.tables import ModelVersion, ReportKind, StoredReport

LONGEST = 3_600  # seconds for one evaluation


class Draft(Record):
    name: str
    placement: Placement


class EvaluationJob(Record):
    """What the evaluator reads from its standard input."""

    home: tuple[str, str | None, str | None]
    report_id: int
    episodes: list[str]  # each a `PostedEpisode` as JSON; none to score the report's dataset
    draft: Draft | None  # to test in place of a model


class Jobs:
    def __init__(self, home: Home, worker: str) -> None:
        self._home, self._worker = home, worker
        self._thread, self._stopping = ThreadPoolExecutor(1, "jobs"), threading.Event()

    def start(
        self, version: ModelVersion, dataset: str, episodes: list[str], draft: Draft | None = None
    ) -> StoredReport:
        kind: ReportKind = "draft" if draft else "evaluation"
        queued = self._home.reports.queue(version, dataset, self._worker, MOST_JOBS, kind)
        job = EvaluationJob(home=self._home.arguments, report_id=queued.id, episodes=episodes, draft=draft)
        self._thread.submit(self._run, queued.id, job.model_dump_json().encode())
        return queued

    def stop(self) -> None:
        self._stopping.set()
        self._thread.shutdown(cancel_futures=True)

    def _run(self, report_id: int, job: bytes) -> None:
        """The evaluator stores its own result. If it could not, the job is marked as failed here."""
        try:
            cause = self._evaluate(job)
        except OSError as error:
            cause = f"the evaluation's process failed: {error}"
        while True:
            try:
                return self._home.reports.fail(report_id, cause)
            except DatabaseError:
                if self._stopping.wait(1):
                    return

    def _evaluate(self, job: bytes) -> str:
        deadline = time.monotonic() + LONGEST
        # -P: no file in the working folder may hide a package.
        command = [sys.executable, "-P", "-m", "recsys_api.serving.evaluator"]
        with tempfile.TemporaryFile() as file:  # writing to a pipe would wait for the process, without limit
            file.write(job)
            file.seek(0)
            process = subprocess.Popen(command, stdin=file, start_new_session=True)
        with process:
            while process.poll() is None:
                if (stopping := self._stopping.wait(0.1)) or time.monotonic() > deadline:
                    process.kill()
                    return (
                        ABANDONED if stopping else f"it took over {LONGEST:,} s: use `recsys-meta evaluate`"
                    )
        return f"the evaluation's process ended with status {process.returncode}: see the server's log"
