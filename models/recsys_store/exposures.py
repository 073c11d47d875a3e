"""The lists that users were shown in experiments."""

import math
import zlib
from collections import deque
from threading import Lock

from recsys_store.aliases import customers_of
from recsys_store.database import Database, DatabaseError, Execute, chunks, insert_rows
from recsys_store.entrants import Entry, enter

SEPARATOR = "\x1f"  # between the ids of a list
MOST_WAITING = 200_000  # lists; beyond that, with the database down, the oldest are dropped
AT_ONCE = 5_000  # in one transaction, for which other writers wait
SHARDS = 256
COLUMNS = "experiment_id", "user_id", "arm", "shown_at", "item_ids", "shard"

Row = tuple[int, str, int, float, str]  # the `COLUMNS`, but the shard


def shard_of(user_id: str) -> int:
    """Erasure finds a user by this. An index of the ids themselves would write a page for each new row."""
    return zlib.crc32(user_id.encode()) % SHARDS


class Recorder:
    """A request only appends to `waiting`, so it never waits for the database. `flush` writes in bulk."""

    def __init__(self, database: Database) -> None:
        self.waiting = deque[Row](maxlen=MOST_WAITING)
        self._database, self._flushing = database, Lock()

    def flush(self) -> None:
        if not self._flushing.acquire(timeout=self._database.patience.silence):
            raise DatabaseError("the database holds up the records of experiments")
        try:
            for _ in range(math.ceil(len(self.waiting) / AT_ONCE)):
                rows = [self.waiting.popleft() for _ in range(min(len(self.waiting), AT_ONCE))]
                try:
                    self._write(rows)
                except OSError:
                    self.waiting.extendleft(reversed(rows))
                    raise
        finally:
            self._flushing.release()

    def _write(self, rows: list[Row]) -> None:
        """Under a lock that erasure takes too, so that no row of an erased user can follow it."""
        with self._database.raw() as (connection, execute):
            execute(self._database.tally_lock, ())
            datasets = dict(execute("SELECT id, dataset FROM experiments WHERE final_result IS NULL", ()))
            rows = [row for row in rows if row[0] in datasets]
            users = [(datasets[experiment_id], user_id) for experiment_id, user_id, *_ in rows]
            erased = erased_among(execute, set(users))
            customers = customers_of(execute, users)
            exposures, entries = [], []
            for user, (experiment_id, user_id, arm, shown_at, item_ids) in zip(users, rows, strict=True):
                if user not in erased:
                    exposures.append((experiment_id, user_id, arm, shown_at, item_ids, shard_of(user_id)))
                    entries.append(Entry(experiment_id, customers.get(user, user_id), arm, shown_at))
            insert_rows(execute, "exposures", COLUMNS, exposures)
            enter(execute, entries)
            connection.commit()


def erased_among(execute: Execute, users: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those among these, each with its dataset."""
    query = "SELECT dataset, user_id FROM deletions WHERE item_id IS NULL AND dataset = ? AND user_id IN"
    found = set()
    for dataset in {dataset for dataset, _ in users}:
        for places, user_ids in chunks([[user_id] for own, user_id in users if own == dataset]):
            found.update(execute(f"{query} ({places})", [dataset, *user_ids]).fetchall())
    return found
