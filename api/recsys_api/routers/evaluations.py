"""Stored reports, and evaluations that run in the background."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field, SkipValidation, ValidationError, computed_field, model_validator

from recsys_api.http.access import Level, Policy
from recsys_api.schemas import Body, Name, Serial
from recsys_api.serving.service import TheService
from recsys_api.settings import MOST_EPISODE_BYTES
from recsys_meta.errors import NotFoundError
from recsys_meta.evaluation.held_out import PostedEpisode
from recsys_meta.inference.model.card import ModelCard
from recsys_store.tables import ReportKind, ReportStatus

router = APIRouter(prefix="/v1/evaluations", tags=["evaluations"])

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class EvaluationBody(Body):
    model: Name | None = Field(None, description="By default, the default model.")
    version: Serial | None = Field(None, description="By default, the live one.")
    dataset: Name | None = Field(None, description="Its test users are scored. By default, the model's own.")
    episodes: list[SkipValidation[PostedEpisode]] | None = Field(
        None, min_length=1, description="In place of a dataset."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.dataset and self.episodes:
            raise ValueError("give `dataset` or `episodes`, not both")
        return self

    def checked_episodes(self) -> Iterator[PostedEpisode]:
        """One at a time, in the route's thread: all in one call would hold up the event loop for seconds."""
        for place, episode in enumerate(self.episodes or ()):
            try:
                yield PostedEpisode.model_validate(episode)
            except ValidationError as error:
                first = error.errors()[0]
                raise RequestValidationError(
                    [first | {"loc": ("body", "episodes", place, *first["loc"])}]
                ) from None


class Search(Body):
    dataset: Name | None = None
    model: Name | None = None
    version: Serial | None = None
    kind: ReportKind | None = Field(None, description="By default, all but `draft`.")
    status: ReportStatus | None = None
    limit: int = Field(50, ge=1, le=200)
    offset: int = Field(0, ge=0, lt=2**31)


class Summary(BaseModel, from_attributes=True):
    id: int
    kind: ReportKind
    status: ReportStatus
    dataset: str
    model: str | None
    version: int | None
    error: str | None
    created_at: datetime
    finished_at: datetime | None
    metrics: dict[str, Any] | None = Field(description="Of a finished evaluation: all, warm and cold users.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def url(self) -> str:
        return f"{router.prefix}/{self.id}"


class Evaluation(Summary):
    report: dict[str, Any] | None


class Evaluations(BaseModel):
    evaluations: list[Summary]
    total: int = Field(description="How many pass the filters, on all pages.")


@router.get("", response_model=Evaluations)
@Policy(Level.API)
def list_evaluations(search: Annotated[Search, Query()], service: TheService) -> Any:
    """Newest first. Training stores one for each version; `compare` and `tune` store theirs here too."""
    reports, filters = service.home.reports, search.model_dump(exclude={"limit", "offset"}, exclude_none=True)
    return {
        "evaluations": reports.find(search.limit, search.offset, **filters),
        "total": reports.count(**filters),
    }


@router.post("", status_code=202)
@Policy(Level.ADMIN, most_bytes=MOST_EPISODE_BYTES, most_keys=None)
def start_evaluation(body: EvaluationBody, service: TheService, response: Response) -> Evaluation:
    """Score a model on ratings that it was not trained on. Poll `url` until `status` is done or failed."""
    episodes = [episode.model_dump_json(exclude_unset=True) for episode in body.checked_episodes()]
    version = service.home.models.get(body.model, body.version)
    dataset = body.dataset or version.dataset
    if body.episodes is None:
        service.home.datasets.get(dataset)
    started = Evaluation.model_validate(service.jobs.start(version, dataset, episodes))
    response.headers["Location"] = started.url
    return started


@router.get("/{evaluation_id}", response_model=Evaluation)
@Policy(Level.API)
def read_evaluation(evaluation_id: Serial, service: TheService) -> Any:
    return service.home.reports.get(evaluation_id)


@router.get(
    "/{evaluation_id}/report.html", response_class=Response, responses={200: {"content": {"text/html": {}}}}
)
@Policy(Level.API)
def read_evaluation_page(evaluation_id: Serial, service: TheService) -> Response:
    """The report as one self-contained page with plots."""
    from recsys_meta.evaluation.page import page  # matplotlib is slow to import

    stored = service.home.reports.get(evaluation_id)
    if stored.report is None:
        raise NotFoundError(f"evaluation {stored.id} has no report: its status is {stored.status}", "id")
    title, card = f"{stored.kind.capitalize()} on {stored.dataset}", None
    if stored.model and stored.version:
        title = f"{stored.model}, version {stored.version}, on {stored.dataset}"
        card = ModelCard.model_validate(service.home.models.get(stored.model, stored.version).card)
    return HTMLResponse(
        page(stored.kind, title, stored.report, card), headers={"Content-Security-Policy": POLICY}
    )
