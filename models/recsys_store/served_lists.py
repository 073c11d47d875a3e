"""The lists that placements have served, by their ids.

Recording one only puts it in memory, and each worker writes its own several times a second. An id begins
with its time, so a reader that misses a recent one knows to wait for it. The rest cannot be guessed.
"""

import asyncio
import re
import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple

from msgspec import json

from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_store.database import Database, DatabaseError, Execute, chunks, insert_rows
from recsys_store.exposures import erased_among, shard_of
from recsys_store.tallies import Increments, Key, Slot, day_of

LIST_ID = re.compile("[0-9a-f]{28}")
TIME_DIGITS = 12  # of an id, which hold the milliseconds since 1970
RECENT = 15  # seconds for which a list may be unwritten, with room for replicas' clocks to differ
PATIENCE = 5  # seconds to wait for such a list
POLL = 0.025  # seconds between looks for it
MOST_WAITING = 200_000  # lists; beyond that, with the database down, new ones go unrecorded
AT_ONCE = 2_000  # lists in one transaction
COLUMNS = "id", "dataset", "placement", "user_id", "arm", "item_ids", "new_positions"


class ServedList(NamedTuple):
    id: str
    dataset: str
    placement: str
    user_id: str | None
    arm: str | None
    item_ids: Sequence[str]
    new_positions: Sequence[int]  # from 1: those of the items that were new to the model

    def slots(self) -> dict[str, Slot]:
        """By item."""
        new_positions = set(self.new_positions)
        return {
            item_id: Slot(self.dataset, self.placement, item_id, position, position in new_positions)
            for position, item_id in enumerate(self.item_ids, 1)
        }


def id_prefix(moment: float) -> str:
    """Lists from before this moment have lower ids."""
    return f"{int(1_000 * moment):0{TIME_DIGITS}x}"


def served_at(list_id: str) -> float:
    return int(list_id[:TIME_DIGITS], 16) / 1_000


def is_recent(list_id: str) -> bool:
    """Whether it may be that of a list which another worker has yet to write."""
    return bool(LIST_ID.fullmatch(list_id)) and abs(time.time() - served_at(list_id)) < RECENT


class ServedLists:
    """Threads may share it. A server calls `flush`; any other process that records lists must do so too."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[str, ServedList] = {}  # each stays until it is committed
        self._flushing = Lock()

    def record(
        self,
        dataset: str,
        placement: str,
        user_id: str | int | None,
        item_ids: Sequence[str],
        are_new: Iterable[bool],
        arm: str | None = None,
    ) -> str:
        """Returns the list's id, and never waits for the database.

        Args:
            dataset, placement: Their names.
            user_id: For whom it was made, if that is known.
            item_ids: In the order in which they were served.
            are_new: For each, whether it is new to the model.
            arm: The name of the user's arm, in an experiment.
        """
        list_id = id_prefix(time.time()) + secrets.token_hex(8)
        new_positions = [position for position, is_new in enumerate(are_new, 1) if is_new]
        if len(self._waiting) < MOST_WAITING:
            user = _as_stored(user_id)
            self._waiting[list_id] = ServedList(
                list_id, dataset, placement, user, arm, item_ids, new_positions
            )
        return list_id

    async def items_of(self, dataset: str, list_ids: Collection[str]) -> list[str]:
        """What these lists held, whichever worker served them. An unknown or expired one is refused."""
        found = await self.wait_for(list_ids)
        for list_id in list_ids:
            if list_id not in found or found[list_id].dataset != dataset:
                message = f"{dataset} has no list {list_id!r}, or no longer: ask for the first page again"
                raise UserError(message, "after")
        return list(dict.fromkeys(item_id for list_id in list_ids for item_id in found[list_id].item_ids))

    async def wait_for(self, list_ids: Collection[str]) -> dict[str, ServedList]:
        """Like `read`, but gives other workers the time to write their recent lists."""
        deadline = time.monotonic() + PATIENCE
        found = self._unwritten(list_ids)
        missing = [each for each in list_ids if each not in found]
        while missing:
            found |= await asyncio.to_thread(self.read, missing)
            missing = [each for each in missing if each not in found and is_recent(each)]
            if not missing or time.monotonic() > deadline:
                break
            await asyncio.sleep(POLL)
        return found

    def read(self, list_ids: Collection[str]) -> dict[str, ServedList]:
        """By id, those of them that are written or were served by this process."""
        found = self._unwritten(list_ids)
        wanted = [each for each in list_ids if each not in found and LIST_ID.fullmatch(each)]
        if not wanted:
            return found
        with self._database.raw() as (_, execute):
            rows = list(_select(execute, ", ".join(COLUMNS), wanted))
        for list_id, dataset, placement, user_id, arm, item_ids, new_positions in rows:
            content = json.decode(item_ids), json.decode(new_positions)
            found[list_id] = ServedList(list_id, dataset, placement, user_id, arm, *content)
        return found

    def flush(self) -> None:
        if not self._flushing.acquire(timeout=self._database.patience.silence):
            raise DatabaseError("the database holds up the records of lists")
        try:
            waiting = list(self._waiting.copy().values())
            for start in range(0, len(waiting), AT_ONCE):
                lists = waiting[start : start + AT_ONCE]
                self._write(lists)
                for served in lists:
                    del self._waiting[served.id]
        finally:
            self._flushing.release()

    def _unwritten(self, list_ids: Iterable[str]) -> dict[str, ServedList]:
        return {each: served for each in list_ids if (served := self._waiting.get(each))}

    def _write(self, lists: Sequence[ServedList]) -> None:
        """Under a lock that erasure takes too, so that no row with an erased user's id can follow it."""
        with self._database.raw() as (connection, execute):
            execute(self._database.tally_lock, ())
            # An earlier try may have been committed, though its answer was lost.
            if execute("SELECT id FROM served_lists WHERE id = ?", [lists[0].id]).fetchall():
                written = {each for (each,) in _select(execute, "id", [served.id for served in lists])}
                lists = [served for served in lists if served.id not in written]
            erased = erased_among(execute, {(each.dataset, each.user_id) for each in lists if each.user_id})
            rows = [_row(each, (each.dataset, each.user_id) in erased) for each in lists]
            insert_rows(execute, "served_lists", (*COLUMNS, "shard"), rows)
            increments = Increments()
            for served in lists:
                increments.add([Key(day_of(served_at(served.id)), served.dataset, served.placement)], "lists")
            increments.write(execute)
            connection.commit()


def _select(execute: Execute, columns: str, list_ids: Iterable[str]) -> Iterator[Any]:
    for places, values in chunks([[list_id] for list_id in list_ids]):
        yield from execute(f"SELECT {columns} FROM served_lists WHERE id IN ({places})", values).fetchall()


def _as_stored(user_id: str | int | None) -> str | None:
    """None also for an id such as "undefined", which no event can have."""
    if user_id is not None:
        with suppress(UserError):
            return read_id(user_id)
    return None


def _row(served: ServedList, is_erased: bool) -> tuple[object, ...]:
    user_id = None if is_erased else served.user_id
    content = (json.encode(each).decode() for each in (served.item_ids, served.new_positions))
    shard = shard_of(user_id) if user_id else None
    return served.id, served.dataset, served.placement, user_id, served.arm, *content, shard
