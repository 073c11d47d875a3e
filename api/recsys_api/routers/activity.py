"""What the web page watches: which models answer, the events that arrive, and one user's history."""

import math
import time
from datetime import datetime
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from recsys_api.http.access import Level, Policy
from recsys_api.routers.dependencies import ChosenModel, StoredId
from recsys_api.schemas import Count, Named
from recsys_api.serving.served_model import ServedModel
from recsys_api.serving.service import TheService
from recsys_meta.inference.history.events import label_of
from recsys_meta.inference.history.recorded import is_impression
from recsys_meta.metrics.backtest import BacktestReport
from recsys_meta.roles import Role, RoleName
from recsys_meta.schema import kind_name
from recsys_store import activity

router = APIRouter(prefix="/v1", tags=["activity"])

Span = Literal["hour", "day", "week", "month"]
STEPS = {"hour": (60, 60), "day": (1_800, 48), "week": (10_800, 56), "month": (86_400, 30)}  # seconds, count


class Answering(BaseModel):
    name: str
    version: int
    dataset: str
    dataset_hash: str

    @classmethod
    def of(cls, served: ServedModel) -> "Answering":
        dataset = served.dataset
        return cls(name=served.name, version=served.version, dataset=dataset.name, dataset_hash=dataset.hash)


class Serving(BaseModel):
    revision: int = Field(description="Rises with each change to a model, a dataset or a catalogue.")
    models: list[Answering]


class LiveModel(Answering):
    method: str
    created_at: datetime
    follows_events: bool = Field(description="Whether posted events change everyone's lists.")
    backtest: BacktestReport | None = Field(description="Null for data without times.")


class Arrivals(BaseModel):
    start: datetime
    step: int = Field(description="In seconds. The last step is still running.")
    counts: list[int | None] = Field(description="Null for a step before the latest million events.")
    latest: datetime | None = Field(description="When the last of them came.")


class RisingItem(Named):
    users: int = Field(description="How many had a counted event of it in the last `seconds`.")
    users_before: int = Field(description="And in as many seconds before those.")


class Trending(BaseModel):
    seconds: float = Field(description="The span, or less on a busy server.")
    counted: list[str] = Field(description="The events that count: never impressions or unfamiliar kinds.")
    items: list[RisingItem]


class Activity(BaseModel):
    now: datetime
    model: LiveModel
    arrivals: Arrivals
    trending: Trending


class PastEvent(Named):
    rating: float | None = Field(description="On the model's scale. Null for an event without one.")
    liked: bool
    event: str | None
    role: RoleName
    amount: float | None
    timestamp: float | None = Field(description="Seconds since 1970.")


class History(BaseModel):
    user_id: str
    total: int = Field(description="How many events they have, with those beyond the `limit`.")
    events: list[PastEvent]


@router.get("/serving")
@Policy(Level.PUBLIC)
async def read_serving(service: TheService) -> Serving:
    """The versions that answer, from memory. A client that keeps state reloads it when this changes."""
    revision = service.revision  # read first, so that it is never newer than the models
    models = [Answering.of(service.models.get(name)) for name in service.models.versions]
    return Serving(revision=revision, models=models)


@router.get("/activity", response_model=Activity)
@Policy(Level.API)
def read_activity(service: TheService, served: ChosenModel, span: Span = "hour", k: Count = 10) -> Any:
    """The model that answers, the events that its dataset received over the span, and the rising items."""
    now, (step, steps), model = time.time(), STEPS[span], served.recommender
    database, dataset, start = service.home.database, served.dataset, (now // step - steps + 1) * step
    seconds, rising, counted = activity.rising(database, dataset, now, step * steps, k)
    rows, titles = model.catalogue.rows, model.catalogue.titles
    return {
        "now": now,
        "model": {
            **dict(Answering.of(served)),
            "method": model.card.method,
            "created_at": service.home.models.get(served.name, served.version).created_at,
            "follows_events": bool(model.scorer.live_signals),
            "backtest": model.card.report.get("backtest"),
        },
        "arrivals": {"start": start, "step": step}
        | activity.arrivals(database, dataset, start, step, steps)._asdict(),
        "trending": {
            "seconds": seconds,
            "counted": counted,
            "items": [
                item._asdict() | {"title": titles[rows[item.item_id]] if item.item_id in rows else None}
                for item in rising
            ],
        },
    }


@router.get("/users/{user_id:quoted}/history", tags=["users"])
@Policy(Level.API)
def read_history(
    user_id: StoredId, service: TheService, chosen: ChosenModel, limit: Annotated[Count, Query()] = 100
) -> History:
    """What a list for this user draws on, newest first: their events in the dataset and the stored ones."""
    served, users = service.models.with_users(None, chosen.name)
    catalogue = served.recommender.catalogue
    history = users.whole_history(user_id)
    events = history.events[~is_impression(history.events)]
    latest = events[::-1][:limit].copy()
    are_liked = served.recommender.scorer.reading.is_liked(latest).tolist()
    kinds = [*(kind.name for kind in served.dataset.kinds), *map(kind_name, history.unknown_events)]
    kinds_by_label = {label_of(kind): kind for kind in kinds if kind}
    return History(
        user_id=user_id,
        total=len(events),
        events=[
            PastEvent(
                item_id=catalogue.ids[event["item"]],
                title=catalogue.titles[event["item"]],
                rating=_as_given(event["rating"]) if event["has_stars"] else None,
                liked=liked,
                event=kinds_by_label.get(event["label"]),
                role=_role(event, liked),
                amount=None if math.isnan(event["amount"]) else _as_given(event["amount"]),
                timestamp=event["time"] if math.isfinite(event["time"]) else None,
            )
            for event, liked in zip(latest, are_liked, strict=True)
        ],
    )


def _role(event: np.void, liked: bool) -> RoleName:
    """Of the event, which may differ from its kind's: stars are taken, and a negative amount is a return."""
    if event["has_stars"] and not (event["role"] & int(Role.NEGATIVE) or event["amount"] < 0):
        return "taken"
    if not liked:
        return "negative"
    return "interest" if event["role"] & int(Role.INTEREST) else "taken"


def _as_given(number: np.float32) -> float:
    """Without the digits that widening it would add."""
    return float(f"{number:.7g}")
