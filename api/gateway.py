"""What every request passes through. It is plain ASGI, and answers the busiest routes without FastAPI."""

import itertools
import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping

from fastapi import Response
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.access import Guard, Headers
from api.errors import REFUSALS, refusal
from api.service import Service
from api.settings import MOST_BYTES, MOST_EPISODE_BYTES, MOST_KEYS
from recsys_meta.errors import UserError

log = logging.getLogger(__name__)

Direct = Callable[[bytes, Service], Awaitable[bytes]]  # from the body of a POST to that of its reply

REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
KEY_END = re.compile(rb'"\s*+:')
METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"}
JSON = b"content-type", b"application/json"
PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, X-Request-ID",
    "Access-Control-Max-Age": "3600",
}


class Gateway:
    """Names, admits, limits and measures each request."""

    def __init__(self, app: ASGIApp, service: Service, direct: Mapping[str, Direct]) -> None:
        self.app, self.service, self.direct = app, service, direct
        self._guard = Guard(service.settings)
        self._id_prefix, self._numbers = service.worker.encode(), itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, headers, status = time.perf_counter(), dict(scope["headers"]), 0
        # Routes see the path still quoted, so that an id may hold a slash.
        scope["path"] = path = scope["raw_path"].decode()
        request_id = self._request_id(headers)
        added = [(b"x-request-id", request_id), *self._sharing(headers)]

        async def reply(message: Message) -> None:
            nonlocal status
            if "status" in message:
                status, message["headers"] = message["status"], [*message["headers"], *added]
            await send(message)

        try:
            await self._answer(scope, headers, receive, reply)
        except ClientDisconnect:
            return
        except Exception as error:
            if not isinstance(error, REFUSALS):
                log.exception("request %s failed", request_id.decode())
            if not status:
                await refusal(error)(scope, receive, reply)
        route = path if path in self.direct else getattr(scope.get("route"), "path_format", "other")
        method, seconds = (
            scope["method"] if scope["method"] in METHODS else "other",
            time.perf_counter() - started,
        )
        self.service.metrics.requests(method, route, status).observe(seconds)
        if self.service.settings.access_log:
            log.info("%s %s %s %d %.1f ms", request_id.decode(), method, route, status, seconds * 1000)

    async def _answer(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        method, path = scope["method"], scope["path"]
        if method == "OPTIONS" and b"origin" in headers and self._guard.allows(headers[b"origin"]):
            return await Response(None, 204, PREFLIGHT)(scope, receive, send)
        self._guard.admit(scope, headers)
        limit = MOST_EPISODE_BYTES if path == "/v1/evaluations" else MOST_BYTES
        body = await _read(receive, headers, limit)
        if len(body) > MOST_KEYS and limit == MOST_BYTES:
            _check_keys(body)
        if method != "POST" or path not in self.direct:
            return await self.app(scope, _as_json(scope, body, receive), send)
        content = await self.direct[path](body, self.service)
        length = b"content-length", b"%d" % len(content)
        await send({"type": "http.response.start", "status": 200, "headers": [JSON, length]})
        await send({"type": "http.response.body", "body": content})

    def _request_id(self, headers: Headers) -> bytes:
        given = headers.get(b"x-request-id")
        return (
            given
            if given and REQUEST_ID.fullmatch(given)
            else b"%s-%x" % (self._id_prefix, next(self._numbers))
        )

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


def _check_keys(body: bytes) -> None:
    """Validation would make an error of each unknown key, and hold up every other request meanwhile."""
    if any(itertools.islice(KEY_END.finditer(body), MOST_KEYS, None)):
        raise UserError(f"body: send at most {MOST_KEYS:,} JSON keys", "body")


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
