"""Placements and their changes, as the server and the command line show them."""

from datetime import datetime

from pydantic import BaseModel, Field

from recsys_meta.inference.placement import Placement
from recsys_store.placements import Revision


class NamedPlacement(Placement):
    name: str
    dataset: str
    stored: bool = Field(description="False for a source that is not configured.")
    revision: int = Field(description="It rises with each change, from 0.")
    changed_at: datetime | None = None
    warnings: list[str] = Field(description="What today's catalogue keeps it from doing.")


class Change(BaseModel):
    revision: int
    changed_at: datetime | None
    action: str | None = Field(description="put, apply (from a file), delete or undo.")
    placement: Placement | None = Field(None, description="What was stored after it, if anything.")


def as_named(revision: Revision, faults: list[str]) -> NamedPlacement:
    assert revision.placement
    return NamedPlacement(
        **dict(revision.placement),
        name=revision.name,
        dataset=revision.dataset,
        stored=revision.stored is not None,
        revision=revision.number,
        changed_at=revision.changed_at,
        warnings=faults,
    )


def as_change(revision: Revision) -> Change:
    return Change(
        revision=revision.number,
        changed_at=revision.changed_at,
        action=revision.action,
        placement=revision.stored,
    )
