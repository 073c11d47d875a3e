"""Known users: those in the dataset, and those whose ratings and events the server keeps."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, BeforeValidator, Field

from recsys_api.http.access import Level, Policy
from recsys_api.http.browser import check_options, current_browser
from recsys_api.http.errors import Problem
from recsys_api.routers.dependencies import DatasetQuery, StoredId
from recsys_api.routers.events import EventsQuery, checker_without_model, store
from recsys_api.schemas import Body, Id, Listing, Name, Rated, Recommendations, as_request, list_options
from recsys_api.serving.histories import read_history
from recsys_api.serving.served_model import AnswerResponse
from recsys_api.serving.service import Service, TheService
from recsys_api.settings import MOST_BROWSER_MERGES, MOST_EVENTS
from recsys_meta.errors import ConflictError
from recsys_meta.ids import read_id

router = APIRouter(prefix="/v1/users/{user_id:quoted}", tags=["users"])

EPOCH = datetime.fromtimestamp(0, UTC)
STILL_IN_LOG = (
    "The user is erased. An open read of the database, such as a backup, keeps their events in its "
    "write-ahead log, which the server empties when that read ends."
)
KEPT_APART = "The visitor is another customer's or is a customer, or one is erased. Nothing was merged."

EventId = Annotated[int, Field(gt=-(2**62), lt=2**62)]


class Stored(BaseModel):
    user_id: str
    dataset: str
    stored: int = Field(description="How many ratings this request stored.")


class StoredRating(BaseModel, from_attributes=True):
    item_id: str
    rating: float = Field(description="As given. Without stars it is 1, or 0 for a negative event.")
    timestamp: Annotated[datetime, BeforeValidator(lambda seconds: EPOCH + timedelta(seconds=seconds))]


class StoredEvent(StoredRating):
    id: int = Field(description="The server's number for it, by which it is deleted.")
    event: str | None
    amount: float | None
    list_id: str | None
    order_id: str | None
    revenue: float | None


class StoredRatings(BaseModel):
    user_id: str
    dataset: str
    ratings: list[StoredRating]


class UserEvents(BaseModel):
    user_id: str
    dataset: str
    events: list[StoredEvent]


class MergeBody(Body):
    visitor_id: Id = Field(description="The id that the user had before they logged in.")


class Merged(BaseModel):
    user_id: str = Field(description="The customer's id.")
    visitor_id: str
    dataset: str
    new: bool = Field(description="False if they were one user already.")


class Pending(BaseModel):
    detail: str


class ListQuery(list_options("profile", "where", now=str | None)):  # type: ignore[misc]
    """Only a body can hold a `profile` or a `where`."""

    dataset: Name | None = None


@router.post("/ratings")
@Policy(Level.API)
async def store_ratings(
    user_id: StoredId, body: Rated, service: TheService, dataset: DatasetQuery = None
) -> Stored:
    """They are on disk before the reply. The latest rating of an item wins."""
    user_id = read_id(user_id, "user_id")
    entries = [{**entry, "user_id": user_id} for entry in body.ratings]
    name, stored, _ = await store(service, dataset, None, entries, "ratings")
    return Stored(user_id=user_id, dataset=name, stored=stored)


@router.get("/ratings", response_model=StoredRatings)
@Policy(Level.API)
def read_stored_ratings(user_id: StoredId, service: TheService, dataset: DatasetQuery = None) -> Any:
    """One for each item, oldest first."""
    name = _dataset_of(user_id, service, dataset)
    return {"user_id": user_id, "dataset": name, "ratings": service.home.users.ratings(name, user_id)}


@router.get("/events", response_model=UserEvents)
@Policy(Level.API)
def read_stored_events(
    user_id: StoredId,
    service: TheService,
    dataset: DatasetQuery = None,
    limit: Annotated[int, Query(ge=1, le=MOST_EVENTS)] = 1_000,
    before: Annotated[EventId | None, Query(description="An `id`, for the page before it.")] = None,
) -> Any:
    """The latest stored events, archived ones too, in the order in which they came. No impressions."""
    name = _dataset_of(user_id, service, dataset)
    return {
        "user_id": user_id,
        "dataset": name,
        "events": service.home.users.events(name, user_id, limit, before),
    }


@router.get("/recommendations", response_model=Recommendations)
@Policy(Level.API, direct=True)
async def recommend_to_user(
    user_id: StoredId, query: Annotated[ListQuery, Query()], service: TheService
) -> Response:
    """From the user's events in the dataset and all stored since. Without any, it is for an unknown user."""
    return await _list(user_id, query, query.dataset, service)


@router.post("/recommendations", response_model=Recommendations)
@Policy(Level.API)
async def recommend_to_user_with_options(
    user_id: StoredId, body: Listing, service: TheService, dataset: DatasetQuery = None
) -> Response:
    """Like the GET, with `where` and `profile` too."""
    return await _list(user_id, body, dataset, service)


@router.post("/merge", responses={409: {"model": Problem, "description": KEPT_APART}})
@Policy(Level.PUBLIC, own_user=True)
def merge_user(
    user_id: StoredId, body: MergeBody, query: Annotated[EventsQuery, Query()], service: TheService
) -> Merged:
    """From the reply on, the visitor and this customer are one user, under either id.

    A browser needs the tokens of both.
    """
    checker = service.models.checker(query.dataset, query.model) or checker_without_model(
        service, query.dataset
    )
    visitor_id = read_id(body.visitor_id, "visitor_id")
    if browser := current_browser.get():
        check_options(query, {"dataset"})
        browser.check_both(checker.dataset, user_id, visitor_id)
        if len(service.home.merges.ids_of(checker.dataset, user_id)) > MOST_BROWSER_MERGES:
            raise ConflictError(f"a browser merges at most {MOST_BROWSER_MERGES:,} visitors into a customer")
    outcome = service.home.users.merge(checker.dataset, user_id, visitor_id)
    if query.wait:
        service.spread_events()
    return Merged(user_id=outcome.user_id, visitor_id=visitor_id, dataset=checker.dataset, new=outcome.merged)


@router.delete("/events/{id}", status_code=204)
@Policy(Level.API)
def delete_event(
    user_id: StoredId, id: Annotated[EventId, Path()], service: TheService, dataset: DatasetQuery = None
) -> None:
    """Delete one stored event, also from the archive, and hide it in the dataset."""
    service.home.users.delete_event(_dataset_of(user_id, service, dataset), user_id, id)


@router.delete("/ratings/{item_id:quoted}", status_code=204)
@Policy(Level.API)
def delete_rating(
    user_id: StoredId, item_id: StoredId, service: TheService, dataset: DatasetQuery = None
) -> None:
    """Delete the user's stored rating, events and impressions of one item, and hide those in the dataset."""
    service.home.users.delete_item(_dataset_of(user_id, service, dataset), user_id, item_id)


@router.delete("", status_code=204, responses={202: {"model": Pending, "description": STILL_IN_LOG}})
@Policy(Level.API)
def erase_user(user_id: StoredId, service: TheService, dataset: DatasetQuery = None) -> Response:
    """Delete all that is stored of this user, hide their events in the dataset, and keep them out of ETL."""
    if service.home.users.erase(_dataset_of(user_id, service, dataset), user_id):
        return Response(status_code=204)
    return JSONResponse({"detail": STILL_IN_LOG}, 202)


async def _list(user_id: str, asked: Listing | ListQuery, dataset: str | None, service: Service) -> Response:
    if service.experiments and asked.experiment:
        served = service.models.of_dataset(dataset, asked.model)
        if experiment := service.experiments.get(served.name):
            return await experiment.recommend(
                user_id, served, partial(_list_by, service, user_id, asked, None)
            )
    return await _list_by(service, user_id, asked, dataset, asked.model)


async def _list_by(
    service: Service, user_id: str, asked: Listing | ListQuery, dataset: str | None, model: str | None
) -> AnswerResponse:
    served, users = service.models.with_users(dataset, model)
    history = await read_history(service, users, user_id, asked.now)
    if users.hides_shown(asked.hide):
        history = await run_in_threadpool(users.with_impressions, user_id, history)
    return await served.recommend(as_request(history, asked))


def _dataset_of(user_id: str, service: Service, dataset: str | None) -> str:
    """Stored events can outlive their dataset and its models."""
    if dataset and service.home.users.has_records(dataset, user_id):
        return dataset
    return (service.models.checker(dataset) or checker_without_model(service, dataset)).dataset
