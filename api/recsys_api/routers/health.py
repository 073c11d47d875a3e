"""For load balancers and monitoring."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from recsys_api.http.access import Level, Policy
from recsys_api.serving.metrics import State
from recsys_api.serving.service import TheService
from recsys_meta.errors import NotFoundError
from recsys_store.database import DatabaseError
from recsys_store.dataset_summaries import summarize_renewal

router = APIRouter(tags=["health"])


@router.get("/healthz")
@Policy(Level.OPEN)
async def alive() -> dict[str, str]:
    return {"status": "alive"}


@router.get("/readyz")
@Policy(Level.OPEN)
async def ready(service: TheService) -> dict[str, str]:
    """200 once the default model answers. Also with the database down, as posted ratings still work."""
    try:
        service.models.get()
    except NotFoundError as error:
        raise HTTPException(503, str(error)) from None
    return {"status": "ready", "database": "up" if service.database_up else "down"}


@router.get("/metrics", response_class=PlainTextResponse)
@Policy(Level.API)
def metrics(service: TheService) -> Response:
    """For Prometheus, summed over this server's workers."""
    home, renewals = service.home, {}
    if service.database_up:
        with suppress(DatabaseError):  # the other figures matter most then
            renewals = {stored.name: summarize_renewal(home, stored) for stored in home.datasets.all()}
    state = State(service.models.versions, service.database_up, service.models.placements.faults, renewals)
    return Response(service.metrics.scrape(state), media_type=CONTENT_TYPE_LATEST)
