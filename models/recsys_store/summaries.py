"""Models as the server and the command line show them."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import Literal

from pydantic import BaseModel, Field

from recsys_store.tables import ModelVersion
from recsys_store.versions import Models


class VersionSummary(BaseModel, from_attributes=True):
    version: int
    live: bool
    status: Literal["live", "loading", "damaged", "standing in"] | None = Field(
        None, description="A live version that is loading or damaged does not answer: another may stand in."
    )
    method: str
    dataset: str
    refitted: bool
    created_at: datetime
    metrics: dict[str, dict[str, float | None]]


class ModelSummary(BaseModel):
    """`version`, `method`, `dataset` and `refitted` are those of the live version."""

    name: str
    default: bool
    version: int
    serving: int | None = Field(description="The version that answers: another if the live one is damaged.")
    method: str
    dataset: str
    refitted: bool
    versions: list[VersionSummary]


def summarize(
    versions: list[ModelVersion],
    default: str | None,
    serving: Mapping[str, int],
    any_damaged: bool = True,
) -> list[ModelSummary]:
    """`versions` are ordered by name. Unless some failed to load, one that does not answer yet is loading."""
    summaries = []
    for name, group in groupby(versions, lambda version: version.name):
        own, answering = [VersionSummary.model_validate(version) for version in group], serving.get(name)
        live = next(version for version in own if version.live)
        live.status = "damaged" if any_damaged else "loading"
        for version in own:
            if version.version == answering:
                version.status = "live" if version.live else "standing in"
        summaries.append(
            ModelSummary(name=name, default=name == default, serving=answering, versions=own, **dict(live))
        )
    return summaries


def check_and_summarize(models: Models) -> list[ModelSummary]:
    """As a server that started now would find them: it tries the live version, then the one live before."""
    serving: dict[str, int] = {}
    for stored in sorted(models.servable(), key=lambda stored: not stored.live):
        if stored.name not in serving:
            with suppress(Exception):  # whatever the cause, a server would not answer with it
                models.load(stored)
                serving[stored.name] = stored.version
    return summarize(models.all(), models.default(), serving)
