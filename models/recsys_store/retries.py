"""Knows an event that is posted again."""

from collections.abc import Container, Sequence

from recsys_store.checked import RETRY_WINDOW, Event
from recsys_store.database import Execute, chunks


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
