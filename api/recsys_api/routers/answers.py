"""Answers from posted ratings. They need no database."""

from collections.abc import Awaitable
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from recsys_api.http.access import Level, Policy
from recsys_api.http.visibility import check_names
from recsys_api.schemas import (
    Asking,
    Count,
    Id,
    ItemIds,
    Listing,
    Named,
    Rated,
    Recommendations,
    Reply,
    as_request,
)
from recsys_api.serving import costs
from recsys_api.serving.served_model import AnswerResponse
from recsys_api.serving.service import TheService
from recsys_meta.inference.lists.questions import Strategy
from recsys_meta.inference.request import Adaptation

router = APIRouter(prefix="/v1", tags=["answers"])


class RecommendationsBody(Listing, Rated):
    user_id: Id | None = Field(None, description="Only puts the user in an arm of a running experiment.")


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
@Policy(Level.PUBLIC, direct=True)
async def recommend(body: RecommendationsBody, service: TheService) -> Response:
    """The k best items that the user has not rated. Filters apply before the cut."""
    served, request = service.models.get(body.model), as_request(body.ratings, body)
    check_names(served.recommender, body.where, body.profile)
    if (
        body.user_id is None
        or not body.experiment
        or not (experiment := service.experiments.get(served.name))
    ):
        return await served.recommend(request)

    def from_arm(name: str) -> Awaitable[AnswerResponse]:
        arm = service.models.get(name)
        check_names(arm.recommender, body.where, body.profile)  # it may have other fields
        return arm.recommend(request)

    return await experiment.recommend(body.user_id, served, from_arm)


@router.post("/predictions", response_model=Predictions)
@Policy(Level.PUBLIC, direct=True)
async def predict(body: PredictionsBody, service: TheService) -> Response:
    """The user's rating of each item, in order. An unknown id stands for an item with no information."""
    served = service.models.get(body.model)
    check_names(served.recommender, profile=body.profile)

    def work() -> Response:
        options: dict[str, Any] = {"profile": body.profile, "adaptation": body.adaptation, "now": body.now}
        return served.reply(served.recommender.predict(body.ratings, body.item_ids, **options), "predictions")

    cost = costs.of_predictions(len(body.ratings), len(body.item_ids), body.adaptation == "rehearsed")
    return await served.run(cost, work)


@router.post("/questions", response_model=Questions)
@Policy(Level.PUBLIC, direct=True)
async def ask(body: QuestionsBody, service: TheService) -> Response:
    """What to ask next: items that the user is likely to know, and whose rating tells most."""
    served = service.models.get(body.model)
    check_names(served.recommender, profile=body.profile)
    options = body.model_dump(exclude={"model", "ratings"})
    cost = costs.of_questions(len(body.ratings), body.k, len(body.skipped or ()) + len(body.among or ()))
    return await served.run(cost, lambda: served.reply(served.recommender.questions(body.ratings, **options)))
