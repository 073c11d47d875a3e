"""The innermost middleware: it holds each request to its route's policy, and calls the direct routes."""

import asyncio
import itertools
import logging
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fastapi import Response
from fastapi.routing import APIRoute, iter_route_contexts
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys_api.http import reading, write_keys
from recsys_api.http.access import Guard, Headers, Level, Policy
from recsys_api.http.browser import CUSTOMER_HEADER, VISITOR_HEADER, current_browser
from recsys_api.http.direct import DirectCall
from recsys_api.http.errors import REFUSALS, problem, refusal
from recsys_api.http.parameters import Parameters
from recsys_api.http.tokens import Tokens
from recsys_api.serving.lanes import caller
from recsys_api.serving.service import Service
from recsys_api.settings import MOST_BROWSER_BYTES

log = logging.getLogger(__name__)

REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
ALLOWED_HEADERS = "Authorization", "Content-Type", "X-Request-ID", VISITOR_HEADER, CUSTOMER_HEADER
PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": ", ".join(ALLOWED_HEADERS),
    "Access-Control-Max-Age": "3600",
}


class Route(NamedTuple):
    template: str
    policy: Policy
    pattern: Any = None
    methods: Any = None  # None for all
    direct: DirectCall | None = None
    parameters: Parameters | None = (
        None  # None for pages and files, to whose addresses browsers add their own
    )

    @classmethod
    def of(cls, route: Any) -> "Route":
        policy = Policy.of(route.endpoint or route.app)
        direct = DirectCall(route.endpoint) if policy.direct else None
        is_api = isinstance(route.original_route, APIRoute) and route.include_in_schema
        parameters = Parameters(route) if is_api else None
        return cls(route.path_format, policy, route.path_regex, route.methods, direct, parameters)

    @property
    def is_plain_post(self) -> bool:
        return self.policy.direct and self.methods == {"POST"} and not self.pattern.groups


NO_ROUTE = Route("other", Policy(Level.OPEN))  # which the application answers with 404 or 405


class Gateway:
    """Names, admits, limits and measures each request."""

    def __init__(self, app: ASGIApp, service: Service, tokens: Tokens, routes: Sequence[BaseRoute]) -> None:
        self.app, self.service = app, service
        self._routes = [Route.of(route) for route in iter_route_contexts(routes)]
        self._routes.sort(key=lambda route: not route.direct)  # which are tried first
        self._direct = {("POST", route.template): route for route in self._routes if route.is_plain_post}
        self._guard = Guard(service.settings, tokens)
        self._numbers = itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, headers, status = time.perf_counter(), dict(scope["headers"]), 0
        # Routes see the path still quoted, so that an id may hold a slash.
        method, scope["path"] = scope["method"], scope["raw_path"].decode("latin-1")
        route = self._direct.get((method, scope["path"])) or self._route(method, scope["path"])
        name = self._request_id(headers)
        added = [(b"x-request-id", name.encode())]
        if b"origin" in headers:
            added += self._sharing(headers[b"origin"])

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
                response = (
                    write_keys.with_code(refusal(error)) if route.policy.is_segments else refusal(error)
                )
                await response(scope, receive, reply)
        method = method if method in METHODS else "other"
        seconds = time.perf_counter() - started
        self.service.metrics.requests(method, route.template, status).observe(seconds)
        if self.service.settings.access_log:
            log.info("%s %s %s %d %.1f ms", name, method, route.template, status, seconds * 1e3)

    async def _admit(
        self, route: Route, scope: Scope, headers: Headers, receive: Receive, send: Send
    ) -> None:
        if scope["method"] == "OPTIONS" and b"origin" in headers and self._guard.allows(headers[b"origin"]):
            return await self._preflight(scope, headers)(scope, receive, send)
        policy, body = route.policy, None
        if policy.is_segments:  # the key may be in the body, or sign it
            body = await reading.read_body(receive, headers, policy)
            headers = await asyncio.to_thread(write_keys.with_bearer, headers, body, self.service.settings)
        caller.set((receive, self._guard.admit(scope, headers, policy.level)))
        if policy.own_user and current_browser.get():
            policy = replace(policy, most_bytes=MOST_BROWSER_BYTES)
        if body is None:
            body = await reading.read_body(receive, headers, policy)
        if scope["query_string"] or "%" in scope["path"] or not scope["path"].isascii():
            reading.check_address(scope)
        query = {}
        if route.parameters:
            route.parameters.check_body(body)
            if scope["query_string"]:
                query = route.parameters.read(scope["query_string"], self._is_item)
        if not route.direct:
            return await self.app(scope, reading.as_json(scope, body, receive), send)
        path = route.pattern.match(scope["path"]).groupdict() if route.pattern.groups else {}
        response = await route.direct(self.service, path, query, headers, body)
        await response(scope, receive, send)

    def _preflight(self, scope: Scope, headers: Headers) -> Response:
        method = headers.get(b"access-control-request-method", b"").decode("latin-1")
        if self._route(method, scope["path"]).policy.level > Level.PUBLIC:
            return problem(403, "a page from another Origin may use only what the public key opens")
        return Response(None, 204, PREFLIGHT)

    def _route(self, method: str, path: str) -> Route:
        asked = {method, method.replace("HEAD", "GET")}
        for route in self._routes:
            if route.pattern.match(path) and (not route.methods or route.methods & asked):
                return route
        return NO_ROUTE

    def _is_item(self, item_id: str) -> bool:
        models = self.service.models
        return any(models.knows(models.get(name).dataset.name, item_id) for name in models.versions)

    def _request_id(self, headers: Headers) -> str:
        given = headers.get(b"x-request-id")
        if given and REQUEST_ID.fullmatch(given):
            return given.decode()
        return f"{self.service.worker}-{next(self._numbers):x}"

    def _sharing(self, origin: bytes) -> list[tuple[bytes, bytes]]:
        """The headers that let an allowed page read the reply."""
        if not self._guard.allows(origin):
            return []
        exposed = b"access-control-expose-headers", b"Retry-After, X-Request-ID"
        return [(b"access-control-allow-origin", origin), (b"vary", b"Origin"), exposed]
