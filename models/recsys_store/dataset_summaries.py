"""Datasets and their renewals, as the server and the command line show them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from recsys_meta.schema import UNKNOWN_ITEM, Manifest
from recsys_store.home import Home
from recsys_store.renewals import Run
from recsys_store.schedules import DAY, Schedule
from recsys_store.tables import StoredDataset, now

MOST_UNKNOWN = 0.1  # the share of posted events whose items may be missing without a word
NO_TRAINER = (
    "no server can train: run `recsys-meta trainer`, or a server, where all of recsys-meta is installed"
)


class LiveModel(BaseModel, from_attributes=True):
    name: str
    version: int
    method: str


class RenewalSummary(BaseModel):
    running: Run | None = Field(description="The run that is under way, or else one that waits.")
    last: Run | None = Field(description="The last that has ended.")
    next_at: datetime | None = Field(description="At the latest. Null if `renew` is off or nobody can train.")
    can_train: bool = Field(description="Whether any server or trainer takes up runs.")
    attention: list[str] = Field(description="What needs a person. Empty if all is well.")


class DatasetSummary(Schedule):
    name: str
    origin: Literal["posted", "etl"]
    scale: str | None = Field(description='As in "1:5". Null for purchases or clicks.')
    events: int = Field(description="When it was last built.")
    users: int = Field(description="When it was last built.")
    items: int = Field(description="When it was last built or, if they are posted, now.")
    new_events: int = Field(description="Stored since then. Lists use them already.")
    built_at: datetime
    models: list[LiveModel]
    renewal: RenewalSummary


def summarize_dataset(home: Home, stored: StoredDataset) -> DatasetSummary:
    manifest = Manifest.model_validate(stored.manifest)
    live = [each for each in home.models.servable() if each.live and each.dataset == stored.name]
    return DatasetSummary(
        name=stored.name,
        origin="posted" if manifest.is_posted else "etl",
        scale=manifest.scale and f"{manifest.scale.low:g}:{manifest.scale.high:g}",
        events=manifest.ratings,
        users=manifest.users,
        items=home.items.count_offered(stored.name) if manifest.is_posted else manifest.items,
        new_events=home.schedules.events_after(stored.name, stored.last_event),
        built_at=stored.created_at,
        models=list(map(LiveModel.model_validate, live)),
        renewal=summarize_renewal(home, stored),
        **dict(home.schedules.get(stored.name)),
    )


def summarize_renewal(home: Home, stored: StoredDataset) -> RenewalSummary:
    runs, can_train = home.renewals.of_dataset(stored.name), home.renewals.can_train()
    is_on = home.schedules.get(stored.name).renew
    unfinished = sorted((run for run in runs if not run.ended_at), key=lambda run: run.status != "running")
    ended = sorted((run for run in runs if run.ended_at), key=lambda run: run.ended_at or now())
    summary = RenewalSummary(
        running=unfinished[0] if unfinished else None,
        last=ended[-1] if ended else None,
        next_at=max(home.schedules.due_at(stored, runs), now()) if is_on and can_train else None,
        can_train=can_train,
        attention=[],
    )
    summary.attention = list(_troubles(stored, summary, is_on))
    return summary


def _troubles(stored: StoredDataset, renewal: RenewalSummary, is_on: bool) -> Iterator[str]:
    manifest, last, running = Manifest.model_validate(stored.manifest), renewal.last, renewal.running
    if last and last.ended_at and last.ended_at < stored.created_at:  # somebody has run `etl` since
        last = None
    if not renewal.can_train and (is_on or (running and running.status == "waiting")):
        yield f"It is not renewed, since {NO_TRAINER}."
    if last and last.status == "held back":
        yield (
            f"The last renewal was held back: {'; '.join(last.reasons)}. If this is as it should be: "
            f"POST /v1/datasets/{manifest.name}/renew?force=true"
        )
    if last and last.status == "failed":
        yield f"The last renewal failed: {'; '.join(last.reasons)}."
    if running and running.started_at and now() - running.started_at > DAY:
        yield "A renewal has run for over a day, and no other can start: see whether it hangs."
    unknown = manifest.dropped.get(UNKNOWN_ITEM)
    if manifest.is_posted and unknown and unknown.rows > MOST_UNKNOWN * manifest.rows_read:
        yield (
            f"Events of items that the catalogue lacks: {unknown.rows:,} of {manifest.rows_read:,}. "
            "They count once you add those items with PUT /v1/items."
        )
