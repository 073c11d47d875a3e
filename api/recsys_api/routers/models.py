"""Models and their versions."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from recsys_api.http.access import Level, Policy
from recsys_api.schemas import Body, Name, Serial
from recsys_api.serving.service import Service, TheService
from recsys_store.summaries import ModelSummary, summarize
from recsys_store.tables import ModelVersion

router = APIRouter(prefix="/v1/models", tags=["models"])


class ModelList(BaseModel):
    models: list[ModelSummary]


class ModelDetails(ModelSummary):
    card: dict[str, Any] = Field(
        description="Of the live version: settings, dataset, training log and report."
    )


class Promotion(Body):
    version: Serial | None = Field(None, description="By default the newest; with `default`, the live one.")
    default: bool = Field(False, description="Make this the default model.")


@router.get("")
@Policy(Level.API)
def list_models(service: TheService) -> ModelList:
    return ModelList(models=_summaries(service.home.models.all(), service))


@router.get("/{name}")
@Policy(Level.API)
def read_model(name: Name, service: TheService) -> ModelDetails:
    versions = service.home.models.all_of(name)
    [summary] = _summaries(versions, service)
    card = next(version.card for version in versions if version.live)
    return ModelDetails(**dict(summary), card=card)


@router.post("/{name}/promote")
@Policy(Level.ADMIN)
def promote(name: Name, service: TheService, body: Promotion | None = None) -> ModelDetails:
    """Make a version live, if it loads. The reply waits until every worker serves it."""
    service.home.models.promote(name, **dict(body or ()))
    service.spread_changes()
    return read_model(name, service)


@router.post("/{name}/rollback")
@Policy(Level.ADMIN)
def roll_back(name: Name, service: TheService) -> ModelDetails:
    """Go back to the version that was live before."""
    service.home.models.roll_back(name)
    service.spread_changes()
    return read_model(name, service)


def _summaries(versions: list[ModelVersion], service: Service) -> list[ModelSummary]:
    loaded = service.models
    return summarize(
        versions, service.home.models.default(), loaded.versions, any_damaged=not loaded.complete
    )
