"""Models as the server and the command line show them."""

from datetime import datetime
from itertools import groupby

from pydantic import BaseModel

from recsys_store.tables import ModelVersion


class VersionSummary(BaseModel, from_attributes=True):
    version: int
    live: bool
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
    method: str
    dataset: str
    refitted: bool
    versions: list[VersionSummary]


def summarize(versions: list[ModelVersion], default: str | None) -> list[ModelSummary]:
    """`versions` are ordered by name."""
    summaries = []
    for name, group in groupby(versions, lambda version: version.name):
        own = [VersionSummary.model_validate(version) for version in group]
        live = next(version for version in own if version.live)
        summaries.append(ModelSummary(name=name, default=name == default, versions=own, **dict(live)))
    return summaries
