"""What users were shown. That can be fifty times what they did, so it is kept apart from the log.

One row holds all the items that a user was shown at one moment. Nothing reads it but the rule `fatigue`, and
a list that hides what was shown. It enters no archive and no dataset.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import json
from sqlalchemy import select
from sqlalchemy.orm import Session

from recsys_meta.inference.history.reading import MOST_EVENTS
from recsys_store.checked import RETRY_WINDOW, Event
from recsys_store.database import Execute, chunks, insert_rows
from recsys_store.tables import StoredImpressions

IDENTITY_BYTES = 8  # enough, since a retry must also have the same item
COLUMNS = "dataset", "user_id", "event", "timestamp", "received_at", "identity", "item_ids"


class Showing(NamedTuple):
    item_ids: list[str]
    kind: str
    timestamp: float


def add_impressions(execute: Execute, requests: Sequence[Sequence[Event]]) -> list[list[Event]]:
    """Under the database's `tally_lock`. Returns those of each request that were new."""
    received = _received(execute, [impression for request in requests for impression in request])
    new: list[list[Event]] = [[] for _ in requests]
    moments = defaultdict(list)  # the items, by the other columns
    for request, added in zip(requests, new, strict=True):
        for each in request:
            earlier = received.get((each.identity, each.item_id))
            if earlier is None or (each.by_content and each.received_at - earlier > RETRY_WINDOW):
                received[each.identity, each.item_id] = each.received_at
                added.append(each)
                moment = each.dataset, each.user_id, each.event, each.timestamp, each.received_at
                moments[*moment, each.identity].append(each.item_id)
    rows = [(*moment, json.encode(item_ids).decode()) for moment, item_ids in moments.items()]
    insert_rows(execute, "impressions", COLUMNS, rows)
    return new


def showings_to(execute: Execute, dataset: str, user_id: str, since: float) -> list[Showing]:
    """The latest first."""
    query = """SELECT item_ids, event, timestamp FROM impressions
        WHERE dataset = ? AND user_id = ? AND timestamp >= ? ORDER BY timestamp DESC LIMIT ?"""
    rows = execute(query, (dataset, user_id, since, MOST_EVENTS)).fetchall()
    return [Showing(json.decode(item_ids), kind, timestamp) for item_ids, kind, timestamp in rows]


def delete_impressions(session: Session, dataset: str, user_id: str, item_id: str) -> None:
    query = select(StoredImpressions).filter_by(dataset=dataset, user_id=user_id)
    holding = StoredImpressions.item_ids.contains(json.encode(item_id).decode(), autoescape=True)
    for row in session.scalars(query.where(holding)).all():
        if others := [each for each in json.decode(row.item_ids) if each != item_id]:
            row.item_ids = json.encode(others).decode()
        else:
            session.delete(row)


def _received(execute: Execute, impressions: Sequence[Event]) -> dict[tuple[bytes, str], float]:
    """When the stored impressions that these may repeat last came, by identity and item."""
    lasting = {each.identity for each in impressions if not each.by_content}
    passing = {each.identity for each in impressions if each.by_content}
    window_start = min(each.received_at for each in impressions) - RETRY_WINDOW
    received = {}
    for identities, since in (lasting, 0), (passing, window_start):
        for places, values in chunks([[identity] for identity in identities]):
            query = f"""SELECT identity, item_ids, received_at FROM impressions
                WHERE identity IN ({places}) AND received_at >= ? ORDER BY identity, received_at"""
            for identity, item_ids, received_at in execute(query, [*values, since]).fetchall():
                received.update({(identity, item_id): received_at for item_id in json.decode(item_ids)})
    return received
