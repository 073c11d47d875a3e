"""Holds a browser's lists and events to its own user, where that takes the database."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from fastapi.concurrency import run_in_threadpool

from recsys_api.http.browser import EVENT_FIELDS, VISITOR_HEADER, Browser, check_fields, check_kind
from recsys_api.http.errors import BadTokenError, ForbiddenError
from recsys_api.serving.lanes import caller
from recsys_api.serving.served_model import ServedModel
from recsys_api.serving.service import Service
from recsys_api.settings import MOST_BROWSER_EVENTS
from recsys_meta.errors import UserError
from recsys_meta.schema import EVENT, USER_ID, kind_name
from recsys_store.checked import Event

EVENTS_PER_COUNT = 10  # so many more count as one more request, for the rate limit


async def proven_user(
    browser: Browser, service: Service, dataset: str, claimed: Iterable[str | int], list_ids: Collection[str]
) -> str | None:
    """The browser's user, if it has proved one. The `claimed` ids must be theirs, and so must the lists."""
    user_id = browser.user_in(dataset, claimed)
    own_ids = await run_in_threadpool(service.home.merges.ids_of, dataset, user_id) if user_id else []
    if own_ids and own_ids[0] != user_id and not browser.customer:
        # Or whoever next uses this browser would get the customer's lists.
        raise BadTokenError(
            f"{VISITOR_HEADER}: this visitor has logged in since: start a new one", VISITOR_HEADER
        )
    lists = await service.home.lists.wait_for(list_ids)
    for list_id in list_ids:
        found = lists.get(list_id)
        if not found or found.dataset != dataset or found.user_id not in (None, *own_ids):
            raise ForbiddenError(f"this browser's user has no list {list_id!r}, or no longer", "list_id")
    return user_id


async def own_events(
    browser: Browser,
    service: Service,
    served: ServedModel,
    entries: Sequence[Mapping[str, Any]],
    key: str | None,
) -> tuple[list[Event], list[str]]:
    """As `Checker.check` gives them. Each is charged to the browser's allowance, or else is private."""
    dataset, model = served.dataset, served.recommender
    if len(entries) > MOST_BROWSER_EVENTS:
        raise UserError(f"events: a browser may post {MOST_BROWSER_EVENTS} at once", "events")
    if charge := caller.get()[1]:
        charge(len(entries) // EVENTS_PER_COUNT)
    checker = service.models.checker(dataset.name, served.name)
    assert checker
    for entry in entries:
        check_fields((name for name in entry if entry[name] is not None), EVENT_FIELDS)
        check_kind(entry.get(EVENT), model.pipeline.reader.events.kinds, dataset.has_purchases)
    # One spelling of each kind, since queries of the log list all that it holds.
    entries = [{**entry, EVENT: kind_name(entry[EVENT])} for entry in entries]
    events, unseen = checker.check(entries, "events", key)
    list_ids = {event.list_id for event in events if event.list_id}
    await proven_user(browser, service, dataset.name, (entry[USER_ID] for entry in entries), list_ids)

    client = browser.client(dataset.name)
    # An id that the catalogue lacks could become an item of the next dataset, with that id as its title.
    is_known = (model.catalogue.spelling(event.item_id) in model.catalogue.rows for event in events)
    return [
        event._replace(client=client) if known else event._replace(is_private=True)
        for event, known in zip(events, is_known, strict=True)
    ], unseen
