"""A loaded model version, and how its work is kept from blocking the event loop."""

import time
import timeit
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any

import msgspec
from fastapi import Response

from recsys_api.serving import costs
from recsys_api.serving.batcher import Batcher
from recsys_api.serving.lanes import Lanes, Result
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Request

QUICK = 0.001  # seconds for a plain list, up to which a model works on the event loop itself


class AnswerResponse(Response):
    media_type = "application/json"
    answer: Answer

    def add_field(self, field: bytes) -> None:
        """One more, written as in `"name":value`."""
        self.body = b"%s,%s}" % (self.body[:-1], field)
        self.init_headers()


@cache
def _item_type(*columns: str) -> type[msgspec.Struct]:
    """Written as a dict would be, and quicker to build."""
    return msgspec.defstruct("Item", columns, gc=False)


class ServedModel:
    def __init__(self, name: str, version: int, recommender: Recommender, lanes: Lanes) -> None:
        self.name, self.version, self.recommender, self._lanes = name, version, recommender, lanes
        self.dataset = recommender.card.dataset
        recommender.recommend_many([Request(), Request()])  # warms it up, and proves that it answers
        self.quick = (
            min(timeit.repeat(recommender.recommend, timer=time.thread_time, repeat=3, number=1)) < QUICK
        )
        self._lists: Batcher[Request, AnswerResponse] = Batcher()
        self._pages: Batcher[list[Request], list[Answer]] = Batcher()

    def reply(self, answer: Answer, name: str = "items") -> AnswerResponse:
        reply = AnswerResponse(msgspec.json.encode(self.content(answer, name)))
        reply.answer = answer
        return reply

    def content(self, answer: Answer, name: str = "items") -> dict[str, Any]:
        """For msgspec to encode."""
        columns = answer.columns
        return {
            "model": self.name,
            "version": self.version,
            "personalized": answer.personalized,
            "unknown_items": answer.unknown_items,
            "unknown_events": answer.unknown_events,
            name: list(map(_item_type(*columns), *columns.values())),
        }

    async def run(self, cost: float, work: Callable[[], Result]) -> Result:
        """Do any work with this model, where its cost in `costs` holds up nothing cheaper."""
        return work() if self.quick and cost <= costs.BATCHED else await self._lanes.run(cost, work)

    def recommend(self, request: Request) -> Awaitable[AnswerResponse]:
        """Cheap requests that arrive together are answered in one pass."""
        if (cost := costs.of_list(request, len(self.recommender.catalogue))) > costs.BATCHED:
            return self._lanes.run(cost, lambda: self._reply(request))
        return self._lists.add(request, self._replies, self.quick)

    def answer_page(self, requests: list[Request], cost: float) -> Awaitable[list[Answer]]:
        """Likewise, the rows of a page."""
        if cost > costs.BATCHED:
            return self._lanes.run(cost, lambda: self.recommender.pipeline.answer_page(requests))
        return self._pages.add(requests, self._answer_pages, self.quick)

    def _reply(self, request: Request) -> AnswerResponse:
        [reply] = self._replies([request])
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _replies(self, requests: Sequence[Request]) -> list[AnswerResponse | Exception]:
        answers = self.recommender.recommend_many(requests)
        return [answer if isinstance(answer, Exception) else self.reply(answer) for answer in answers]

    def _answer_pages(self, pages: Sequence[list[Request]]) -> Sequence[list[Answer] | Exception]:
        return self.recommender.pipeline.answer_pages(pages)
