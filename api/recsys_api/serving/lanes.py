"""Threads for work that would hold up the event loop. Its cost picks its lane."""

import asyncio
from bisect import bisect
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from recsys_api.serving.costs import PER_COUNT
from recsys_api.settings import MOST_WAITING

LIMITS = 20, 200, 2_000  # of the cost in each lane but the last
THREADS = 2  # in each

Result = TypeVar("Result")
# Of the request being answered: what tells that its client left, and what charges its rate limit, if any.
caller: ContextVar[tuple[Receive, Callable[[int], None] | None]] = ContextVar("caller")


class Lanes:
    """Work waits only behind work of about its own cost."""

    def __init__(self) -> None:
        self._threads = [ThreadPoolExecutor(THREADS, f"lane-{lane}") for lane in range(len(LIMITS) + 1)]
        self._waiting: Counter[int] = Counter()

    async def run(self, cost: float, work: Callable[[], Result]) -> Result:
        """The work is charged to the caller's rate limit, and dropped if they leave before its turn."""
        lane = bisect(LIMITS, cost)
        if self._waiting[lane] >= MOST_WAITING:
            message = "too many large requests are waiting: try again soon"
            raise HTTPException(429, message, {"Retry-After": "1"})
        receive, charge = caller.get((asyncio.Event().wait, None))
        if charge:
            charge(int(cost // PER_COUNT))
        self._waiting[lane] += 1
        result = asyncio.wrap_future(self._threads[lane].submit(work))
        # The body has been read, so the next message is the disconnect.
        left: asyncio.Future[Any] = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([result, left], return_when=asyncio.FIRST_COMPLETED)
            if not result.done():
                raise ClientDisconnect
            return result.result()
        finally:
            self._waiting[lane] -= 1
            result.cancel()
            left.cancel()
