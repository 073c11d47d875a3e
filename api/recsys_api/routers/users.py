"""Users whose ratings the server keeps."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from recsys_api.access import Level, Policy
from recsys_api.routers.answers import make_list
from recsys_api.schemas import DatasetQuery, Listing, ListOptions, Name, PathId, Rated, Recommendations
from recsys_api.service import Service, TheService
from recsys_api.settings import LONGEST_ID, MOST_RATINGS
from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.inference.events import EventReader
from recsys_meta.schema import Manifest

router = APIRouter(prefix="/v1/users/{user_id:quoted}", tags=["users"])


class Stored(BaseModel):
    user_id: str
    dataset: str
    stored: int = Field(description="How many items this request rated.")


class StoredRating(BaseModel, from_attributes=True):
    item_id: str
    rating: float = Field(description="1 for a purchase or click.")
    timestamp: datetime


class StoredRatings(BaseModel):
    user_id: str
    dataset: str
    ratings: list[StoredRating]


class ListQuery(ListOptions):
    dataset: Name | None = None
    model: Name | None = None


@router.post("/ratings")
@Policy(Level.API)
def store_ratings(user_id: PathId, body: Rated, service: TheService, dataset: DatasetQuery = None) -> Stored:
    """They are on disk before the reply. The latest rating of an item wins."""
    manifest = _manifest(service, dataset)
    ratings = {event[0]: event[1] for event in EventReader(manifest).read(body.ratings)[0]}
    if any(not 0 < len(item_id) <= LONGEST_ID or "\0" in item_id for item_id in ratings):
        raise UserError(f"an item id has 1 to {LONGEST_ID} characters, none of them NUL", "ratings")
    service.home.users.rate(manifest.name, user_id, ratings)
    return Stored(user_id=user_id, dataset=manifest.name, stored=len(ratings))


@router.get("/ratings", response_model=StoredRatings)
@Policy(Level.API)
def read_stored_ratings(user_id: PathId, service: TheService, dataset: DatasetQuery = None) -> Any:
    """Oldest first."""
    name = _dataset_of(user_id, service, dataset)
    return {"user_id": user_id, "dataset": name, "ratings": service.home.users.ratings(name, user_id)}


@router.get("/recommendations", response_model=Recommendations)
@Policy(Level.API)
async def recommend_to_user(
    user_id: PathId, query: Annotated[ListQuery, Query()], service: TheService
) -> Response:
    """From the stored ratings. A user with none gets the list for an unknown user."""
    asked = Listing(**query.model_dump(exclude={"dataset"}))
    return await recommend_to_user_with_options(user_id, asked, service, query.dataset)


@router.post("/recommendations", response_model=Recommendations)
@Policy(Level.API)
async def recommend_to_user_with_options(
    user_id: PathId, body: Listing, service: TheService, dataset: DatasetQuery = None
) -> Response:
    """Like the GET, with `where` and `profile` too."""
    served = service.models.of_dataset(dataset, body.model)
    stored = await run_in_threadpool(service.home.users.ratings, served.dataset.name, user_id)
    scale = served.dataset.scale
    low, high = (scale.low, scale.high) if scale else (1, 1)  # a later dataset may have another scale
    ratings = {row.item_id: row.rating for row in stored[-MOST_RATINGS:] if low <= row.rating <= high}
    if left_out := [row.item_id for row in stored if row.item_id not in ratings]:
        body.exclude = [*(body.exclude or ()), *left_out]
    return await make_list(served, list(ratings.items()), body)


@router.delete("", status_code=204)
@Policy(Level.API)
def erase_user(user_id: PathId, service: TheService, dataset: DatasetQuery = None) -> None:
    """Delete the stored ratings, and leave this user out of every later ETL of the dataset."""
    service.home.users.erase(_dataset_of(user_id, service, dataset), user_id)


def _manifest(service: Service, dataset: str | None) -> Manifest:
    try:
        return service.models.of_dataset(dataset).dataset
    except NotFoundError:
        if dataset is None:
            raise
        return Manifest.model_validate(service.home.datasets.get(dataset).manifest)


def _dataset_of(user_id: str, service: Service, dataset: str | None) -> str:
    """Stored ratings can outlive their dataset and its models."""
    if dataset and service.home.users.ratings(dataset, user_id, latest=1):
        return dataset
    return _manifest(service, dataset).name
