"""The catalogue as a whole: its fields, their values, and the filter that holds for every list."""

from collections import Counter
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, Field

from recsys_api import schemas
from recsys_api.http.access import Level, Policy
from recsys_api.http.visibility import visible, visible_user_fields
from recsys_api.routers.dependencies import ChosenModel, PathId
from recsys_api.schemas import Count, Where
from recsys_api.serving import costs
from recsys_api.serving.service import TheService
from recsys_meta.addresses import IMAGE
from recsys_meta.data.features import FieldCodes
from recsys_meta.inference.catalogue.catalogue import Catalogue as Items
from recsys_meta.inference.catalogue.search import holding
from recsys_meta.schema import Scale

router = APIRouter(prefix="/v1/catalogue", tags=["items"])

MOST_CHOICES = 50  # a field with more values than this lists none
MOST_FIELDS = 1_000


class FieldSummary(BaseModel):
    name: str
    kind: str
    values: list[str] = Field([], description=f"As they were written, if there are at most {MOST_CHOICES}.")
    count: int = Field(0, description="How many values there are.")
    min: float | None = Field(None, description="Of an item's numeric field.")
    max: float | None = None
    attribute: bool = Field(False, description="It came through the API, and changes only when named.")


class Offer(BaseModel):
    items: int = Field(description="How many are on offer.")
    filter: dict[str, Any] | None = Field(description="What they must pass.")


class Catalogue(Offer):
    filter_fault: str | None = Field(
        description="Why this model cannot apply the filter, and offers nothing."
    )
    dataset: str
    model: str
    version: int
    scale: Scale | None = Field(description="Null for purchases or clicks.")
    has_images: bool
    item_fields: list[FieldSummary]
    user_fields: list[FieldSummary]


class Value(BaseModel):
    value: str
    items: int


class Values(BaseModel):
    values: list[Value]


class PublicFields(schemas.Body):
    fields: list[str] = Field(max_length=MOST_FIELDS, description="Fields of items or users, and attributes.")


@router.get("")
@Policy(Level.PUBLIC)
async def describe_catalogue(served: ChosenModel) -> Catalogue:
    """What a client needs to draw its controls: the scale, and the fields of items and users."""
    model = visible(served.recommender)
    catalogue, shown = model.catalogue, visible_user_fields(model)
    user_fields = [
        codes for codes in model.scorer.codebook.user_vocabulary.fields if codes.field.name in shown
    ]

    def describe() -> Catalogue:
        fields = [
            field
            for field in catalogue.fields.values()
            if not field.is_content and field.name not in catalogue.addresses
        ]
        return Catalogue(
            dataset=served.dataset.name,
            model=served.name,
            version=served.version,
            items=catalogue.offered,
            filter=catalogue.where,
            filter_fault=catalogue.filter_fault,
            scale=served.dataset.scale,
            has_images=IMAGE in catalogue.addresses,
            item_fields=[_item_field(catalogue, field.name, field.kind) for field in fields],
            user_fields=[_user_field(codes) for codes in user_fields],
        )

    return await served.run(costs.of_lookup(MOST_CHOICES), describe)


@router.get("/values")
@Policy(Level.PUBLIC)
async def find_values(
    served: ChosenModel, field: str, q: Annotated[str, Query(max_length=500)] = "", k: Count = 20
) -> Values:
    """The values of an item field that hold every word of `q`, the commonest first."""
    catalogue = visible(served.recommender).catalogue

    def find() -> Values:
        counts = catalogue.values(field)
        found = zip(counts.items(), holding(list(counts), q), strict=True)
        commonest = Counter(dict(pair for pair, holds in found if holds)).most_common(k)
        return Values(values=[Value(value=value, items=count) for value, count in commonest])

    return await served.run(costs.of_lookup(k), find)


@router.put("/filter")
@Policy(Level.ADMIN)
def set_filter(where: Annotated[Where, Body()], served: ChosenModel, service: TheService) -> Offer:
    """Offer only the items that pass this `where`; `{}` lifts it. The reply waits for every worker."""
    catalogue = service.home.items.set_filter(served.dataset.name, served.recommender.catalogue, where)
    service.spread_changes()
    return Offer(items=catalogue.offered, filter=catalogue.where)


@router.get("/public")
@Policy(Level.API)
async def read_public_fields(served: ChosenModel) -> PublicFields:
    """What the public key sees and filters by, beside ids and titles."""
    return PublicFields(fields=sorted(served.recommender.catalogue.public))


@router.put("/public")
@Policy(Level.ADMIN)
def set_public_fields(body: PublicFields, served: ChosenModel, service: TheService) -> PublicFields:
    """Make these fields public, and all others private. The reply waits for every worker."""
    fields = service.home.items.set_public_fields(served.dataset.name, served.recommender, body.fields)
    service.spread_changes()
    return PublicFields(fields=fields)


@router.delete("/attributes/{attribute:quoted}", status_code=204)
@Policy(Level.ADMIN)
def remove_attribute(attribute: PathId, served: ChosenModel, service: TheService) -> None:
    """From every item. It can then be set again, with another type. The reply waits for every worker."""
    service.home.items.remove_attribute(served.dataset.name, served.recommender.catalogue, attribute)
    service.spread_changes()


def _item_field(catalogue: Items, name: str, kind: str) -> FieldSummary:
    summary = FieldSummary(name=name, kind=kind, attribute=name in catalogue.attributes)
    if kind == "numeric":
        summary.min, summary.max = catalogue.filter.range(name, catalogue.allowed())
    else:
        summary.count = len(values := catalogue.values(name))
        summary.values = sorted(values, key=str.casefold) if summary.count <= MOST_CHOICES else []
    return summary


def _user_field(codes: FieldCodes) -> FieldSummary:
    values = list(codes.values)
    shown = values if len(values) <= MOST_CHOICES else []
    return FieldSummary(name=codes.field.name, kind=codes.field.kind, values=shown, count=len(values))
