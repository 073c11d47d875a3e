"""What the web page watches: which models answer, the events that arrive, and one user's history."""

import math
import random
import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from recsys_api.http.access import Level, Policy
from recsys_api.routers.dependencies import ChosenModel, DatasetQuery, StoredId
from recsys_api.schemas import Count, Name, Named
from recsys_api.serving.served_model import ServedModel
from recsys_api.serving.service import Service, TheService
from recsys_meta.errors import NotFoundError
from recsys_meta.inference.history.events import label_of
from recsys_meta.inference.history.recorded import is_impression
from recsys_meta.metrics.backtest import BacktestReport
from recsys_meta.roles import Role, RoleName
from recsys_meta.schema import Manifest, kind_name
from recsys_store import activity
from recsys_store.tables import StoredEvent

router = APIRouter(prefix="/v1", tags=["activity"])

Span = Literal["hour", "day", "week", "month"]
STEPS = {"hour": (60, 60), "day": (1_800, 48), "week": (10_800, 56), "month": (86_400, 30)}  # seconds, count


class Answering(BaseModel):
    name: str
    version: int
    method: str
    dataset: str
    dataset_hash: str

    @classmethod
    def of(cls, served: ServedModel) -> "Answering":
        dataset, method = served.dataset, served.recommender.card.method
        return cls(
            name=served.name,
            version=served.version,
            method=method,
            dataset=dataset.name,
            dataset_hash=dataset.hash,
        )


class Serving(BaseModel):
    revision: int = Field(description="Rises with each change to a model, a dataset or a catalogue.")
    models: list[Answering]
    default: str | None = Field(description="The default model, if it answers.")
    site: str | None = Field(description="The first allowed origin, where relative pictures are looked for.")


class LiveModel(Answering):
    created_at: datetime
    follows_events: bool = Field(description="Whether posted events change everyone's lists.")
    backtest: BacktestReport | None = Field(description="Null for data without times.")


class Arrivals(BaseModel):
    start: datetime
    step: int = Field(description="In seconds. The last step is still running.")
    counts: list[int | None] = Field(description="Null for a step before the latest million events.")
    latest: datetime | None = Field(description="When the last event came, also if that was before the span.")


class RisingItem(Named):
    users: int = Field(description="How many had a counted event of it in the last `seconds`.")
    users_before: int = Field(description="And in as many seconds before those.")


class Trending(BaseModel):
    seconds: float = Field(description="The span, or less on a busy server.")
    counted: list[str] = Field(description="The events that count: never impressions or unfamiliar kinds.")
    items: list[RisingItem]


class ArrivedEvent(BaseModel):
    id: int
    user_id: str
    item_id: str
    event: str | None
    rating: float | None = Field(description="As it was given. Null for an event without one.")
    amount: float | None
    received_at: datetime

    @classmethod
    def of(cls, stored: StoredEvent) -> "ArrivedEvent":
        event = cls.model_validate(stored, from_attributes=True)
        return event.model_copy(update={"rating": None}) if stored.scale_low is None else event


class Activity(BaseModel):
    now: datetime
    model: LiveModel | None = Field(description="Null if no version of it loads.")
    arrivals: Arrivals
    trending: Trending
    latest_events: list[ArrivedEvent] = Field(description="Newest first.")
    latest_items: list[Named] = Field(
        description="The last on offer in the catalogue, the latest added first."
    )


class PastEvent(Named):
    rating: float | None = Field(description="On the model's scale. Null for an event without one.")
    liked: bool
    event: str | None
    role: RoleName
    amount: float | None
    timestamp: float | None = Field(description="Seconds since 1970.")


class Users(BaseModel):
    user_ids: list[str]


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
    default = None
    with suppress(HTTPException, NotFoundError):
        default = service.models.get().name
    sites = (origin for origin in service.settings.allowed_origins if origin != "*")
    return Serving(revision=revision, models=models, default=default, site=next(sites, None))


@router.get("/activity", response_model=Activity)
@Policy(Level.API)
def read_activity(
    service: TheService,
    dataset: DatasetQuery = None,
    model: Name | None = None,
    span: Span = "hour",
    k: Count = 10,
) -> Any:
    """The model that answers, the events that its dataset received over the span, and the rising items."""
    now, (step, steps), database = time.time(), STEPS[span], service.home.database
    start = (now // step - steps + 1) * step
    served, manifest = _watched(service, dataset, model)
    seconds, rising, counted = activity.rising(database, manifest, now, step * steps, k)
    latest = activity.latest(database, manifest, k)
    return {
        "now": now,
        "model": served and _live_model(service, served),
        "arrivals": {
            "start": start,
            "step": step,
            "counts": activity.arrivals(database, manifest, start, step, steps),
            "latest": max((event.received_at for event in latest), default=None),
        },
        "trending": {
            "seconds": seconds,
            "counted": counted,
            "items": [item._asdict() | {"title": _title(served, item.item_id)} for item in rising],
        },
        "latest_events": list(map(ArrivedEvent.of, latest)),
        "latest_items": _latest_items(served, k) if served else [],
    }


def _watched(service: Service, dataset: str | None, model: str | None) -> tuple[ServedModel | None, Manifest]:
    """Events still arrive while no version of their model loads."""
    try:
        served = service.models.of_dataset(dataset, model)
    except (HTTPException, NotFoundError):
        stored = service.home.models.of_dataset(dataset, model)
        return None, Manifest.model_validate(stored.card["dataset"])
    return served, served.dataset


def _live_model(service: Service, served: ServedModel) -> LiveModel:
    return LiveModel(
        **dict(Answering.of(served)),
        created_at=service.home.models.get(served.name, served.version).created_at,
        follows_events=bool(served.recommender.scorer.live_signals),
        backtest=served.recommender.card.report.get("backtest"),
    )


def _title(served: ServedModel | None, item_id: str) -> str | None:
    catalogue = served.recommender.catalogue if served else None
    return catalogue.titles[catalogue.rows[item_id]] if catalogue and item_id in catalogue.rows else None


def _latest_items(served: ServedModel, k: int) -> list[Named]:
    catalogue = served.recommender.catalogue
    rows = np.flatnonzero(catalogue.listed)[::-1][:k].tolist()
    return [Named(item_id=catalogue.ids[row], title=catalogue.titles[row]) for row in rows]


@router.get("/users", tags=["users"])
@Policy(Level.API)
def sample_users(service: TheService, chosen: ChosenModel, k: Count = 10) -> Users:
    """Some of the dataset's users, drawn at random: to try a list or a placement on."""
    user_ids = service.models.with_users(None, chosen.name)[1].user_ids()
    return Users(user_ids=random.sample(user_ids, min(k, len(user_ids))))


@router.get("/users/{user_id:quoted}/history", tags=["users"])
@Policy(Level.API)
def read_history(
    user_id: StoredId,
    service: TheService,
    chosen: ChosenModel,
    limit: Annotated[Count, Query()] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> History:
    """What a list for this user draws on, newest first: their events in the dataset and the stored ones."""
    served, users = service.models.with_users(None, chosen.name)
    catalogue = served.recommender.catalogue
    history = users.whole_history(user_id)
    events = history.events[~is_impression(history.events)]
    latest = events[::-1][offset : offset + limit].copy()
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
