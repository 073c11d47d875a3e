"""Whether the servers renew a dataset by themselves, with which options, and when its next run is due."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import func, select

from recsys_meta.errors import UserError
from recsys_store.database import Database
from recsys_store.datasets import Datasets
from recsys_store.renewals import Renewals, Run
from recsys_store.tables import StoredDataset, StoredEvent, StoredSchedule, now

DAY = timedelta(days=1)
FEWEST_NEW_EVENTS = 100  # that bring a run forward
SHORTEST_REST = timedelta(seconds=10)  # before a run that is brought forward
FIRST_RETRY = timedelta(minutes=1)
RETRY_GROWTH = 4  # with each further failure, up to a day
MOST_DAYS = 36_500


class Schedule(BaseModel):
    """All but `renew` are the options of `nightly`, for the runs that a server does."""

    model_config = ConfigDict(extra="forbid")

    renew: bool = Field(False, description="Daily, and sooner while the data still doubles quickly.")
    with_stored: bool = Field(True, description="Add the service's events.")
    keep_versions: int = Field(5, ge=1, lt=2**31, description="Of each model, besides those in use.")
    archive_after: int = Field(30, ge=0, le=MOST_DAYS, description="Days until events leave the database.")
    forget_after: int | None = Field(None, ge=1, le=MOST_DAYS, description="Days until they are deleted.")


@dataclass(frozen=True)
class Schedules:
    database: Database
    datasets: Datasets
    renewals: Renewals

    def get(self, dataset: str) -> Schedule:
        with self.database.session() as session:
            stored = session.get(StoredSchedule, dataset)
        return Schedule.model_validate(stored.settings if stored else {})

    def change(self, dataset: str, **settings: Any) -> None:
        """Only those that are named.

        Example:
            home.schedules.change("shop", renew=True)
        """
        if self.datasets.get(dataset).manifest.get("is_posted") and settings.get("with_stored") is False:
            raise UserError(f"{dataset} has only stored events, so it cannot do without them", "with_stored")
        with self.database.locked() as session:
            stored = session.get(StoredSchedule, dataset) or StoredSchedule(dataset=dataset, settings={})
            stored.settings = Schedule.model_validate(stored.settings | settings).model_dump()
            session.add(stored)

    def queue_due(self) -> None:
        with self.database.session() as session:
            wanted = [
                each.dataset for each in session.scalars(select(StoredSchedule)) if each.settings["renew"]
            ]
        for stored in filter(None, map(self.datasets.find, wanted)):
            runs = self.renewals.of_dataset(stored.name)
            if all(run.ended_at for run in runs) and self.due_at(stored, runs) <= now():
                self.renewals.schedule(stored.name, after=runs[0] if runs else None)

    def due_at(self, dataset: StoredDataset, runs: list[Run]) -> datetime:
        """When the run after these, of which the newest comes first, is to start."""
        if not runs:
            rested = dataset.created_at + SHORTEST_REST
            return rested if self._has_doubled(dataset, None) else dataset.created_at + DAY
        last = runs[0]
        started, ended = last.started_at or now(), last.ended_at or now()
        if failures := len(list(takewhile(lambda run: run.status == "failed", runs))):
            return ended + min(FIRST_RETRY * RETRY_GROWTH ** min(failures - 1, 10), DAY)
        # Training then takes at most half of the time.
        rested = ended + max(ended - started, SHORTEST_REST)
        return rested if self._has_doubled(dataset, last) else max(started + DAY, rested)

    def _has_doubled(self, dataset: StoredDataset, last: Run | None) -> bool:
        """Since the last run, whatever came of it."""
        needed = max(dataset.manifest["ratings"], last.stored_events if last else 0, FEWEST_NEW_EVENTS)
        after = max(dataset.last_event, last.last_event if last else 0)
        with self.database.session() as session:
            in_all_datasets = (session.scalar(select(func.max(StoredEvent.id))) or 0) - after
        return in_all_datasets >= needed and self.events_after(dataset.name, after) >= needed

    def events_after(self, dataset: str, event_id: int) -> int:
        """Those that a model can learn from."""
        # Joining the name to nothing keeps the planner from the indexes that begin with it.
        later = StoredEvent.id > event_id, StoredEvent.dataset + "" == dataset, ~StoredEvent.is_private
        with self.database.session() as session:
            return session.scalar(select(func.count()).where(*later)) or 0
