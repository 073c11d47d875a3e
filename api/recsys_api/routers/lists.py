"""The rows of a page, from placements."""

from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
from fastapi import APIRouter, HTTPException, Response
from pydantic import AfterValidator, BaseModel, Discriminator, Field, Tag

from recsys_api.http.access import Level, Policy, held_level
from recsys_api.http.browser import PAGE_FIELDS, check_options, current_browser
from recsys_api.http.visibility import check_names, visible_rules, with_cells
from recsys_api.routers.own_user import proven_user
from recsys_api.schemas import (
    STORABLE,
    Count,
    Id,
    Listing,
    Name,
    Names,
    Rated,
    Recommendations,
    Recommended,
)
from recsys_api.serving import costs
from recsys_api.serving.experiments import NOTHING, Assigned
from recsys_api.serving.histories import add_showings, read_history
from recsys_api.serving.served_model import ServedModel
from recsys_api.serving.service import Service, TheService
from recsys_meta.data.user_index import normal_id
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.page import answer_rows
from recsys_meta.inference.placement import Placement
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import OPTIONS, Ratings, Request
from recsys_store.known_users import StoredUsers

router = APIRouter(prefix="/v1", tags=["placements"])

MOST_ROWS = 20  # of a page
MOST_EARLIER = 100  # lists in `after`
OPTION_NAMES = frozenset(option.name for option in OPTIONS)
IN_PLACE = "In place of each placement's own."

NameOrDraft = Annotated[
    Annotated[Name, Tag("name")] | Annotated[Placement, Tag("draft")],
    Discriminator(lambda given: "draft" if isinstance(given, dict | Placement) else "name"),
]


def _as_stored(user_id: str | int) -> str:
    if "\0" in (text := normal_id(user_id)):
        raise ValueError("an id cannot hold a NUL")
    return text


UserId = Annotated[Id, AfterValidator(_as_stored)]
ListId = Annotated[str, Field(max_length=64, pattern=STORABLE)]


class PageBody(Listing, Rated):
    """Each option is for every row. `where` narrows a placement's own, and any other replaces its own."""

    placements: list[NameOrDraft] = Field(
        min_length=1,
        max_length=MOST_ROWS,
        description="Their names. With the admin key, a whole placement makes the page a preview.",
    )
    user_id: UserId | None = Field(
        None, description="Their stored history is read, unless `ratings` are given."
    )
    dataset: Name | None = Field(None, description="By default, the default model's.")
    model: str | None = Field(None, description=IN_PLACE)
    k: Count | None = Field(None, description=IN_PLACE)
    diversity: float | None = Field(None, ge=0, le=1, description=IN_PLACE)
    after: list[ListId] = Field(
        default_factory=list, max_length=MOST_EARLIER, description="Lists whose items are left out."
    )
    fields: Names = Field(default_factory=list, description="Fields or attributes to give with each item.")


class PlacedItem(Recommended):
    url: str | None = Field(None, description="Its link: http(s), or relative to the shop's page.")
    image: str | None = Field(None, description="Likewise, its picture.")
    fields: dict[str, Any] | None = Field(None, description="Those that were asked for.")
    score: float | None = Field(description="Null for an unknown id, and for a browser if there are rules.")  # type: ignore[assignment]
    rule: int | None = Field(None, description="The place among `rules`, from 0, of one that favoured it.")


class PlacedList(Recommendations):
    placement: str | None = Field(description="Null for one that was given whole.")
    list_id: str | None = Field(description="For `after`, and for events. Null in a preview.")
    items: list[PlacedItem]  # type: ignore[assignment]
    rule_notes: list[str] = Field([], description="On its filter and rules: what gave way, and why.")


class Page(BaseModel):
    lists: list[PlacedList]


class Row(NamedTuple):
    name: str | None
    placement: Placement
    served: ServedModel
    users: StoredUsers | None  # if the user's history is to be read
    assigned: Assigned | None  # the user's arm, if an experiment splits the row's placement or model

    @property
    def is_external(self) -> bool:
        return self.assigned is not None and self.assigned.arm.external


@router.post("/lists", response_model=Page)
@Policy(Level.PUBLIC, direct=True, own_user=True)
async def make_lists(body: PageBody, service: TheService) -> Response:
    """A list for each placement, in order. No item stands twice, and none of `item_ids` is listed."""
    is_preview = not all(isinstance(each, str) for each in body.placements)
    if is_preview and held_level.get() < Level.ADMIN:
        raise HTTPException(403, "a placement that is given whole needs the key in RECSYS_ADMIN_KEY")
    usual = service.models.of_dataset(body.dataset, body.model)
    if browser := current_browser.get():
        check_options(body, PAGE_FIELDS)
        claimed = [] if body.user_id is None else [body.user_id]
        body.user_id = await proven_user(browser, service, usual.dataset.name, claimed, body.after)
    user_id = None if body.user_id is None else str(body.user_id)
    rows = [await _row(given, body, usual, is_preview, service) for given in body.placements]

    options = _given_options(body)
    if body.after:
        earlier = await service.home.lists.items_of(usual.dataset.name, body.after)
        options["exclude"] = [*(body.exclude or ()), *earlier]
    own_rows = [row for row in rows if not row.is_external]
    histories: dict[StoredUsers | None, Ratings] = {None: body.ratings}
    for row in own_rows:
        if row.users and user_id is not None and row.users not in histories:
            histories[row.users] = await read_history(service, row.users, user_id, body.now)
    asked = [
        (row.served.recommender, row.placement.request(histories[row.users], **options)) for row in own_rows
    ]
    for row, (model, request) in zip(own_rows, asked, strict=True):
        await add_showings(service, model, request, row.users, user_id)

    answers = iter(await _answers([row.served for row in own_rows], asked))
    lists = []
    for row in rows:
        answer = NOTHING if row.is_external else next(answers)
        answer = with_cells(answer, row.served.recommender, body.fields)
        list_id = None if is_preview else _record(row, answer, user_id, service)
        lists.append(_content(row, answer, list_id))
    return Response(msgspec.json.encode({"lists": lists}), media_type="application/json")


async def _answers(models: list[ServedModel], asked: list[tuple[Recommender, Request]]) -> list[Answer]:
    if not asked:
        return []
    cost = costs.of_page(asked)
    if len(set(models)) == 1:
        return await models[0].answer_page([request for _, request in asked], cost)
    slowest = min(models, key=attrgetter("quick"))
    return await slowest.run(cost, lambda: answer_rows(asked))


def _given_options(body: PageBody) -> dict[str, Any]:
    """Only these may replace a placement's own."""
    options = ((name, getattr(body, name)) for name in body.model_fields_set & OPTION_NAMES)
    return {name: value for name, value in options if value is not None}


async def _row(
    given: str | Placement, body: PageBody, usual: ServedModel, is_preview: bool, service: Service
) -> Row:
    dataset, models = usual.dataset.name, service.models
    name = given if isinstance(given, str) else None
    placement = models.placements.get(dataset, given) if isinstance(given, str) else given
    model = body.model or placement.model or usual.name
    assigned = None
    if name and body.user_id is not None and body.experiment and not is_preview:
        experiment = service.experiments.get((dataset, name)) or service.experiments.get(model)
        assigned = await experiment.assign(body.user_id) if experiment else None
    if assigned:
        if assigned.arm.placement:
            placement = models.placements.get(dataset, assigned.arm.placement)
        model = assigned.arm.source or body.model or placement.model or usual.name
    if body.user_id is None or body.ratings:
        served, users = models.of_dataset(dataset, model), None
    else:
        served, users = models.with_users(dataset, model)
    check_names(served.recommender, body.where, body.profile)
    if name is None:
        for fault in placement.faults(served.recommender.catalogue, served.dataset):
            raise fault
    return Row(name, placement, served, users, assigned)


def _record(row: Row, answer: Answer, user_id: str | None, service: Service) -> str:
    """Returns the list's id."""
    assert row.name
    item_ids = answer.item_ids
    if row.assigned:
        row.assigned.expose(item_ids)
    are_new = row.served.recommender.are_new(item_ids)
    arm = row.assigned.arm.name if row.assigned else None
    return service.home.lists.record(row.served.dataset.name, row.name, user_id, item_ids, are_new, arm)


def _content(row: Row, answer: Answer, list_id: str | None) -> dict[str, Any]:
    answer = visible_rules(answer)
    content = {"placement": row.name, "list_id": list_id, **row.served.content(answer)}
    content["rule_notes"] = answer.rule_notes
    if row.assigned:
        content["experiment"] = row.assigned.label
    return content
