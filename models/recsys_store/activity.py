"""What the log of events shows an operator: how many arrive, and which items are rising.

Each question reads a bounded number of events, however long the log is.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

from sqlalchemy import Integer, case, cast, distinct, func, select
from sqlalchemy.orm import Session

from recsys_store.database import Database
from recsys_store.tables import IS_LIKED, StoredEvent

MOST_COUNTED = 1_000_000  # the latest events of all datasets, for arrivals
MOST_COMPARED = 100_000  # the latest events of one dataset, for trends


class Arrivals(NamedTuple):
    counts: list[int | None]  # for each step; None where the events are too far back to be counted
    latest: float | None  # when the last of them came


class Rising(NamedTuple):
    item_id: str
    users: int  # who liked it in the later period
    users_before: int


def arrivals(database: Database, dataset: str, start: float, step: int, steps: int) -> Arrivals:
    """How many of the stored events the server received in each `step` seconds from `start`."""
    with database.session() as session:
        last = session.scalar(select(func.max(StoredEvent.id))) or 0
        # Ids rise with the time of arrival, so bisection saves an index that every write would pay for.
        ids = range(max(last - MOST_COUNTED, 0), last + 1)
        first = ids.start + bisect_left(ids, start, key=lambda each: _arrival_from(session, each))
        counted_from = _arrival_from(session, first) if first == ids.start > 0 else start
        elapsed = (StoredEvent.received_at - start) / step
        place = cast(elapsed if database.is_sqlite else func.floor(elapsed), Integer).label("place")
        query = (
            select(place, func.count(), func.max(StoredEvent.received_at))
            # Joining the name to nothing keeps the planner from the indexes that begin with it.
            .where(StoredEvent.id >= first, StoredEvent.dataset + "" == dataset)
            .group_by("place")
        )
        rows = session.execute(query).all()
    counts = {at: count for at, count, _ in rows}
    return Arrivals(
        [counts.get(at, 0) if start + at * step >= counted_from else None for at in range(steps)],
        max((latest for *_, latest in rows), default=None),
    )


def rising(
    database: Database, dataset: str, now: float, seconds: float, k: int
) -> tuple[float, list[Rising]]:
    """The items whose likes rose most, beyond chance, between the last two periods of `seconds`.

    Also returns the periods' length, which is less where they would hold too many events.
    """
    time, own = StoredEvent.timestamp, (StoredEvent.dataset == dataset, StoredEvent.timestamp <= now)
    with database.session() as session:
        beyond = session.scalar(select(time).where(*own).order_by(time.desc()).offset(MOST_COMPARED).limit(1))
        if beyond is not None:
            seconds = min(seconds, (now - beyond) / 2)
        users, before = (
            func.count(distinct(case((period, StoredEvent.user_id))))
            for period in (time > now - seconds, time <= now - seconds)
        )
        query = (
            select(StoredEvent.item_id, users, before)
            .where(*own, time > now - 2 * seconds, IS_LIKED)
            .group_by(StoredEvent.item_id)
            .having(users > before)
            .order_by(((users - before) * (users - before) / (users + before)).desc(), StoredEvent.item_id)
        )
        return seconds, [Rising(*row) for row in session.execute(query.limit(k))]


def _arrival_from(session: Session, event_id: int) -> float:
    """Of this event or, if it was deleted, of the next."""
    query = select(StoredEvent.received_at).where(StoredEvent.id >= event_id).order_by(StoredEvent.id)
    return session.scalar(query.limit(1)) or math.inf
