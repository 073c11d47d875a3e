"""Stored placements: read and changed through the database, so that a revision is never stale."""

import re
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Response
from pydantic import BaseModel, Field

from recsys_api.http.access import Level, Policy
from recsys_api.routers.dependencies import DatasetQuery
from recsys_api.routers.evaluations import Evaluation
from recsys_api.schemas import Body, Name
from recsys_api.serving.jobs import Draft
from recsys_api.serving.service import Service, TheService
from recsys_meta.errors import UserError
from recsys_meta.inference.placement import Placement
from recsys_store.earnings import MOST_ITEMS, PlacementReport, PlacementTotals
from recsys_store.expiry import REPORT_DAYS
from recsys_store.placement_views import Change, NamedPlacement, as_change, as_named
from recsys_store.placements import Placements, Revision, check

router = APIRouter(prefix="/v1", tags=["placements"])

ETAG = re.compile(r'(?:W/)?"?(\d{1,9})"?')  # a proxy that compresses a reply marks its ETag as weak
READ_ONLY: dict[str, Any] = {"description": "As a GET gives it.", "json_schema_extra": {"readOnly": True}}

RevisionNumber = Annotated[int, Field(ge=0, lt=2**31)]


class PlacementBody(Placement):
    """What a GET gave may be changed and sent back whole."""

    revision: RevisionNumber | None = Field(None, description="Like `If-Match`.")
    name: str | None = Field(None, **READ_ONLY)
    dataset: str | None = Field(None, **READ_ONLY)
    stored: bool | None = Field(None, **READ_ONLY)
    changed_at: datetime | None = Field(None, **READ_ONLY)
    warnings: list[str] | None = Field(None, **READ_ONLY)


class PlacementList(BaseModel):
    placements: list[NamedPlacement]


class Earnings(BaseModel):
    placements: list[PlacementTotals]


class History(BaseModel):
    changes: list[Change]


class Undoing(Body):
    to: RevisionNumber | None = Field(None, description="A revision. By default, one change back.")


async def _dataset(service: TheService, dataset: DatasetQuery = None) -> str:
    return service.models.of_dataset(dataset).dataset.name


async def _expected_revision(
    if_match: Annotated[
        str | None, Header(description='The `ETag` that was read, or "0" if nothing may be stored yet.')
    ] = None,
) -> int | None:
    if if_match is None:
        return None
    if not (found := ETAG.fullmatch(if_match)):
        raise UserError('If-Match: give one ETag, as a GET gave it, such as "3"', "If-Match")
    return int(found[1])


DatasetName = Annotated[str, Depends(_dataset)]
ExpectedRevision = Annotated[int | None, Depends(_expected_revision)]
Days = Annotated[int, Query(ge=1, le=REPORT_DAYS, description="Up to and with today, in UTC.")]


@router.get("/placements", response_model_exclude_none=True)
@Policy(Level.API)
def list_placements(dataset: DatasetName, service: TheService) -> PlacementList:
    """The stored ones, and then each source that is not configured."""
    return PlacementList(placements=[_named(service, each) for each in _store(service).all(dataset).values()])


@router.put("/placements/{name}", response_model_exclude_none=True)
@Policy(Level.ADMIN)
def put_placement(
    name: Name,
    body: PlacementBody,
    dataset: DatasetName,
    revision: ExpectedRevision,
    service: TheService,
    response: Response,
) -> NamedPlacement:
    """412 if it is no longer at the revision that was given. The reply waits for every worker."""
    for part, own in ("name", name), ("dataset", dataset), ("revision", revision):
        given = getattr(body, part)
        if None not in (given, own) and given != own:
            raise UserError(f"{part}: the body says {given!r}, but the request is for {own!r}", part)
    placement = Placement(**{part: getattr(body, part) for part in Placement.model_fields})
    stored = _store(service).put(dataset, name, placement, body.revision if revision is None else revision)
    service.spread_changes()
    response.headers["ETag"] = f'"{stored.number}"'
    return _named(service, stored)


@router.get("/placements/{name}", response_model_exclude_none=True)
@Policy(Level.API)
def read_placement(
    name: Name, dataset: DatasetName, service: TheService, response: Response
) -> NamedPlacement:
    """Its `revision` is also its `ETag`."""
    latest = _store(service).latest(dataset, name)
    response.headers["ETag"] = f'"{latest.number}"'
    return _named(service, latest)


@router.get("/placements/{name}/history", response_model_exclude_none=True)
@Policy(Level.API)
def read_placement_history(name: Name, dataset: DatasetName, service: TheService) -> History:
    """Newest first, also of one that is deleted."""
    return History(changes=[as_change(each) for each in _store(service).history(dataset, name)])


@router.get("/placements/{name}/report")
@Policy(Level.API)
def read_placement_report(
    name: Name,
    dataset: DatasetName,
    service: TheService,
    days: Days = 30,
    items: Annotated[int, Query(ge=0, le=MOST_ITEMS, description="At most so many in `by_item`.")] = 100,
    worst: Annotated[int, Query(ge=0, le=MOST_ITEMS, description="And in `worst_items`.")] = 0,
) -> PlacementReport:
    """What its lists have earned, also if it is deleted."""
    _store(service).history(dataset, name)  # which refuses an unknown name
    service.flush_exposures()
    return service.home.earnings.report(dataset, name, days, items, worst)


@router.get("/earnings")
@Policy(Level.API)
def read_earnings(dataset: DatasetName, service: TheService, days: Days = 30) -> Earnings:
    """The totals of each placement that was served or seen in those days. The one that earned most leads."""
    service.flush_exposures()
    return Earnings(placements=service.home.earnings.totals(dataset, _store(service).names(dataset), days))


@router.post("/placements/{name}/test", status_code=202)
@Policy(Level.ADMIN)
def backtest_placement(
    name: Name, body: Placement, dataset: DatasetName, service: TheService, response: Response
) -> Evaluation:
    """Set a draft beside the live placement, in the backtest. Poll `url` until `status` is done or failed."""
    check(name, body, partial(_store(service).find_model, dataset))
    version = service.home.models.of_dataset(dataset, body.model)
    job = service.jobs.start(version, dataset, [], Draft(name=name, placement=body))
    started = Evaluation.model_validate(job)
    response.headers["Location"] = started.url
    return started


@router.post("/placements/{name}/undo", response_model_exclude_none=True)
@Policy(Level.ADMIN)
def undo_placement_change(
    name: Name,
    dataset: DatasetName,
    revision: ExpectedRevision,
    service: TheService,
    body: Undoing | None = None,
) -> Change:
    """Go back one change, also a deletion, and one more with each call. The reply waits for every worker."""
    restored = _store(service).undo(dataset, name, body.to if body else None, revision)
    service.spread_changes()
    return as_change(restored)


@router.delete("/placements/{name}", status_code=204)
@Policy(Level.ADMIN)
def delete_placement(
    name: Name, dataset: DatasetName, revision: ExpectedRevision, service: TheService
) -> None:
    """Its history stays. One with a source's name is then that source, unconfigured."""
    _store(service).delete(dataset, name, revision)
    service.spread_changes()


def _store(service: Service) -> Placements:
    return service.models.placements.store


def _named(service: Service, revision: Revision) -> NamedPlacement:
    return as_named(revision, service.models.placements.faults.get((revision.dataset, revision.name), []))
