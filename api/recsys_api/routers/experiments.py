"""Online experiments, which split users between models or placements."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from recsys_api.http.access import Level, Policy
from recsys_api.schemas import Name
from recsys_api.serving.service import TheService
from recsys_meta.metrics.experiments import Metric
from recsys_store.arms import Design
from recsys_store.experiments import Experiment, ExperimentReport

router = APIRouter(prefix="/v1/experiments", tags=["experiments"])


class ExperimentList(BaseModel):
    experiments: list[Experiment]


@router.post("", status_code=201)
@Policy(Level.ADMIN)
def start_experiment(body: Design, service: TheService) -> Experiment:
    """Split the lists that are asked for with a user id. The reply waits until every worker does."""
    experiment = service.home.experiments.start(body)
    service.spread_changes()
    return experiment


@router.get("")
@Policy(Level.API)
def list_experiments(service: TheService) -> ExperimentList:
    """Newest first."""
    return ExperimentList(experiments=service.home.experiments.all())


@router.get("/{experiment}")
@Policy(Level.API)
def read_experiment(
    experiment: Name,
    service: TheService,
    metric: Annotated[Metric | None, Query(description="In place of its own.")] = None,
) -> ExperimentReport:
    """Each arm's rate of the goal or amount per user, its gap to the first's, and a check of the split."""
    service.flush_exposures()
    return service.home.experiments.report(experiment, metric)


@router.post("/{experiment}/stop")
@Policy(Level.ADMIN)
def stop_experiment(experiment: Name, service: TheService) -> ExperimentReport:
    """For good: all users get the model's live version again."""
    service.home.experiments.stop(experiment)
    service.spread_changes()
    return service.home.experiments.report(experiment)


@router.delete("/{experiment}", status_code=204)
@Policy(Level.ADMIN)
def delete_experiment(experiment: Name, service: TheService) -> None:
    """Delete a stopped experiment, and all that it recorded."""
    service.home.experiments.delete(experiment)
