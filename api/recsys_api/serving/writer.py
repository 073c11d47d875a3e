"""Group commit: the requests that arrive during one commit share the next."""

import asyncio
from collections.abc import Awaitable, Sequence
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException

from recsys_store.checked import Event
from recsys_store.events import Events

MOST_WAITING = 200_000  # events


class EventWriter:
    def __init__(self, events: Events) -> None:
        self._events, self._thread = events, ThreadPoolExecutor(1, "writer")
        self._waiting: list[tuple[Sequence[Event], asyncio.Future[int]]] = []
        self._size = 0
        self._draining: asyncio.Task[None] | None = None

    def write(self, events: Sequence[Event]) -> Awaitable[int]:
        """How many were new, once they are on disk."""
        if self._size > MOST_WAITING:
            raise HTTPException(
                429, "too many events wait to be stored: try again soon", {"Retry-After": "1"}
            )
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((events, future))
        self._size += len(events)
        self._draining = self._draining or loop.create_task(self._drain())
        return future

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
