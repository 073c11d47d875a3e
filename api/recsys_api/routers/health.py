"""For load balancers and monitoring."""

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from recsys_api.http.access import Level, Policy
from recsys_api.serving.metrics import State
from recsys_api.serving.service import TheService
from recsys_meta.errors import NotFoundError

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
    state = State(service.models.versions, service.database_up, service.models.placements.faults)
    return Response(service.metrics.scrape(state), media_type=CONTENT_TYPE_LATEST)
