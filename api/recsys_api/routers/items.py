"""The catalogue: read from memory, changed through the database."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, ConfigDict, Field

from recsys_api import costs
from recsys_api.access import Level, Policy
from recsys_api.schemas import ChosenModel, Count, Named, PathId
from recsys_api.service import TheService
from recsys_meta.data.features import Vocabulary
from recsys_meta.data.user_index import normal_id
from recsys_meta.errors import NotFoundError
from recsys_meta.ids import read_id
from recsys_meta.schema import TITLE, Scale

router = APIRouter(prefix="/v1", tags=["items"])

ITEM = "/items/{item_id:quoted}"
MOST_CHOICES = 50  # a field with more values than this lists none


class Item(Named):
    fields: dict[str, Any]


class Items(BaseModel):
    items: list[Item]


class Neighbour(Named):
    score: float


class Neighbours(BaseModel):
    items: list[Neighbour]


class ItemBody(BaseModel):
    """Fields may stand in `fields`, as a GET gives them, or beside `title`."""

    model_config = ConfigDict(extra="allow")

    title: str | None = None
    fields: dict[str, Any] = {}


class FieldSummary(BaseModel):
    name: str
    kind: str
    values: list[str] = Field(description=f"Those that the model knows, if there are at most {MOST_CHOICES}.")


class Catalogue(BaseModel):
    dataset: str
    model: str
    version: int
    items: int
    scale: Scale | None = Field(description="Null for purchases or clicks.")
    item_fields: list[FieldSummary]
    user_fields: list[FieldSummary]


async def _catalogue_id(item_id: PathId, served: ChosenModel) -> str:
    """An id that an earlier release put in the catalogue stays as it is."""
    return item_id if item_id in served.recommender.catalogue.rows else normal_id(item_id)


CatalogueId = Annotated[str, Depends(_catalogue_id)]


@router.get("/catalogue")
@Policy(Level.PUBLIC)
async def describe_catalogue(served: ChosenModel) -> Catalogue:
    """What a client needs to draw its controls: the scale, and the fields of items and users."""
    catalogue, codebook = served.recommender.catalogue, served.recommender.scorer.codebook
    return Catalogue(
        dataset=served.dataset.name,
        model=served.name,
        version=served.version,
        items=len(catalogue) - len(catalogue.withdrawn),
        scale=served.dataset.scale,
        item_fields=_summaries(codebook.item_vocabulary),
        user_fields=_summaries(codebook.user_vocabulary),
    )


@router.get("/items", response_model=Items)
@Policy(Level.PUBLIC)
async def search_items(
    served: ChosenModel, q: Annotated[str, Query(max_length=500)] = "", k: Count = 20
) -> Any:
    """Items whose title holds every word of `q`, the most rated first."""
    return {"items": await served.run(costs.of_lookup(k), lambda: served.recommender.search(q, k).items)}


@router.get(ITEM, response_model=Item)
@Policy(Level.PUBLIC)
async def read_item(item_id: CatalogueId, served: ChosenModel) -> Any:
    return served.recommender.item(item_id)


@router.get(ITEM + "/similar", response_model=Neighbours)
@Policy(Level.PUBLIC)
async def similar_items(item_id: CatalogueId, served: ChosenModel, k: Count = 10) -> Any:
    """The items most like this one in audience and fields."""
    return {
        "items": await served.run(costs.of_lookup(k), lambda: served.recommender.similar(item_id, k).items)
    }


@router.get(ITEM + "/together", response_model=Neighbours)
@Policy(Level.PUBLIC)
async def items_together(item_id: CatalogueId, served: ChosenModel, k: Count = 10) -> Any:
    """What is taken in the same order or session as this item. Without those, in the same visit."""
    return {"items": served.recommender.together(item_id, k).items}


@router.put(ITEM)
@Policy(Level.ADMIN)
def put_item(item_id: PathId, body: ItemBody, served: ChosenModel, service: TheService) -> Item:
    """Add an item, replace its title and fields, or offer it again. The reply waits for every worker."""
    if item_id not in served.recommender.catalogue.rows:
        item_id = read_id(item_id, "item_id")
    given = {name: value for name, value in (body.model_extra or {}).items() if name != "item_id"}
    content = served.recommender.catalogue.read_item(item_id, {**given, **body.fields, TITLE: body.title})
    del content["item_id"]
    service.home.items.put(served.dataset.name, item_id, content)
    service.spread_changes()
    return Item(item_id=item_id, title=content.pop(TITLE), fields=content)


@router.delete(ITEM, status_code=204)
@Policy(Level.ADMIN)
def withdraw_item(item_id: CatalogueId, served: ChosenModel, service: TheService) -> None:
    """Never offer this item again; ratings of it still count. The reply waits for every worker."""
    if not service.models.knows(served.dataset.name, item_id):
        raise NotFoundError(f"item {item_id!r} is not in the catalogue", "item_id")
    service.home.items.withdraw(served.dataset.name, item_id)
    service.spread_changes()


def _summaries(vocabulary: Vocabulary) -> list[FieldSummary]:
    return [
        FieldSummary(**codes.field.model_dump(), values=codes.values if codes.size <= MOST_CHOICES else [])
        for codes in vocabulary.fields
    ]
