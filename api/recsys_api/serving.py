"""A loaded model version, and how its work is kept from blocking the event loop."""

import asyncio
import time
import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Response
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from recsys_api.settings import MOST_WAITING
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Request

QUICK = 0.001  # seconds for a plain list, up to which a model works on the event loop itself
BATCH = 32

Result = TypeVar("Result")


class SlowLane:
    """Threads for work that would hold up other requests."""

    def __init__(self) -> None:
        self._threads, self._waiting = ThreadPoolExecutor(4, "slow"), 0

    async def run(self, work: Callable[[], Result]) -> Result:
        if self._waiting >= MOST_WAITING:
            raise HTTPException(
                429, "too many large requests are waiting: try again soon", {"Retry-After": "1"}
            )
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(work))
        finally:
            self._waiting -= 1


class ServedModel:
    def __init__(self, name: str, version: int, recommender: Recommender, slow: SlowLane) -> None:
        self.name, self.version, self.recommender, self.slow = name, version, recommender, slow
        self.dataset = recommender.card.dataset
        # Timing it also warms it up, and proves that it answers before it gets a request.
        self.quick = (
            min(timeit.repeat(recommender.recommend, timer=time.thread_time, repeat=3, number=1)) < QUICK
        )
        self._waiting: list[tuple[Request, asyncio.Future[Response]]] = []
        self._draining: asyncio.Task[None] | None = None

    def reply(self, answer: Answer, name: str = "items") -> Response:
        content = {
            "model": self.name,
            "version": self.version,
            "personalized": answer.personalized,
            "unknown_items": answer.unknown_items,
            name: answer.items,
        }
        return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")

    def recommend(self, request: Request) -> asyncio.Future[Response]:
        """Requests that arrive together are answered in one pass."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((request, future))
        self._draining = self._draining or loop.create_task(self._drain())
        return future

    async def recommend_slowly(self, request: Request) -> Response:
        [reply] = await self.slow.run(lambda: self._replies([request]))
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _replies(self, requests: Sequence[Request]) -> list[Response | Exception]:
        try:
            answers = self.recommender.recommend_many(requests)
            return [answer if isinstance(answer, Exception) else self.reply(answer) for answer in answers]
        except Exception as error:
            return [error] * len(requests)

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            requests, futures = zip(*self._waiting[:BATCH], strict=True)
            del self._waiting[:BATCH]
            replies = (
                self._replies(requests) if self.quick else await asyncio.to_thread(self._replies, requests)
            )
            for future, reply in zip(futures, replies, strict=True):
                if future.cancelled():
                    continue
                if isinstance(reply, Exception):
                    future.set_exception(reply)
                else:
                    future.set_result(reply)
        self._draining = None

    async def _gather(self) -> None:
        """Wait for a turn of the loop that brings no request: a turn costs far less than another pass."""
        before = 0
        while before < len(self._waiting) < BATCH:
            before = len(self._waiting)
            await asyncio.sleep(0)
