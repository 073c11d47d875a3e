"""Requests that arrive together are answered together."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

BATCH = 32

Asked = TypeVar("Asked")
Result = TypeVar("Result")
Answering = Callable[[Sequence[Asked]], Sequence[Result | Exception]]  # a result or an error for each


class Batcher(Generic[Asked, Result]):
    def __init__(self) -> None:
        self._waiting: list[tuple[Asked, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    def add(self, request: Asked, answer: Answering[Asked, Result], is_quick: bool) -> Awaitable[Result]:
        """`answer` is always the same. It is not kept, so that a model is freed as soon as it is replaced."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((request, future))
        self._draining = self._draining or loop.create_task(self._drain(answer, is_quick))
        return future

    async def _drain(self, answer: Answering[Asked, Result], is_quick: bool) -> None:
        while self._waiting:
            await self._gather()
            requests, futures = zip(*self._waiting[:BATCH], strict=True)
            del self._waiting[:BATCH]
            try:
                results = answer(requests) if is_quick else await asyncio.to_thread(answer, requests)
            except Exception as error:
                results = [error] * len(requests)
            for future, result in zip(futures, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._draining = None

    async def _gather(self) -> None:
        """Wait for a turn of the loop that brings no request: a turn costs far less than another pass."""
        before = 0
        while before < len(self._waiting) < BATCH:
            before = len(self._waiting)
            await asyncio.sleep(0)
