"""Answers from posted ratings. They need no database.

The gateway calls these functions through `DIRECT`, which takes a fraction of the time of FastAPI's
routing and parsing. They return their JSON ready-made; the router only describes them in OpenAPI.
"""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from api.gateway import Direct
from api.schemas import Asking, Count, ItemIds, Listing, Named, Rated, Recommendations, Reply
from api.served import Served
from api.service import TheService
from recsys_meta.inference.questions import Strategy
from recsys_meta.inference.request import Adaptation, Request

router = APIRouter(prefix="/v1", tags=["answers"])

# A request within these sizes is quick enough for the event loop.
FEW_RATINGS, FEW_ITEMS, FEW_IDS = 50, 100, 500


class RecommendationsBody(Listing, Rated):
    pass


class PredictionsBody(Asking, Rated):
    item_ids: ItemIds
    adaptation: Adaptation = "shortcut"


class QuestionsBody(Asking, Rated):
    k: Count = 10
    skipped: ItemIds | None = Field(None, description="Items that the user said they do not know.")
    among: ItemIds | None = Field(None, description="Ask only about these, which the user surely knows.")
    strategy: Strategy = "informative"


class Prediction(BaseModel):
    item_id: str
    known: bool
    mean: float = Field(description="The expected rating.")
    median: float = Field(description="A level of the scale.")
    low: float = Field(description="From `low` to `high` is an 80% interval.")
    high: float
    p_like: float = Field(description="The chance of a liked rating.")


class Predictions(Reply):
    predictions: list[Prediction]


class Questions(Reply):
    items: list[Named]


@router.post("/recommendations", response_model=Recommendations)
async def recommend(body: RecommendationsBody, service: TheService) -> bytes:
    """The k best items that the user has not rated. Filters apply before the cut."""
    return await make_list(service.models.get(body.model), body.by_item(), body)


@router.post("/predictions", response_model=Predictions)
async def predict(body: PredictionsBody, service: TheService) -> bytes:
    """The user's rating of each item, in order. An unknown id stands for an item with no information."""
    served = service.models.get(body.model)

    def work() -> bytes:
        options: dict[str, Any] = {"profile": body.profile, "adaptation": body.adaptation}
        return served.reply(
            served.recommender.predict(body.by_item(), body.item_ids, **options), "predictions"
        )

    small = len(body.ratings) <= FEW_RATINGS and len(body.item_ids) <= FEW_IDS
    return work() if small and body.adaptation == "shortcut" else await served.slow.run(work)


@router.post("/questions", response_model=Questions)
async def ask(body: QuestionsBody, service: TheService) -> bytes:
    """What to ask next: items that the user is likely to know, and whose rating tells most."""
    served = service.models.get(body.model)
    options = body.model_dump(exclude={"model", "ratings"})
    return await served.slow.run(
        lambda: served.reply(served.recommender.questions(body.by_item(), **options))
    )


async def make_list(served: Served, ratings: Mapping[str, float | None], asked: Listing) -> bytes:
    request = Request(
        ratings,
        asked.k,
        asked.profile,
        asked.exclude,
        asked.only,
        asked.where,
        asked.sort,
        asked.diversity,
        asked.explain,
        asked.adaptation,
    )
    plain = asked.sort == "relevance" and asked.adaptation == "shortcut"
    small = len(ratings) <= FEW_RATINGS and asked.k <= FEW_ITEMS and len(asked.exclude or ()) <= FEW_IDS
    if plain and small and not (asked.explain or asked.diversity or asked.where or asked.only):
        return await served.recommend(request)
    return await served.recommend_slowly(request)


DIRECT: dict[str, Direct] = {
    "/v1/recommendations": lambda body, service: recommend(
        RecommendationsBody.model_validate_json(body), service
    ),
    "/v1/predictions": lambda body, service: predict(PredictionsBody.model_validate_json(body), service),
    "/v1/questions": lambda body, service: ask(QuestionsBody.model_validate_json(body), service),
}
