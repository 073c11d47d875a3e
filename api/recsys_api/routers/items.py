"""Items: read from memory, changed through the database."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from recsys_api.http.access import Level, Policy, sees_all
from recsys_api.http.visibility import visible
from recsys_api.routers.dependencies import ChosenModel, PathId
from recsys_api.schemas import Body, Count, Id, ItemIds, Named
from recsys_api.serving import costs
from recsys_api.serving.served_model import ServedModel
from recsys_api.serving.service import Service, TheService
from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.catalogue.changes import Cells, read_changes
from recsys_meta.schema import ITEM_ID, TITLE

router = APIRouter(prefix="/v1", tags=["items"])

ITEM = "/items/{item_id:quoted}"
MOST_ITEMS = 10_000  # in one request
FEED = Policy(Level.ADMIN, most_bytes=8 * 2**20, most_keys=None)

Excluded = Annotated[ItemIds | None, Query(description="Items that must not be listed.")]
Only = Annotated[ItemIds | None, Query(description="These items, in this order, in place of a search.")]


class Item(Named):
    fields: dict[str, Any]


class Items(BaseModel):
    items: list[Item]


class Neighbour(Named):
    score: float


class Neighbours(BaseModel):
    items: list[Neighbour]


class ItemBody(BaseModel):
    """Fields may stand in `fields`, as a GET gives them, or beside `title`. A new name is an attribute."""

    model_config = ConfigDict(extra="allow")

    title: str | None = None
    fields: dict[str, Any] = {}

    def cells(self) -> Cells:
        title = {TITLE: self.title} if TITLE in self.model_fields_set else {}
        return {**(self.model_extra or {}), **self.fields, **title}


class NamedItem(ItemBody):
    item_id: Id


class ItemFeed(Body):
    items: list[NamedItem] = Field([], max_length=MOST_ITEMS, fail_fast=True)
    withdraw: ItemIds = []


class Changed(BaseModel):
    stored: int
    withdrawn: int
    unknown_items: list[str] = Field(description="Ids that were passed over: the catalogue lacks them.")
    new_attributes: dict[str, str] = Field(description="Their kinds, by name. A misspelt field shows here.")


@router.get("/items", response_model=Items)
@Policy(Level.PUBLIC)
async def search_items(
    served: ChosenModel, q: Annotated[str, Query(max_length=500)] = "", k: Count = 20, only: Only = None
) -> Any:
    """Items by title, id or description: the closest matches first, and of those the most rated."""
    model = visible(served.recommender)
    if only is None:
        return {"items": await served.run(costs.of_lookup(k), lambda: model.search(q, k).items)}
    if q:
        raise UserError("give `q` or `only`, not both", "only")
    catalogue = model.catalogue
    rows = np.array(catalogue.rows_of(only, "only"), int)
    rows = (rows if sees_all.get() else rows[catalogue.listed[rows]])[:k]

    def describe() -> list[dict[str, Any]]:
        return Answer(catalogue.names(rows) | {"fields": catalogue.field_values(rows)}).items

    return {"items": await served.run(costs.of_lookup(len(rows)), describe)}


@router.get(ITEM, response_model=Item)
@Policy(Level.PUBLIC)
async def read_item(item_id: PathId, served: ChosenModel) -> Any:
    return visible(served.recommender).item(item_id)


@router.get(ITEM + "/similar", response_model=Neighbours)
@Policy(Level.PUBLIC)
async def similar_items(item_id: PathId, served: ChosenModel, k: Count = 10, exclude: Excluded = None) -> Any:
    """The items most like this one in audience and fields."""
    similar = await served.run(costs.of_lookup(k), lambda: served.recommender.similar(item_id, k, exclude))
    return {"items": similar.items}


@router.get(ITEM + "/together", response_model=Neighbours)
@Policy(Level.PUBLIC)
async def items_together(
    item_id: PathId, served: ChosenModel, k: Count = 10, exclude: Excluded = None
) -> Any:
    """What is taken in the same order or session as this item. Without those, in the same visit."""
    return {"items": served.recommender.together(item_id, k, exclude).items}


@router.put("/items")
@FEED
def put_items(body: ItemFeed, served: ChosenModel, service: TheService) -> Changed:
    """Add, replace and withdraw many items, all or none. The reply waits for every worker."""
    return _feed(body, served, service, partial=False)


@router.patch("/items")
@FEED
def patch_items(body: ItemFeed, served: ChosenModel, service: TheService) -> Changed:
    """Change only what is named, such as a stock level. No item is added, or offered again."""
    return _feed(body, served, service, partial=True)


@router.put(ITEM)
@Policy(Level.ADMIN)
def put_item(item_id: PathId, body: ItemBody, served: ChosenModel, service: TheService) -> Item:
    """Add an item, replace its title and fields, or offer it again. The reply waits for every worker."""
    return _change(item_id, body, served, service, partial=False)


@router.patch(ITEM)
@Policy(Level.ADMIN)
def patch_item(item_id: PathId, body: ItemBody, served: ChosenModel, service: TheService) -> Item:
    """Change only what is named. The reply waits for every worker."""
    return _change(item_id, body, served, service, partial=True)


@router.delete(ITEM, status_code=204)
@Policy(Level.ADMIN)
def withdraw_item(item_id: PathId, served: ChosenModel, service: TheService) -> None:
    """Never offer this item again; ratings of it still count. The reply waits for every worker."""
    if _feed(ItemFeed(withdraw=[item_id]), served, service, partial=False).unknown_items:
        raise NotFoundError(f"item {item_id!r} is not in the catalogue", ITEM_ID)


def _feed(body: ItemFeed, served: ServedModel, service: Service, partial: bool) -> Changed:
    dataset, items = served.dataset.name, [(item.item_id, item.cells()) for item in body.items]
    changes = read_changes(served.recommender.catalogue, items, body.withdraw, partial)
    # Another of the dataset's models may offer an item that this one never had.
    unknown = dict.fromkeys(changes.unknown)
    for item_id in unknown.keys() & served.recommender.catalogue.own_ids(body.withdraw, "withdraw"):
        if service.models.knows(dataset, item_id):
            changes.listed[item_id] = False
            del unknown[item_id]
    service.home.items.store(dataset, changes)
    service.spread_changes()
    return Changed(
        stored=len(changes.cells),
        withdrawn=list(changes.listed.values()).count(False),
        unknown_items=list(unknown),
        new_attributes=changes.attributes,
    )


def _change(item_id: str, body: ItemBody, served: ServedModel, service: Service, partial: bool) -> Item:
    changes = read_changes(served.recommender.catalogue, [(item_id, body.cells())], partial=partial)
    if changes.unknown:
        raise NotFoundError(f"item {item_id!r} is not in the catalogue", ITEM_ID)
    [item_id], catalogue = changes.cells, served.recommender.catalogue.changed(changes)[0]
    service.home.items.store(served.dataset.name, changes)
    service.spread_changes()
    [cells] = catalogue.cells(np.array([catalogue.rows[item_id]]), catalogue.kinds)
    return Item(item_id=item_id, title=cells.pop(TITLE), fields=cells)
