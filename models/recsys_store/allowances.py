"""How much of what browsers post counts for everyone: in trends, in the next dataset and in `explore`.

Anyone can make up visitors, so each client speaks as one user a day: the first for whom it posts. That user
counts once for each item and kind, up to a limit. All other events are private: they shape their own user's
lists, and count in reports. The ledger is in the database, so that more workers grant no more.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import json

from recsys_meta.schema import kind_name
from recsys_store.checked import Event
from recsys_store.database import Execute, chunks, insert_rows
from recsys_store.tallies import day_of

MOST_SHOWN, MOST_OTHERS = 500, 100  # events of one client in a day
SWEPT_AT_ONCE = 100  # rows of earlier days
COLUMNS = "day", "client", "spent"


@dataclass
class Allowance:
    """One client's, on one day. It holds only hashes."""

    user: str
    shown: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)

    def spend(self, event: Event) -> bool:
        """Whether there was room for it."""
        is_shown = event.action == "impression"
        spent, most = (self.shown, MOST_SHOWN) if is_shown else (self.others, MOST_OTHERS)
        # Whatever its kind, an event that names a list is an impression or a click there.
        mark = _hash(event, event.item_id, "" if is_shown or event.list_id else kind_name(event.event or ""))
        if _hash(event, event.user_id) != self.user or mark in spent or len(spent) >= most:
            return False
        spent.add(mark)
        return True


def with_allowances(execute: Execute, requests: Sequence[Sequence[Event]]) -> list[list[Event]]:
    """Under the database's `tally_lock`: the events, of which those beyond an allowance are now private."""
    charged = [event for request in requests for event in request if event.client]
    day = day_of(charged[0].received_at)
    allowances = _read(execute, day, {event.client for event in charged if event.client})
    changed = {}

    def settled(event: Event) -> Event:
        if not event.client:
            return event
        allowance = allowances.setdefault(event.client, Allowance(_hash(event, event.user_id)))
        if not allowance.spend(event):
            return event._replace(is_private=True)
        changed[event.client] = allowance
        return event

    requests = [list(map(settled, request)) for request in requests]
    rows = [(day, client, json.encode(allowance).decode()) for client, allowance in changed.items()]
    insert_rows(
        execute, "allowances", COLUMNS, rows, "ON CONFLICT (day, client) DO UPDATE SET spent = excluded.spent"
    )
    outdated = f"SELECT day, client FROM allowances WHERE day < ? LIMIT {SWEPT_AT_ONCE}"
    execute(f"DELETE FROM allowances WHERE (day, client) IN ({outdated})", [day - 1])  # clocks may differ
    return requests


def _read(execute: Execute, day: int, clients: set[bytes]) -> dict[bytes, Allowance]:
    allowances = {}
    for places, values in chunks([[client] for client in clients]):
        query = f"SELECT client, spent FROM allowances WHERE day = ? AND client IN ({places})"
        for client, spent in execute(query, [day, *values]).fetchall():
            allowances[client] = json.decode(spent, type=Allowance)
    return allowances


def _hash(event: Event, *parts: str) -> str:
    """Too short to tell a user or an item by, and different for each client."""
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=4, key=event.client or b"").hexdigest()
