"""The log of ratings and other events. It belongs to a dataset's name.

Its statements are plain SQL, since they run for every posted event and every list by user id.
"""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.inference.history.posted import EventReader, PostedEvent
from recsys_meta.schema import AMOUNT, EVENT, TIMESTAMP, USER_ID, Manifest, kind_name
from recsys_store.database import Database, Execute, chunks
from recsys_store.tables import Bookmark

RETRY_WINDOW = 600  # seconds in which an event with neither a time nor an id is known again by its content
EARLIEST = -62_135_596_800  # the year 1
STARRED = b"*"  # ends the identity of 0 or 1 stars, which are also the ratings of events without any
NO_STARS = None, None, None  # the ends of the scale, for such an event
CONTENT = "item_id, rating, scale_low, scale_high, liked_from, event, amount, timestamp, timed"
# One user's events from an id on, and their latest deletion, whose id is negated.
CHANGES = f"""
    SELECT id, received_at, coalesce(claimed_time, timestamp), {CONTENT} FROM events
    WHERE dataset = ? AND user_id = ? AND id >= ?
    UNION ALL
    SELECT -id, made_at, NULL{", NULL" * len(CONTENT.split(","))} FROM deletions
    WHERE id = (SELECT max(id) FROM deletions WHERE dataset = ? AND user_id = ?)
    LIMIT ?"""


class Event(NamedTuple):
    """A checked row of `StoredEvent`."""

    identity: bytes
    dataset: str
    user_id: str
    item_id: str
    rating: float
    scale_low: float | None
    scale_high: float | None
    liked_from: float | None
    event: str | None
    amount: float | None
    timestamp: float
    claimed_time: float | None
    timed: bool
    received_at: float
    by_content: bool  # only its content tells a retry; the last field, and the only one that is not stored

    @property
    def pair(self) -> tuple[str, str, str]:
        return self.dataset, self.user_id, self.item_id


STORED_FIELDS = Event._fields[:-1]
INSERT = f"INSERT INTO events ({', '.join(STORED_FIELDS)}) VALUES "
ROW = f"({', '.join('?' * len(STORED_FIELDS))})"


class Position(NamedTuple):
    """How far a reader has come."""

    event: Bookmark = Bookmark()
    deletion: Bookmark = Bookmark()


class Changes(NamedTuple):
    """What has become of one user's log since a position."""

    events: list[Any]  # the new ones in order: each its id, arrival and given time, and then `CONTENT`
    position: Position
    only_grew: bool  # False after a deletion or a restored backup: the log must then be read from its start


class Arrival:
    """One request: when it came, and what tells its events from others that say the same."""

    def __init__(self, request_key: str | None) -> None:
        self.time = time.time()
        self._key = request_key or ""
        self._occurrences = Counter[tuple[str, ...]]()
        if request_key:
            read_id(request_key, "Idempotency-Key")

    def marks(self, content: tuple[str, ...], event_id: Any, moment: float) -> tuple[tuple[str, ...], bool]:
        """What a retry of this event shares besides its content, and whether a new event might too."""
        if event_id is not None:
            read_id(event_id, "events.event_id")  # a placeholder would merge all the events that have it
            return ("id", str(event_id)), False
        if not math.isnan(moment):
            return (f"{moment:.6f}",), False
        self._occurrences[content] += 1
        return (str(self._occurrences[content]), self._key), not self._key


class Checker:
    """Turns what a client sent into rows, for one dataset."""

    def __init__(self, dataset: Manifest) -> None:
        self.dataset = dataset.name
        self._scale = dataset.scale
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
        arrival = Arrival(request_key)
        rows = [self._row(entry, values, field, arrival) for entry, values in zip(entries, read, strict=True)]
        return rows, unseen

    def _row(self, entry: Mapping[str, Any], values: PostedEvent, field: str, arrival: Arrival) -> Event:
        """`values` are what the reader made of the entry, with NaN for a time or amount that it lacks."""
        item_id, rating, moment, amount, _, has_stars = values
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

        is_bare = field == "ratings" and kind is None and math.isnan(moment) and math.isnan(amount)
        if is_bare:
            identity, by_content = self._identity(user_id, item_id, "rating"), False
        else:
            content = user_id, item_id, repr(rating), kind_name(kind) if kind else "", repr(amount)
            marks, by_content = arrival.marks(content, entry.get("event_id"), moment)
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
            by_content=by_content,
        )

    def _identity(self, *parts: str) -> bytes:
        return hashlib.blake2b("\0".join((self.dataset, *parts)).encode(), digest_size=16).digest()


@dataclass(frozen=True)
class Events:
    database: Database

    def add(self, requests: Sequence[Sequence[Event]]) -> list[int]:
        """Store the events of several requests in one transaction. Returns how many of each were new."""
        with self.database.raw() as (connection, execute):
            execute(self.database.lock, ())
            retries = Retries(execute, [event for events in requests for event in events])
            new = [retries.without(events) for events in requests]
            ratings = {event.identity: event for events in new for event in events if not event.timed}
            for places, identities in chunks([[each] for each in ratings if each in retries.received]):
                execute(f"DELETE FROM events WHERE identity IN ({places})", identities)
            rows = [e[:-1] for events in new for e in events if e.timed or ratings[e.identity] is e]
            for places, values in chunks(rows, ROW):
                execute(INSERT + places, values)
            connection.commit()
        return list(map(len, new))

    def changes(self, dataset: str, user_id: str, after: Position, limit: int) -> Changes | None:
        """One user's log since a position, as of one moment. None if that is `limit` rows or more."""
        rows = self._read(CHANGES, dataset, user_id, after.event.id, dataset, user_id, limit)
        if len(rows) == limit:
            return None
        rows.sort()
        deletion = Bookmark()
        if rows and rows[0][0] < 0:
            negated_id, made_at, *_ = rows.pop(0)
            deletion = Bookmark(-negated_id, made_at)
        latest = Position(Bookmark(*rows[-1][:2]) if rows else Bookmark(), deletion)
        if not after.event.id:
            return Changes(rows, latest, deletion == after.deletion)
        is_kept = bool(rows) and rows[0][:2] == after.event
        return Changes(rows[1:], latest, is_kept and deletion == after.deletion)

    def position(self) -> Position:
        """Of the whole log."""
        query = """SELECT 'event', id, received_at FROM events WHERE id = (SELECT max(id) FROM events)
            UNION ALL
            SELECT 'deletion', id, made_at FROM deletions WHERE id = (SELECT max(id) FROM deletions)"""
        return Position(**{table: Bookmark(*row) for table, *row in self._read(query)})

    def still_holds(self, position: Position) -> bool:
        """False if one of its rows has gone, so that what was read up to there may no longer be true."""
        query = """SELECT (SELECT count(*) FROM events WHERE id = ? AND received_at = ?)
            + (SELECT count(*) FROM deletions WHERE id = ? AND made_at = ?)"""
        [(found,)] = self._read(query, *position.event, *position.deletion)
        return found == sum(bookmark != Bookmark() for bookmark in position)

    def between_ids(self, dataset: str, after: int, through: int) -> list[Any]:
        """Each event's user and `CONTENT`."""
        # Joining the name to nothing keeps the planner from the indexes that begin with it.
        query = f"""SELECT user_id, {CONTENT} FROM events
            WHERE id > ? AND id <= ? AND dataset || '' = ? ORDER BY id"""
        return self._read(query, after, through, dataset)

    def between_times(self, dataset: str, after: float, until: float, through: int, limit: int) -> list[Any]:
        """Likewise the latest so many of a span, among those up to an id."""
        query = f"""SELECT user_id, {CONTENT} FROM events
            WHERE dataset = ? AND timestamp > ? AND timestamp < ? AND id + 0 <= ?
            ORDER BY timestamp DESC, id DESC LIMIT ?"""
        return self._read(query, dataset, after, until, through, limit)[::-1]

    def _read(self, query: str, *values: Any) -> list[Any]:
        with self.database.raw() as (_, execute):
            return execute(query, values).fetchall()


class Retries:
    """Tells which events of one transaction were stored before."""

    def __init__(self, execute: Execute, events: Sequence[Event]) -> None:
        self._execute = execute
        self.received: dict[bytes, float] = {}  # when each identity last was
        self._latest: dict[tuple[str, ...], bytes | None] = {}  # the identity, by dataset, user and item
        for places, identities in chunks([[event.identity] for event in events]):
            query = f"SELECT identity, received_at FROM events WHERE identity IN ({places}) ORDER BY id"
            self.received.update(execute(query, identities).fetchall())
        self._archived: set[bytes] = set()
        lasting = [[event.identity] for event in events if event.timed and not event.by_content]
        for places, identities in chunks(lasting):
            found = execute(f"SELECT identity FROM receipts WHERE identity IN ({places})", identities)
            self._archived.update(identity for (identity,) in found.fetchall())

    def without(self, request: Sequence[Event]) -> list[Event]:
        """The new events of a request, which count as stored from then on."""
        sent = {event.identity: event for event in request}
        new = [event for event in sent.values() if not self._is_retry(event, sent)]
        self.received.update((event.identity, event.received_at) for event in new if event.timed)
        self._latest.update((event.pair, event.identity) for event in new)
        return new

    def _is_retry(self, event: Event, sent: Container[bytes | None]) -> bool:
        if event.identity in self._archived:
            return True
        if not event.timed or event.identity not in self.received:
            return False
        if not event.by_content:
            return True
        if event.received_at - self.received[event.identity] > RETRY_WINDOW:
            return False
        # Like, unlike and like again are three events, though the third equals the first.
        if event.pair not in self._latest:
            query = "SELECT identity FROM events WHERE dataset = ? AND user_id = ? AND item_id = ?"
            found = self._execute(f"{query} ORDER BY id DESC LIMIT 1", event.pair).fetchall()
            self._latest[event.pair] = found[0][0] if found else None
        return self._latest[event.pair] in sent
