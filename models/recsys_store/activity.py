"""What the log of events shows an operator: how many arrive, and which items are rising.

Each question reads a bounded number of events, however long the log is.
"""

import math
from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

from sqlalchemy import ColumnElement, Integer, case, cast, distinct, func, select
from sqlalchemy.orm import Session

from recsys_meta.roles import Role
from recsys_meta.schema import Manifest
from recsys_store.database import Database
from recsys_store.kinds import is_no_impression, kinds_of, likes, posted_kinds, shown_among
from recsys_store.tables import StoredEvent

MOST_COUNTED = 1_000_000  # the latest events of all datasets, for arrivals
MOST_COMPARED = 100_000  # the latest events of one dataset, for trends


class Rising(NamedTuple):
    item_id: str
    users: int  # with a counted event of it in the later period
    users_before: int


class Trending(NamedTuple):
    seconds: float  # of each period, which is less than was asked for where they would hold too many events
    items: list[Rising]
    counted: list[str]  # the names of the events that count


def arrivals(database: Database, dataset: Manifest, start: float, step: int, steps: int) -> list[int | None]:
    """How many of the stored events the server received in each `step` seconds from `start`.

    A step whose events are too far back to be counted has None.
    """
    with database.session() as session:
        last = session.scalar(select(func.max(StoredEvent.id))) or 0
        # Ids rise with the time of arrival, so bisection saves an index that every write would pay for.
        ids = range(max(last - MOST_COUNTED, 0), last + 1)
        first = ids.start + bisect_left(ids, start, key=lambda each: _arrival_from(session, each))
        counted_from = _arrival_from(session, first) if first == ids.start > 0 else start
        elapsed = (StoredEvent.received_at - start) / step
        place = cast(elapsed if database.is_sqlite else func.floor(elapsed), Integer).label("place")
        is_unrated = StoredEvent.scale_low.is_(None).label("is_unrated")
        query = (
            select(place, StoredEvent.event, is_unrated, func.count())
            .where(StoredEvent.id >= first, _in_order_of_id(dataset))
            .group_by("place", StoredEvent.event, "is_unrated")
        )
        rows = session.execute(query).all()
    shown = shown_among((row.event for row in rows), kinds_of(dataset))
    rows = [row for row in rows if not (row.is_unrated and row.event in shown)]
    counts = Counter[int]()
    for at, _, _, count in rows:
        counts[at] += count
    return [counts[at] if start + at * step >= counted_from else None for at in range(steps)]


def latest(database: Database, dataset: Manifest, k: int) -> list[StoredEvent]:
    """The last to arrive, however long ago, newest first. Beyond `MOST_COUNTED`, their own times decide."""
    with database.session() as session:
        last = session.scalar(select(func.max(StoredEvent.id))) or 0
        is_near = StoredEvent.id > last - MOST_COUNTED
        near = select(StoredEvent).where(is_near, _in_order_of_id(dataset)).order_by(StoredEvent.id.desc())
        far = select(StoredEvent).filter_by(dataset=dataset.name).order_by(StoredEvent.timestamp.desc())
        found = session.scalars(near.limit(k)).all() or session.scalars(far.limit(k)).all()
    shown = shown_among((event.event for event in found), kinds_of(dataset))
    return [event for event in found if event.scale_low is not None or event.event not in shown]


def _in_order_of_id(dataset: Manifest) -> ColumnElement[bool]:
    """Joining the name to nothing keeps the planner from the indexes that begin with it."""
    return StoredEvent.dataset + "" == dataset.name


def rising(database: Database, dataset: Manifest, now: float, seconds: float, k: int) -> Trending:
    """The items whose users rose most, beyond chance, between the last two periods of `seconds`.

    It counts the events that move a model's trends.
    """
    time = StoredEvent.timestamp
    own = [StoredEvent.dataset == dataset.name, time <= now, ~StoredEvent.is_private]
    with database.session() as session:
        since = _start_of_latest(session, own, now - 2 * seconds)
        spellings = posted_kinds(session, dataset.name, *own, time >= since)
        if shown := shown_among(spellings, kinds_of(dataset)):
            since = _start_of_latest(session, [*own, is_no_impression(shown)], now - 2 * seconds)
            spellings = posted_kinds(session, dataset.name, *own, time >= since)
        if since > now - 2 * seconds:
            seconds = (now - since) / 2
        counted = likes(spellings, dataset, Role.INTEREST | Role.TAKEN)
        users, before = (
            func.count(distinct(case((period, StoredEvent.user_id))))
            for period in (time > now - seconds, time <= now - seconds)
        )
        query = (
            select(StoredEvent.item_id, users, before)
            .where(*own, time > since, counted.condition)
            .group_by(StoredEvent.item_id)
            .having(users > before)
            .order_by(((users - before) * (users - before) / (users + before)).desc(), StoredEvent.item_id)
        )
        return Trending(seconds, [Rising(*row) for row in session.execute(query.limit(k))], counted.names)


def _start_of_latest(session: Session, chosen: list[ColumnElement[bool]], earliest: float) -> float:
    """The time after which there are `MOST_COMPARED` of these events at most."""
    times = select(StoredEvent.timestamp).where(*chosen, StoredEvent.timestamp > earliest)
    beyond = session.scalar(times.order_by(StoredEvent.timestamp.desc()).offset(MOST_COMPARED).limit(1))
    return earliest if beyond is None else beyond


def _arrival_from(session: Session, event_id: int) -> float:
    """Of this event or, if it was deleted, of the next."""
    query = select(StoredEvent.received_at).where(StoredEvent.id >= event_id).order_by(StoredEvent.id)
    return session.scalar(query.limit(1)) or math.inf
