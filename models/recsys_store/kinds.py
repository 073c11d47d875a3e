"""The roles of stored events, for queries.

The log holds each kind as it was written, and its role follows from the dataset. Posted impressions never
enter the log, but it may hold those of release 0.2.0, and events whose kind has since been made `shown`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import Session

from recsys_meta.inference.history.events import UNFAMILIAR, Kinds
from recsys_meta.roles import Role
from recsys_meta.schema import EVENT, Manifest, kind_name
from recsys_store.tables import StoredDataset, StoredEvent

MOST_KINDS = 500  # the commonest, that a query names
LIKED_RATING, PLAIN_EVENT = "liked rating", "event without a kind"
HAS_STARS = StoredEvent.scale_low.is_not(None)
KIND = func.coalesce(StoredEvent.event, "")


class Counted(NamedTuple):
    """Some events of the log."""

    condition: ColumnElement[bool]
    names: list[str]  # what they are, to tell a reader


def current_manifest(session: Session, dataset: str) -> Manifest | None:
    found = session.scalar(select(StoredDataset.manifest).filter_by(name=dataset, current=True))
    return None if found is None else Manifest.model_validate(found)


def kinds_of(manifest: Manifest | None) -> Kinds:
    """Stored events can outlive their dataset, and then have their usual roles."""
    return Kinds(manifest.kinds, manifest.has_purchases) if manifest else Kinds(())


def posted_kinds(session: Session, dataset: str, *chosen: ColumnElement[bool]) -> list[str]:
    """Of these stored events, as they were written, and the commonest first. "" stands for none."""
    query = select(StoredEvent.event).filter_by(dataset=dataset).where(*chosen).group_by(StoredEvent.event)
    commonest = query.order_by(func.count().desc(), StoredEvent.event).limit(MOST_KINDS)
    return [kind or "" for kind in session.scalars(commonest)]


def shown_among(spellings: Iterable[str | None], kinds: Kinds) -> list[str]:
    return [each for each in set(spellings) if each and kinds.look_up(each).role & Role.SHOWN]


def is_no_impression(shown: list[str]) -> ColumnElement[bool]:
    """Stars count whatever their kind."""
    return KIND.not_in(shown) | HAS_STARS


def without_impressions(events: pa.Table, kinds: Kinds) -> pa.Table:
    """Likewise, for rows of the archive."""
    shown = shown_among(pc.unique(events[EVENT]).to_pylist(), kinds)
    return events.filter(~pc.field(EVENT).isin(shown) | pc.field("scale_low").is_valid()) if shown else events


def likes(spellings: Iterable[str], manifest: Manifest | None, roles: Role) -> Counted:
    """Liked ratings, and events of the familiar kinds in these roles. `spellings` are those that occur."""
    kinds = kinds_of(manifest)
    found = {each: kinds.look_up(each).role for each in spellings}
    chosen = [each for each, role in found.items() if role & roles and not role & UNFAMILIAR]
    negative = [each for each, role in found.items() if role & Role.NEGATIVE]
    condition = or_(
        HAS_STARS & (StoredEvent.rating >= StoredEvent.liked_from) & KIND.not_in(negative),
        ~HAS_STARS & (StoredEvent.rating > 0) & KIND.in_(chosen),
    )
    has_scale = bool(manifest and manifest.scale)
    names = {kind_name(each) for each in chosen}
    names |= {kind.name for kind in manifest.kinds if Role.named(kind.role) & roles} if manifest else set()
    named = sorted(names - {""})
    if has_scale:
        named.insert(0, LIKED_RATING)
    elif "" in names or not named:
        named.append(PLAIN_EVENT)
    return Counted(condition & (func.coalesce(StoredEvent.amount, 0) >= 0), named)
