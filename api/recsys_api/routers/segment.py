"""Segment's HTTP API, for its libraries and webhooks, and for RudderStack's."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from recsys_api.http import write_keys
from recsys_api.http.access import Level, Policy
from recsys_api.routers.events import EventsQuery, checker_without_model
from recsys_api.routers.segment_messages import Messages
from recsys_api.serving.service import Service, TheService
from recsys_api.settings import MOST_EVENT_BYTES, MOST_EVENTS
from recsys_meta.segment import TYPES
from recsys_store.checked import Event, impressions_and_others
from recsys_store.events import Checker

router = APIRouter(prefix="/v1", tags=["segment"])

# Only the size limits a body: a limit on keys would refuse a batch for the traits of one message.
POLICY = Policy(Level.API, MOST_EVENT_BYTES, most_keys=MOST_EVENT_BYTES, direct=True, is_segments=True)


class Delivery(BaseModel, extra="allow"):
    """One message, or else several in `batch`."""

    batch: list[Any] | None = None
    sentAt: Any = Field(None, description="By the sender's clock, which it serves to correct.")

    @classmethod
    def model_validate_json(cls, json_data: Any, **_: Any) -> Self:
        """A webhook sends a batch as a bare list."""
        content = write_keys.parse(json_data)
        return cls.model_validate({"batch": content} if isinstance(content, list) else content)

    @property
    def messages(self) -> list[Any]:
        return [self.model_extra] if self.batch is None else self.batch


class Receipt(BaseModel):
    success: bool = True
    dataset: str
    stored: int = Field(description="New events. A message has one for each of its products.")
    duplicates: int = Field(description="Events that were stored before.")
    merged: int = Field(description="Visitors who are newly merged into a customer.")
    kept_apart: int = Field(description="Visitors who were not, such as those of another customer.")
    ignored: int = Field(description="Messages that hold no event and no link, such as `page`.")
    invalid: int = Field(description="Messages that could not be read.")
    problems: list[str] = Field(description="Those of the first ten, each with its place from 0.")


def _endpoint(usual_type: str | None) -> Callable[..., Awaitable[Response]]:
    @POLICY
    async def receive(
        body: Delivery, query: Annotated[EventsQuery, Query()], service: TheService
    ) -> Response:
        """E-commerce events are stored, `identify` and `alias` merge, and any other is only counted."""
        checker, messages = await run_in_threadpool(_read, service, body, query, usual_type)
        shown, others = impressions_and_others(messages.events)
        # A merge renames impressions too, so they need not wait for it.
        stored = await _store(service, shown)
        # Other events come after, so that a visitor's click earns a purchase in the same batch.
        links = list(dict.fromkeys(messages.links))
        merges = await run_in_threadpool(service.home.merges.add, checker.dataset, links) if links else []
        stored += await _store(service, others)
        receipt = Receipt(
            dataset=checker.dataset,
            stored=stored,
            duplicates=len(messages.events) - stored,
            merged=sum(each.merged for each in merges),
            kept_apart=sum(each.refusal is not None for each in merges),
            ignored=messages.outcomes["ignored"],
            invalid=messages.outcomes["invalid"],
            problems=messages.problems,
        )
        for outcome, count in messages.outcomes.items():
            service.metrics.segment_messages.labels(outcome).inc(count)
        if query.wait:
            await run_in_threadpool(service.spread_events)
        return Response(receipt.model_dump_json(), media_type="application/json")

    return receive


def _read(
    service: Service, body: Delivery, query: EventsQuery, usual_type: str | None
) -> tuple[Checker, Messages]:
    checker = service.models.checker(query.dataset, query.model) or checker_without_model(
        service, query.dataset
    )
    messages = Messages(checker, body.sentAt)
    for message in body.messages:
        messages.read(message, usual_type)
    return checker, messages


async def _store(service: Service, events: list[Event]) -> int:
    parts = (events[start : start + MOST_EVENTS] for start in range(0, len(events), MOST_EVENTS))
    return sum([await service.store(part) for part in parts])


for path in "batch", *TYPES:
    endpoint = _endpoint(None if path == "batch" else path)
    router.add_api_route(
        f"/{path}", endpoint, methods=["POST"], name=f"segment_{path}", response_model=Receipt
    )
