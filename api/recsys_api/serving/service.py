"""One server process's state, and the threads that keep it in step with the database."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated

from fastapi import Depends, Request

from recsys_api.serving.experiments import RunningExperiment, Subject
from recsys_api.serving.jobs import Jobs
from recsys_api.serving.metrics import Metrics
from recsys_api.serving.registry import ModelRegistry
from recsys_api.serving.writer import EventWriter
from recsys_api.settings import Settings
from recsys_store.checked import Event
from recsys_store.database import DatabaseError
from recsys_store.expiry import expire
from recsys_store.exposures import Recorder
from recsys_store.home import Home
from recsys_store.patience import IN_SERVER
from recsys_store.scrubbing import scrub
from recsys_store.served_lists import is_recent
from recsys_store.tables import Bookmark
from recsys_store.workers import BEAT

log = logging.getLogger(__name__)

POLL = 0.2  # seconds between looks for a change
COUNTING_SHARE = 0.05  # of a core, at most, goes to counting events for trends and links
LONGEST_REST = 10  # seconds between two countings, even if they then take more than that share
FLUSH = 1  # seconds between writes of the lists shown in experiments
EXPIRY = 60  # seconds between deletions of old impressions, lists and tallies
RETRY = 10  # seconds between tries of a version that does not load


class Service:
    def __init__(self, home: Home, settings: Settings) -> None:
        self.home, self.settings = home, settings
        home.database.patience.lock = IN_SERVER
        self.worker = uuid.uuid4().hex[:12]
        self.metrics = Metrics()
        self.models = ModelRegistry(home, self.metrics)
        self.jobs = Jobs(home, self.worker)
        self.writer = EventWriter(home.events)
        self.recorder = Recorder(home.database)
        self.experiments: dict[Subject, RunningExperiment] = {}
        self._failing: set[Callable[[], None]] = set()  # the chores whose last try the database failed
        self._revision = Bookmark(-1)  # the one that is served
        self._refreshed_at = 0.0
        self._counting_due = 0.0
        self._following, self._stopping = threading.Lock(), threading.Event()

    @property
    def database_up(self) -> bool:
        return not self._failing

    @property
    def revision(self) -> int:
        return self._revision.id

    @contextmanager
    def running(self) -> Iterator[None]:
        self._follow()
        self._follow()  # a change made while the models loaded did not wait for this worker
        threads = [
            threading.Thread(target=self._repeat, args=chore, daemon=True)
            for chore in [
                (self._follow, POLL),
                (self._beat, BEAT.total_seconds()),
                (self._try_lock, BEAT.total_seconds()),
                (self.recorder.flush, FLUSH),
                (self.home.lists.flush, POLL),
                (self._expire, EXPIRY),
            ]
        ]
        for thread in threads:
            thread.start()
        log.info("worker %s is ready", self.worker)
        try:
            yield
        finally:
            self._stopping.set()
            self.jobs.stop()
            for thread in threads:
                thread.join()
            self.flush_exposures()
            with suppress(DatabaseError):
                self.home.workers.leave(self.worker)
                self.home.reports.fail_abandoned()

    async def store(self, events: Sequence[Event]) -> int:
        """How many were new, once they are on disk."""
        if recent := {each.list_id for each in events if each.list_id and is_recent(each.list_id)}:
            await self.home.lists.wait_for(recent)  # or they would be credited to none
        return await self.writer.write(events)

    def spread_changes(self) -> None:
        """Return when every worker serves the changes made so far."""
        self._follow()
        self.home.workers.wait()

    def spread_events(self) -> None:
        """Return when every worker has read the events so far, and written the lists that it served."""
        with self.home.database.revising():
            pass  # a worker reports a revision only after that
        self.spread_changes()

    def flush_exposures(self) -> None:
        with suppress(DatabaseError):  # they wait for the next try
            self.recorder.flush()
            self.home.lists.flush()

    def _follow(self) -> None:
        with self._following:
            revision = self.home.workers.latest()
            retry = not self.models.complete and time.monotonic() > self._refreshed_at + RETRY
            if revision != self._revision or retry:
                self._refresh(anew=not self.home.workers.still_holds(self._revision))
                self._catch_up()
                self._revision = revision
                self._refreshed_at = time.monotonic()
                with suppress(DatabaseError):  # it is read-only or full, which `_beat` reports
                    self.home.workers.beat(self.worker, revision.id)
            elif time.monotonic() >= self._counting_due:
                self._catch_up()
            else:
                self.home.showings.catch_up()

    def _catch_up(self) -> None:
        """Counting events takes a pass over the catalogue, so a large one is counted less often."""
        started = time.thread_time()
        self.models.catch_up()
        rest = (time.thread_time() - started) / COUNTING_SHARE
        self._counting_due = time.monotonic() + min(rest, LONGEST_REST)
        self.home.showings.catch_up()

    def _refresh(self, anew: bool) -> None:
        """An experiment ends before its versions are unloaded, and begins once they are loaded."""
        if anew:
            self.home.showings.catch_up(anew=True)
        found = [each for each in self.home.experiments.all() if each.running]
        running = [
            RunningExperiment(each, self.recorder, self.home.database, lambda: self.database_up)
            for each in found
        ]
        ids = [each.id for each in found]
        self.experiments = {subject: old for subject, old in self.experiments.items() if old.id in ids}
        pinned = (arm for each in found for arm in each.arms if arm.version)
        self.models.refresh([self.home.models.get(arm.model, arm.version) for arm in pinned], anew)
        self.experiments = {each.subject: each for each in running}
        self.flush_exposures()  # so that the result is whole when `stop` returns

    def _beat(self) -> None:
        self.home.workers.beat(self.worker, self.revision)
        self.home.reports.fail_abandoned()
        scrub(self.home.database)

    def _expire(self) -> None:
        with suppress(DatabaseError):  # or the database would count as down until the next try
            expire(self.home.database, self._stopping.is_set)

    def _try_lock(self) -> None:
        """Finds out whether writers get their turn. It may wait, so it is no part of the heartbeat."""
        with self.home.database.locked():
            pass

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        while not self._stopping.wait(seconds):
            try:
                chore()
                if self._failing == {chore}:
                    log.info("the database is back")
                self._failing.discard(chore)
            except DatabaseError as error:
                if self.database_up:
                    log.error("%s", error)
                self._failing.add(chore)
            except Exception:
                log.exception("a background chore failed")


async def _service(request: Request) -> Service:
    return request.app.state.service


TheService = Annotated[Service, Depends(_service)]
