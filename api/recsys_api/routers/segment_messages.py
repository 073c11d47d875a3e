"""Turns the messages of one request from Segment into our events and links. No message can spoil another."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from recsys_api.routers.events import PostedEvent
from recsys_api.settings import LONGEST_ID
from recsys_meta import segment
from recsys_meta.errors import UserError, describe
from recsys_meta.inference.history.posted import read_time
from recsys_meta.schema import kind_name
from recsys_meta.visitors import Link
from recsys_store.checked import Event
from recsys_store.events import Checker

TRANSIT = 5  # seconds after `sentAt` that are put down to the journey, and not to a wrong clock
MOST_PROBLEMS = 10  # that a reply names
LONGEST_PROBLEM = 200  # characters
POSTED_EVENTS = TypeAdapter(list[PostedEvent])

Outcome = Literal["used", "ignored", "invalid"]


class Messages:
    """`sent_at` is the batch's, by its sender's clock."""

    def __init__(self, checker: Checker, sent_at: Any) -> None:
        self._checker, self._sent_at = checker, sent_at
        self._received_at = time.time()
        self.events: list[Event] = []
        self.links: list[Link] = []
        self.outcomes = Counter[Outcome]()
        self.problems: list[str] = []

    def read(self, message: Any, usual_type: str | None) -> None:
        """`usual_type` is that of a message which has none."""
        try:
            if not isinstance(message, dict):
                raise UserError("a message is a JSON object")
            outcome = self._take(message | {"type": message.get("type") or usual_type})
        except (UserError, ValidationError) as error:
            outcome = "invalid"
            if len(self.problems) < MOST_PROBLEMS:
                cause = describe(error) if isinstance(error, ValidationError) else str(error)
                self.problems.append(f"message {self.outcomes.total()}: {cause}"[:LONGEST_PROBLEM])
        self.outcomes[outcome] += 1

    def _take(self, message: Mapping[str, Any]) -> Outcome:
        if not message["type"]:
            raise UserError("it has no type")
        content = segment.read_message(message)
        if any(len(user_id) > LONGEST_ID for link in content.links for user_id in link):
            raise UserError(f"an id is text of up to {LONGEST_ID} characters")
        if content.events:
            moment = self._time_of(message)
            entries = [_entry(event, place, moment) for place, event in enumerate(content.events)]
            self.events += self._checker.check(POSTED_EVENTS.validate_python(entries))[0]
        elif message["type"] == "track" and kind_name(str(message.get("event"))) in segment.KINDS:
            raise UserError("it needs a userId or an anonymousId, and a product with a product_id or a sku")
        self.links += content.links
        return "used" if content.events or content.links else "ignored"

    def _time_of(self, message: Mapping[str, Any]) -> float | None:
        """By our clock: as long before its arrival as it was before its sending, by the sender's."""
        given = segment.time_of(message)
        if given is None:
            return None
        moment = read_time(given, "timestamp")
        if message.get("receivedAt") and given in (message.get("timestamp"), message["receivedAt"]):
            return moment  # it has passed through Segment, which has corrected it
        with suppress(UserError):  # there is no `sentAt` to go by
            received_at = read_time(message.get("receivedAt") or self._received_at, "receivedAt")
            skew = received_at - read_time(self._sent_at or message.get("sentAt"), "sentAt")
            if abs(skew) > TRANSIT:
                return moment + skew
        return moment


def _entry(event: segment.Event, place: int, moment: float | None) -> dict[str, Any]:
    event_id = event.event_id
    if event_id is None and event.timestamp is not None:  # the corrected time may differ in a retry
        event_id = f"{event.timestamp}:{place}"
    if event_id and event.event == "product_list_viewed":  # with one id, its impressions share a row
        event_id = event_id.rpartition(":")[0]
    return {
        "user_id": event.user_id or event.visitor_id,
        "item_id": event.item_id,
        "event": event.event,
        "timestamp": moment,
        "amount": event.amount,
        "event_id": event_id,
        "list_id": event.list_id,
        "order_id": event.order_id,
        "revenue": event.revenue,
    }
