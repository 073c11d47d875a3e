"""The innermost middleware: it holds each request to its route's policy, and calls the direct routes."""

import itertools
import logging
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastapi import Response
from fastapi.routing import iter_route_contexts
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys_api.access import Guard, Headers, Level, Policy
from recsys_api.errors import REFUSALS, refusal
from recsys_api.lanes import caller
from recsys_api.service import Service
from recsys_meta.errors import UserError

log = logging.getLogger(__name__)

REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
KEY_END = re.compile(rb'"\s*+:')
METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"}
JSON = b"content-type", b"application/json"
PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, X-Request-ID",
    "Access-Control-Max-Age": "3600",
}


class Route(NamedTuple):
    template: str
    policy: Policy
    pattern: Any = None
    methods: Any = None  # None for all
    endpoint: Any = None

    @classmethod
    def of(cls, route: Any) -> "Route":
        policy = Policy.of(route.endpoint or route.app)
        return cls(route.path_format, policy, route.path_regex, route.methods, route.endpoint)


NO_ROUTE = Route("other", Policy(Level.OPEN))  # which the application answers with 404 or 405


class Gateway:
    """Names, admits, limits and measures each request."""

    def __init__(self, app: ASGIApp, service: Service, routes: Sequence[BaseRoute]) -> None:
        self.app, self.service = app, service
        self._routes = [Route.of(route) for route in iter_route_contexts(routes)]
        self._guard = Guard(service.settings)
        self._numbers = itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, headers, status = time.perf_counter(), dict(scope["headers"]), 0
        # Routes see the path still quoted, so that an id may hold a slash.
        scope["path"] = scope["raw_path"].decode()
        route, name = self._route(scope["method"], scope["path"]), self._request_id(headers)
        added = [(b"x-request-id", name.encode()), *self._sharing(headers)]

        async def reply(message: Message) -> None:
            nonlocal status
            if "status" in message:
                status, message["headers"] = message["status"], [*message["headers"], *added]
            await send(message)

        try:
            await self._admit(route, scope, headers, receive, reply)
        except ClientDisconnect:
            return
        except Exception as error:
            if not isinstance(error, REFUSALS):
                log.exception("request %s failed", name)
            if not status:
                await refusal(error)(scope, receive, reply)
        method = scope["method"] if scope["method"] in METHODS else "other"
        seconds = time.perf_counter() - started
        self.service.metrics.requests(method, route.template, status).observe(seconds)
        if self.service.settings.access_log:
            log.info("%s %s %s %d %.1f ms", name, method, route.template, status, seconds * 1e3)

    async def _admit(
        self, route: Route, scope: Scope, headers: Headers, receive: Receive, send: Send
    ) -> None:
        if scope["method"] == "OPTIONS" and b"origin" in headers and self._guard.allows(headers[b"origin"]):
            return await Response(None, 204, PREFLIGHT)(scope, receive, send)
        caller.set((receive, self._guard.admit(scope, headers, route.policy.level)))
        body = await _read(receive, headers, route.policy.most_bytes)
        if len(body) > route.policy.most_keys:
            _check_keys(body, route.policy.most_keys)
        if not route.policy.direct:
            return await self.app(scope, _as_json(scope, body, receive), send)
        shape = route.endpoint.__annotations__["body"]
        response = await route.endpoint(shape.model_validate_json(body), self.service)
        await response(scope, receive, send)

    def _route(self, method: str, path: str) -> Route:
        asked = {method, method.replace("HEAD", "GET")}
        for route in self._routes:
            if route.pattern.match(path) and (not route.methods or route.methods & asked):
                return route
        return NO_ROUTE

    def _request_id(self, headers: Headers) -> str:
        given = headers.get(b"x-request-id")
        if given and REQUEST_ID.fullmatch(given):
            return given.decode()
        return f"{self.service.worker}-{next(self._numbers):x}"

    def _sharing(self, headers: Headers) -> list[tuple[bytes, bytes]]:
        """The headers that let an allowed page read the reply."""
        if not (origin := headers.get(b"origin")) or not self._guard.allows(origin):
            return []
        exposed = b"access-control-expose-headers", b"Retry-After, X-Request-ID"
        return [(b"access-control-allow-origin", origin), (b"vary", b"Origin"), exposed]


async def _read(receive: Receive, headers: Headers, limit: int) -> bytes:
    chunks, size = [], 0
    declared = int(headers.get(b"content-length", 0))
    while max(size, declared) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size <= limit and not message.get("more_body"):
            return b"".join(chunks)
    raise HTTPException(413, f"the body is too large: send at most {limit // 2**20} MiB")


def _check_keys(body: bytes, most: int) -> None:
    """Validation would make an error of each unknown key, and hold up every other request meanwhile."""
    if any(itertools.islice(KEY_END.finditer(body), most, None)):
        raise UserError(f"body: send at most {most:,} JSON keys", "body")


def _as_json(scope: Scope, body: bytes, receive: Receive) -> Receive:
    """Hand the body on as JSON, whatever type it was sent as: `curl -d` calls it a form."""
    try:
        from_json(body or b"null")  # unlike FastAPI's parser, it refuses deep nesting and broken Unicode
    except ValueError as error:
        raise UserError(f"body: Invalid JSON: {error}", "body") from None
    scope["headers"] = [JSON, *(header for header in scope["headers"] if header[0] != JSON[0])]
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
