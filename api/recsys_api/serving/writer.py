"""Group commit: the requests that arrive during one commit share the next."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException

from recsys_store.checked import Event, impressions_and_others
from recsys_store.events import Events

MOST_WAITING = 200_000  # events


class EventWriter:
    """On PostgreSQL, impressions have a lock and so a queue of their own: see `Database.tally_lock`."""

    def __init__(self, events: Events) -> None:
        self._log = CommitQueue(events)
        self._has_one_lock = events.database.is_sqlite
        self._impressions = CommitQueue(events)
        # Their allowances need both locks, which a large batch from a back end would then hold for long.
        self._from_browsers = CommitQueue(events)

    async def write(self, events: Sequence[Event]) -> int:
        """How many were new, once they are on disk."""
        if self._has_one_lock:
            return await self._log.write(events)
        shown, others = impressions_and_others(events)
        queue = self._from_browsers if any(each.client for each in others) else self._log
        if not shown:
            return await queue.write(others)
        return sum(await asyncio.gather(self._impressions.write(shown), queue.write(others)))


class CommitQueue:
    def __init__(self, events: Events) -> None:
        self._events, self._thread = events, ThreadPoolExecutor(1, "writer")
        self._waiting: list[tuple[Sequence[Event], asyncio.Future[int]]] = []
        self._size = 0
        self._draining: asyncio.Task[None] | None = None

    async def write(self, events: Sequence[Event]) -> int:
        if not events:
            return 0
        if self._size > MOST_WAITING:
            raise HTTPException(
                429, "too many events wait to be stored: try again soon", {"Retry-After": "1"}
            )
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((events, future))
        self._size += len(events)
        self._draining = self._draining or loop.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._waiting:
            requests, futures = zip(*self._waiting, strict=True)
            self._waiting, self._size = [], 0
            commit = asyncio.wrap_future(self._thread.submit(self._events.add, requests))
            await asyncio.wait([commit])
            for place, future in enumerate(futures):
                if future.cancelled():
                    continue
                if error := commit.exception():
                    future.set_exception(error)
                else:
                    future.set_result(commit.result()[place])
        self._draining = None
