"""What users do, as it happens."""

from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Header, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, with_config
from pydantic_core import to_json

from recsys_api.http.access import Level, Policy
from recsys_api.http.browser import check_options, current_browser
from recsys_api.routers.own_user import own_events
from recsys_api.schemas import STORABLE, Body, Id, Name, Number, Rating
from recsys_api.serving.service import Service, TheService
from recsys_api.settings import LONGEST_ID, MOST_EVENT_BYTES, MOST_EVENTS
from recsys_meta.schema import Manifest
from recsys_store.events import Checker

router = APIRouter(prefix="/v1", tags=["users"])

CHECKED_ON_THE_LOOP = 100  # events

Revenue = Annotated[Number, Field(gt=-1e15, lt=1e15)]


@with_config(extra="forbid")
class PostedEvent(Rating):
    """Equal events count once, unless their `event_id`, `list_id` or `order_id` differs."""

    user_id: Id
    event_id: NotRequired[Id | None]
    list_id: NotRequired[Annotated[Id | None, Field(description="Of the list that it came from.")]]
    order_id: NotRequired[Id | None]
    revenue: NotRequired[Annotated[Revenue | None, Field(description="Of the whole line.")]]


class EventsBody(Body):
    events: list[PostedEvent] = Field(max_length=MOST_EVENTS, fail_fast=True)


class EventsQuery(Body):
    dataset: Name | None = Field(None, description="By default, the default model's.")
    model: Name | None = Field(None, description="Stands for its dataset.")
    wait: bool = Field(False, description="Reply once every worker's lists and reports reflect the events.")


class StoredEvents(BaseModel):
    dataset: str
    stored: int = Field(description="How many were new.")
    duplicates: int = Field(description="How many were stored before, or given twice.")
    unknown_events: list[str] = Field(
        description="Kinds that the dataset lacks. They are stored all the same."
    )


@router.post("/events", response_model=StoredEvents)
@Policy(Level.PUBLIC, MOST_EVENT_BYTES, most_keys=10 * MOST_EVENTS + 8, direct=True, own_user=True)
async def post_events(
    body: EventsBody,
    query: Annotated[EventsQuery, Query()],
    service: TheService,
    idempotency_key: Annotated[str | None, Header(max_length=LONGEST_ID, pattern=STORABLE)] = None,
) -> Response:
    """Events of any users. They are on disk before the reply, all or none, and a retry counts once.

    A browser may post only what its own user was shown or looked at.
    """
    if browser := current_browser.get():
        check_options(query, {"dataset"})
        served = service.models.of_dataset(query.dataset)
        events, unseen = await own_events(browser, service, served, body.events, idempotency_key)
        dataset, stored = served.dataset.name, await service.store(events) if events else 0
    else:
        dataset, stored, unseen = await store(
            service, query.dataset, query.model, body.events, "events", idempotency_key
        )
    if query.wait:
        await run_in_threadpool(service.spread_events)
    duplicates = len(body.events) - stored
    content = {"dataset": dataset, "stored": stored, "duplicates": duplicates, "unknown_events": unseen}
    return Response(to_json(content), media_type="application/json")


async def store(
    service: Service, dataset: str | None, model: str | None, entries: list[Any], *checking: Any
) -> tuple[str, int, list[str]]:
    """The dataset's name, how many events were new, and the kinds that it lacks."""
    checker = service.models.checker(dataset, model) or await run_in_threadpool(
        checker_without_model, service, dataset
    )
    if len(entries) <= CHECKED_ON_THE_LOOP:
        events, unseen = checker.check(entries, *checking)
    else:
        events, unseen = await run_in_threadpool(checker.check, entries, *checking)
    return checker.dataset, await service.store(events) if events else 0, unseen


def checker_without_model(service: Service, dataset: str | None) -> Checker:
    return Checker(Manifest.model_validate(service.home.datasets.get(str(dataset)).manifest))
