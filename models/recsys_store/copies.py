"""Which of a user's rows in the dataset are hidden: copies of the events in the database, and deleted ones.

A row with an id is that event. One without, from the files or from an earlier release's ETL, is known by what
it says, as in `ingest.events.copies`: each stands for one event at most.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from recsys_meta.inference.history.events import EVENT, Kinds, label_of
from recsys_meta.roles import Role
from recsys_meta.schema import NOT_STORED, STORED_ID
from recsys_store.tables import Deletion

NO_KIND = label_of("")


class DatasetRows:
    """One user's `records` in a dataset that was made at `made_at`, and the same as `EVENT` records."""

    def __init__(self, events: np.ndarray, records: np.ndarray, made_at: float) -> None:
        self._events = events
        has_ids = STORED_ID in (records.dtype.names or ())
        self._ids = records[STORED_ID] if has_ids else np.full(len(records), NOT_STORED)
        self._made_at = made_at
        self.hidden = np.zeros(len(events), bool)

    def hide_copies(self, stored: np.ndarray, ids: Sequence[int], given_times: Sequence[float]) -> None:
        """Of these `EVENT` records from the database. The files would have them at the `given_times`."""
        self.hidden |= np.isin(self._ids, ids)
        missing = stored.copy()
        missing["time"] = given_times
        # An event that was archived without its identity has a negative id, and its retry another.
        self._hide_alike(missing[~np.isin(ids, self._ids)], self._ids <= NOT_STORED, has_ratings=True)

    def hide_deleted(self, deletions: Sequence[Deletion], row: Callable[[str], int], kinds: Kinds) -> None:
        """`row` finds an item in the model's catalogue."""
        single = []
        for deletion in deletions:
            if deletion.item_id is None:
                self.hidden[:] = True
                return
            of_item = self._events["item"] == row(deletion.item_id)
            named = of_item & (deletion.first_id <= self._ids) & (self._ids <= deletion.last_id)
            named &= self._ids != NOT_STORED
            self.hidden |= named
            is_of_one_event = deletion.first_id == deletion.last_id != NOT_STORED
            if not is_of_one_event:
                self.hidden |= of_item & (self._ids == NOT_STORED) & self._within(deletion)
            elif deletion.since is not None and not named.any():
                single.append(_as_event(deletion, row(deletion.item_id), kinds))
        self._hide_alike(np.array(single, EVENT), self._ids == NOT_STORED, has_ratings=False)

    def _within(self, deletion: Deletion) -> np.ndarray:
        """Marks the rows of its span, and those without a time if the dataset may hold its events."""
        assert deletion.since is not None and deletion.until is not None
        # A deletion of an item takes all that the dataset had of it then, also rows dated in the future.
        takes_all = deletion.since == -math.inf and self._made_at < deletion.made_at
        until = math.inf if takes_all else deletion.until
        in_span = (deletion.since <= self._events["time"]) & (self._events["time"] < until)
        return np.where(self._events["is_timed"], in_span, deletion.since < self._made_at)

    def _hide_alike(self, wanted: np.ndarray, eligible: np.ndarray, has_ratings: bool) -> None:
        """For each wanted event, the eligible row that agrees with it in most."""
        if not len(wanted) or not len(self._events):
            return
        seconds = np.floor(self._events["time"])  # LONG_AGO for a row without a time
        is_near = ~self._events["is_timed"] | np.isin(seconds, np.floor(wanted["time"]))
        free = defaultdict(list)  # places, by item and second
        for place in np.flatnonzero(eligible & ~self.hidden & is_near).tolist():
            free[self._events["item"][place], seconds[place]].append(place)
        if not free:
            return
        is_timed = self._events["is_timed"][0]
        pending = list(wanted if is_timed else wanted[wanted["time"] < self._made_at])
        for unsaid in range(3):  # equal ones pair up first
            unpaired = []
            for event in pending:
                places = free[event["item"], np.floor(event["time"]) if is_timed else seconds[0]]
                alike = (at for at in places if _unsaid(event, self._events[at], has_ratings) <= unsaid)
                if (copy := next(alike, None)) is None:
                    unpaired.append(event)
                else:
                    places.remove(copy)
                    self.hidden[copy] = True
            pending = unpaired


def _as_event(deletion: Deletion, item: int, kinds: Kinds) -> np.ndarray:
    event = np.zeros((), EVENT)
    event["item"] = item
    event["time"] = deletion.since
    event["amount"] = math.nan if deletion.amount is None else deletion.amount
    event["kind"], event["role"], event["label"] = kinds.look_up(deletion.event)
    return event


def _unsaid(event: np.void, row: np.void, has_ratings: bool) -> float:
    """How many of the kind and the amount only one of the two gives. Infinite if they differ in anything."""
    if _is_negative(event) != _is_negative(row):
        return math.inf
    if has_ratings and row["has_stars"] and event["rating"] != row["rating"]:
        return math.inf
    if has_ratings and row["has_stars"] and not (event["has_stars"] or _is_negative(event)):
        return math.inf
    kinds = {event["label"], row["label"]}
    sizes = {0 if np.isnan(each["amount"]) else abs(each["amount"]) for each in (event, row)}
    if len(kinds - {NO_KIND}) > 1 or len(sizes - {0}) > 1:
        return math.inf
    return (len(kinds) > 1) + (len(sizes) > 1)


def _is_negative(event: np.void) -> bool:
    return event["role"] == Role.NEGATIVE or event["amount"] < 0
