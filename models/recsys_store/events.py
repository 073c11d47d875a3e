"""The log of ratings and other events. It belongs to a dataset's name.

Its statements are plain SQL, since they run for every posted event and every list by user id.
"""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.inference.history.events import UNFAMILIAR, Kinds
from recsys_meta.inference.history.posted import EventReader, PostedEvent
from recsys_meta.schema import AMOUNT, EVENT, TIMESTAMP, USER_ID, Manifest, kind_name
from recsys_store.aliases import as_customers
from recsys_store.allowances import with_allowances
from recsys_store.attribution import Attribution
from recsys_store.checked import STORED_FIELDS, Event, action_of
from recsys_store.database import Database, Execute, chunks, insert_rows
from recsys_store.impressions import IDENTITY_BYTES, add_impressions
from recsys_store.kinds import shown_among
from recsys_store.retries import Retries
from recsys_store.served_lists import ServedLists
from recsys_store.tables import Bookmark

EARLIEST = -62_135_596_800  # the year 1
STARRED = b"*"  # ends the identity of 0 or 1 stars, which are also the ratings of events without any
NO_STARS = None, None, None  # the ends of the scale, for such an event
CONTENT = "item_id, rating, scale_low, scale_high, liked_from, event, amount, timestamp, timed"
KIND_COLUMN = 1 + CONTENT.split(", ").index("event")  # in a row of a user and `CONTENT`
NULLS = ", NULL" * len(CONTENT.split(","))
# One user's events from an id on; their latest deletion, whose id is negated; and their alias, as id 0.
CHANGES = f"""
    SELECT id, received_at, coalesce(claimed_time, timestamp), {CONTENT} FROM events
    WHERE dataset = ? AND user_id = ? AND id >= ?
    UNION ALL
    SELECT -id, made_at, NULL{NULLS} FROM deletions
    WHERE id = (SELECT max(id) FROM deletions WHERE dataset = ? AND user_id = ?)
    UNION ALL
    SELECT 0, changed_at, NULL, user_id{NULLS.removeprefix(", NULL")} FROM aliases
    WHERE dataset = ? AND alias = ?
    LIMIT ?"""


class Position(NamedTuple):
    """How far a reader has come."""

    event: Bookmark = Bookmark()
    deletion: Bookmark = Bookmark()
    merge: Bookmark = Bookmark()


class Changes(NamedTuple):
    """What has become of one user's log since a position."""

    events: list[Any]  # the new ones in order: each its id, arrival and given time, and then `CONTENT`
    position: Position
    only_grew: bool  # False after a deletion, a merge or a restore: the log must then be read from its start
    customer_id: str | None  # if the id took part in a merge. A visitor's log is under this one


class Arrival:
    """One request: when it came, and what tells its events from others that say the same."""

    def __init__(self, request_key: str | None) -> None:
        self.time = time.time()
        self._key = request_key or ""
        self._occurrences = Counter[tuple[str, ...]]()
        if request_key:
            read_id(request_key, "Idempotency-Key")

    def marks(
        self, content: tuple[str, ...], event_id: Any, moment: float, has_order: bool
    ) -> tuple[tuple[str, ...], bool]:
        """What a retry of this event shares besides its content, and whether a new event might too."""
        if event_id is not None:
            read_id(event_id, "events.event_id")  # a placeholder would merge all the events that have it
            return ("id", str(event_id)), False
        if not math.isnan(moment):
            return (f"{moment:.6f}",), False
        self._occurrences[content] += 1
        return (str(self._occurrences[content]), self._key), not (self._key or has_order)


class Checker:
    """Turns what a client sent into rows, for one dataset."""

    def __init__(self, dataset: Manifest) -> None:
        self.dataset = dataset.name
        self._scale = dataset.scale
        self._has_purchases = dataset.has_purchases
        self._is_posted = dataset.is_posted
        self._reader = EventReader(dataset)

    def check(
        self, entries: Sequence[Mapping[str, Any]], field: str = "events", request_key: str | None = None
    ) -> tuple[list[Event], list[str]]:
        """The rows, and the kinds among them that the dataset lacks.

        In the `field` "ratings", an entry of only an item and its rating replaces the earlier such one.
        """
        try:
            read, unseen = self._reader.read(entries)
        except UserError as error:
            raise UserError(str(error), field) from None
        if self._is_posted:  # it began without any kind, so a usual one is no sign of a slip
            unseen = [kind for kind in unseen if self._reader.kinds.look_up(kind).role & UNFAMILIAR]
        arrival = Arrival(request_key)
        rows = [self._row(entry, values, field, arrival) for entry, values in zip(entries, read, strict=True)]
        return rows, unseen

    def _row(self, entry: Mapping[str, Any], values: PostedEvent, field: str, arrival: Arrival) -> Event:
        """`values` are what the reader made of the entry, with NaN for a time or amount that it lacks."""
        item_id, rating, moment, amount, looked_up, has_stars = values
        if moment < EARLIEST:
            raise UserError(f"{entry[TIMESTAMP]!r} is no time: it is before the year 1", field)
        user_id = read_id(entry[USER_ID], field)
        item_id = read_id(item_id, field)
        kind = entry.get(EVENT) or None

        scale = self._scale
        if scale and not has_stars:
            rating = rating == scale.high
        rating = float(rating)
        low, high, liked_from = (scale.low, scale.high, scale.liked_from) if scale and has_stars else NO_STARS

        list_id = _optional_id(entry, "list_id", field)
        order_id = _optional_id(entry, "order_id", field)
        revenue = entry.get("revenue")
        is_priced = revenue is not None or order_id is not None
        is_minus = amount < 0 or (revenue or 0) < 0
        action = action_of(kind, looked_up.role, self._has_purchases, has_stars, is_priced, is_minus)

        is_bare = field == "ratings" and kind is None and math.isnan(moment) and math.isnan(amount)
        if is_bare:
            identity, by_content, action = self._identity(user_id, item_id, "rating"), False, None
        else:
            said: tuple[str, ...] = repr(rating), kind_name(kind) if kind else "", repr(amount)
            if list_id or is_priced:
                said += list_id or "", order_id or "", "" if revenue is None else repr(float(revenue))
            content = user_id, item_id, *said
            marks, by_content = arrival.marks(content, entry.get("event_id"), moment, order_id is not None)
            if action == "impression":  # the items of one showing share a row
                identity = self._identity(user_id, *said, *marks)[:IDENTITY_BYTES]
            else:
                identity = self._identity(*content, *marks)
            if has_stars and rating in (0, 1):
                identity += STARRED

        return Event(
            identity=identity,
            dataset=self.dataset,
            user_id=user_id,
            item_id=item_id,
            rating=rating,
            scale_low=low,
            scale_high=high,
            liked_from=liked_from,
            event=kind,
            amount=entry.get(AMOUNT),
            timestamp=moment if moment <= arrival.time else arrival.time,
            claimed_time=moment if moment > arrival.time else None,
            timed=not is_bare,
            received_at=arrival.time,
            list_id=list_id,
            order_id=order_id,
            revenue=revenue,
            is_private=False,
            by_content=by_content,
            action=action,
        )

    def _identity(self, *parts: str) -> bytes:
        return hashlib.blake2b("\0".join((self.dataset, *parts)).encode(), digest_size=16).digest()


def _optional_id(entry: Mapping[str, Any], name: str, field: str) -> str | None:
    return None if entry.get(name) is None else read_id(entry[name], f"{field}.{name}")


@dataclass(frozen=True)
class Events:
    database: Database
    lists: ServedLists

    def add(self, requests: Sequence[Sequence[Event]]) -> list[int]:
        """Store the events of several requests in one transaction. Returns how many of each were new.

        Impressions by themselves do not take the lock of the log.
        """
        list_ids = {each.list_id for request in requests for each in request if each.list_id}
        attribution = Attribution(self.lists.read(list_ids))
        with self.database.raw() as (connection, execute):
            if any(each.action != "impression" for request in requests for each in request):
                execute(self.database.lock, ())
            if any(each.client for request in requests for each in request):
                execute(self.database.tally_lock, ())
                requests = with_allowances(execute, requests)
            logged = [[each for each in request if each.action != "impression"] for request in requests]
            shown = [[each for each in request if each.action == "impression"] for request in requests]
            if any(logged):
                logged = _append(execute, as_customers(execute, logged))
                attribution.add_events(execute, [event for request in logged for event in request])
            if any(shown) or attribution.has_credits:
                execute(self.database.tally_lock, ())
            if any(shown):
                shown = add_impressions(execute, as_customers(execute, shown))
                attribution.add_impressions(impression for request in shown for impression in request)
            attribution.write(execute)
            connection.commit()
        return [len(events) + len(impressions) for events, impressions in zip(logged, shown, strict=True)]

    def changes(self, dataset: str, user_id: str, after: Position, limit: int) -> Changes | None:
        """One user's log since a position, as of one moment. None if that is `limit` rows or more."""
        user = dataset, user_id
        rows = self._read(CHANGES, *user, after.event.id, *user, *user, limit)
        if len(rows) == limit:
            return None
        rows.sort()
        deletion = Bookmark()
        if rows and rows[0][0] < 0:
            negated_id, made_at, *_ = rows.pop(0)
            deletion = Bookmark(-negated_id, made_at)
        merge, customer_id = Bookmark(), None
        if rows and rows[0][0] == 0:
            _, changed_at, _, customer_id, *_ = rows.pop(0)
            merge = Bookmark(written_at=changed_at)
        latest = Position(Bookmark(*rows[-1][:2]) if rows else Bookmark(), deletion, merge)
        only_grew = deletion == after.deletion and merge == after.merge
        if not after.event.id:
            return Changes(rows, latest, only_grew, customer_id)
        is_kept = bool(rows) and rows[0][:2] == after.event
        return Changes(rows[1:], latest, only_grew and is_kept, customer_id)

    def position(self) -> Position:
        """Of the whole log."""
        query = """SELECT 'event', id, received_at FROM events WHERE id = (SELECT max(id) FROM events)
            UNION ALL
            SELECT 'deletion', id, made_at FROM deletions WHERE id = (SELECT max(id) FROM deletions)
            UNION ALL
            SELECT 'merge', id, 0 FROM aliases WHERE id = (SELECT max(id) FROM aliases)"""
        return Position(**{table: Bookmark(*row) for table, *row in self._read(query)})

    def still_holds(self, position: Position) -> bool:
        """False if one of its rows has gone, so that what was read up to there may no longer be true."""
        query = """SELECT (SELECT count(*) FROM events WHERE id = ? AND received_at = ?)
            + (SELECT count(*) FROM deletions WHERE id = ? AND made_at = ?)"""
        [(found,)] = self._read(query, *position.event, *position.deletion)
        return found == sum(bookmark != Bookmark() for bookmark in (position.event, position.deletion))

    def between_ids(self, dataset: str, after: int, through: int) -> list[Any]:
        """Each event's user and `CONTENT`, unless it is private."""
        # Joining the name to nothing keeps the planner from the indexes that begin with it.
        query = f"""SELECT user_id, {CONTENT} FROM events
            WHERE id > ? AND id <= ? AND dataset || '' = ? AND NOT is_private ORDER BY id"""
        return self._read(query, after, through, dataset)

    def between_times(
        self, dataset: str, after: float, until: float, through: int, limit: int, kinds: Kinds
    ) -> list[Any]:
        """Likewise the latest so many of a span, among those up to an id. No impression takes their room."""
        shown: list[str] = []
        while True:
            places = ", ".join("?" * len(shown))
            is_real = f"scale_low IS NOT NULL OR coalesce(event, '') NOT IN ({places})" if shown else "true"
            query = f"""SELECT user_id, {CONTENT} FROM events
                WHERE dataset = ? AND timestamp > ? AND timestamp < ? AND id + 0 <= ?
                    AND NOT is_private AND ({is_real})
                ORDER BY timestamp DESC, id DESC LIMIT ?"""
            rows = self._read(query, dataset, after, until, through, *shown, limit)
            found = shown_among((row[KIND_COLUMN] for row in rows), kinds) if len(rows) == limit else []
            if set(found) <= set(shown):
                return rows[::-1]
            shown = list({*shown, *found})

    def _read(self, query: str, *values: Any) -> list[Any]:
        with self.database.raw() as (_, execute):
            return execute(query, values).fetchall()


def _append(execute: Execute, requests: Sequence[Sequence[Event]]) -> list[list[Event]]:
    """Returns the new events of each request."""
    retries = Retries(execute, [event for request in requests for event in request])
    new = [retries.without(request) for request in requests]
    events = [event for request in new for event in request]
    ratings = {event.identity: event for event in events if not event.timed}  # the last of each item
    for places, identities in chunks([[each] for each in ratings if each in retries.received]):
        execute(f"DELETE FROM events WHERE identity IN ({places})", identities)
    rows = [
        event[: len(STORED_FIELDS)] for event in events if event.timed or ratings[event.identity] is event
    ]
    insert_rows(execute, "events", STORED_FIELDS, rows)
    return new
