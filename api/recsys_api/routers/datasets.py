"""Datasets: starting an empty one, and renewing any."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from recsys_api.http.access import Level, Policy
from recsys_api.schemas import STORABLE, Body, Name
from recsys_api.serving.service import TheService
from recsys_api.settings import LONGEST_KIND, MOST_CELLS
from recsys_meta.roles import RoleName
from recsys_store.dataset_summaries import NO_TRAINER, DatasetSummary, summarize_dataset
from recsys_store.home import Home
from recsys_store.renewals import Run
from recsys_store.schedules import Schedule
from recsys_store.starting import start_empty

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

POLL = 0.25  # seconds between looks at a run that is waited for

Kind = Annotated[str, Field(max_length=LONGEST_KIND, pattern=STORABLE)]


class NewDataset(Body):
    name: Name = Field(description="Also that of its model.")
    scale: str | None = Field(
        None,
        max_length=100,
        description='The lowest and highest rating, as in "1:5". Leave it out for purchases or clicks.',
    )
    renew: bool = Field(True, description="Daily, and sooner while the data still doubles quickly.")
    roles: dict[Kind, RoleName] = Field(
        {}, max_length=MOST_CELLS, description="By kind of event, in place of the usual role."
    )


class DatasetList(BaseModel):
    datasets: list[DatasetSummary]


class RunList(BaseModel):
    renewals: list[Run]


@router.get("")
@Policy(Level.API)
def list_datasets(service: TheService) -> DatasetList:
    home = service.home
    return DatasetList(datasets=[summarize_dataset(home, stored) for stored in home.datasets.all()])


@router.post("", status_code=201)
@Policy(Level.ADMIN)
def create_dataset(body: NewDataset, service: TheService) -> DatasetSummary:
    """An empty dataset that takes items and events, and answers, on every worker at once."""
    start_empty(service.home, body.name, body.scale, body.renew, body.roles)
    service.spread_changes()
    return read_dataset(body.name, service)


@router.get("/{name}")
@Policy(Level.API)
def read_dataset(name: Name, service: TheService) -> DatasetSummary:
    """With its last renewal, the next, and anything that needs a person."""
    return summarize_dataset(service.home, service.home.datasets.get(name))


@router.patch("/{name}")
@Policy(Level.ADMIN)
def change_schedule(name: Name, body: Schedule, service: TheService) -> DatasetSummary:
    """Change only what is named."""
    service.home.schedules.change(name, **body.model_dump(exclude_unset=True))
    return read_dataset(name, service)


@router.post("/{name}/renew", responses={202: {"model": Run, "description": "It has not ended yet."}})
@Policy(Level.ADMIN)
async def renew_dataset(
    name: Name,
    service: TheService,
    response: Response,
    wait: Annotated[bool, Query(description="Reply once it has ended, and every worker serves it.")] = False,
    force: Annotated[bool, Query(description="Go live whatever the checks say.")] = False,
) -> Run:
    """Do now what `recsys-meta nightly` does, in a process of its own. `status` says how it ended."""
    home = service.home
    run = await run_in_threadpool(_request, home, name, force)
    while wait and not run.ended_at:
        await asyncio.sleep(POLL)
        run = await run_in_threadpool(_progress, home, run)
    response.status_code = 200 if run.ended_at else 202
    return run


@router.get("/{name}/renewals")
@Policy(Level.API)
def list_renewals(name: Name, service: TheService) -> RunList:
    """The latest runs, the newest first."""
    service.home.datasets.get(name)
    return RunList(renewals=service.home.renewals.of_dataset(name))


def _request(home: Home, dataset: str, force: bool) -> Run:
    home.datasets.get(dataset)
    if not home.renewals.can_train():
        raise HTTPException(503, NO_TRAINER)
    return home.renewals.request(dataset, force)


def _progress(home: Home, run: Run) -> Run:
    run = home.renewals.get(run.id)
    if run.status == "waiting" and not home.renewals.can_train():
        raise HTTPException(503, f"the run is queued, but {NO_TRAINER}")
    return run
