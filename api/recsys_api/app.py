"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.routing import iter_route_contexts
from fastapi.staticfiles import StaticFiles
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.types import ASGIApp

from recsys_api.http import openapi
from recsys_api.http.access import Level, Policy
from recsys_api.http.errors import REFUSALS, Problem, refusal
from recsys_api.http.gateway import Gateway
from recsys_api.http.tokens import Tokens
from recsys_api.routers import (
    activity,
    answers,
    browsers,
    catalogue,
    datasets,
    evaluations,
    events,
    experiments,
    health,
    items,
    lists,
    models,
    placements,
    segment,
    users,
)
from recsys_api.serving.service import Service
from recsys_api.settings import Settings
from recsys_store.home import Home

RESOURCES = (  # in the order in which /docs shows them
    answers,
    lists,
    placements,
    catalogue,
    items,
    events,
    segment,
    users,
    browsers,
    datasets,
    models,
    experiments,
    evaluations,
    activity,
    health,
)
STATIC = Path(__file__).parent / "static"
# The pages run only their own scripts, and take from other hosts only the pictures that a catalogue names.
# A report brings its own styles.
PAGE_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: http: https:; "
    "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
PAGE_HEADERS = {
    "Content-Security-Policy": PAGE_POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",  # a site that opens the page cannot go on steering it
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or after an upgrade a browser would mix old files with new
}


class PageFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(PAGE_HEADERS)
        return response


class App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return openapi.completed(super().openapi(), self.routes, self.state.service)

    def build_middleware_stack(self) -> ASGIApp:
        """Without the outermost layer, which costs every request time: the gateway answers for faults."""
        stack = super().build_middleware_stack()
        return stack.app if isinstance(stack, ServerErrorMiddleware) else stack


def create_app(home: Home, settings: Settings) -> FastAPI:
    service = Service(home, settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.running():
            yield

    app = App(
        title="recsys-meta",
        summary="Cold-start recommendations: ten ratings in, a list worth following out.",
        version=version("recsys-meta"),
        lifespan=lifespan,
        exception_handlers=dict.fromkeys(REFUSALS, _refuse),
        responses={status: {"model": Problem} for status in ("4XX", 503)},
        generate_unique_id_function=lambda route: route.name,
        docs_url=None,  # FastAPI's own page loads from other hosts
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    secret = settings.token_secret
    app.state.tokens = Tokens(secret.get_secret_value() if secret else home.token_secret())
    for description in iter_route_contexts(app.routes):  # FastAPI's own: /openapi.json
        Policy(Level.OPEN)(description.endpoint)
    for resource in RESOURCES:
        app.include_router(resource.router)
    app.add_api_route("/", _page, include_in_schema=False)
    app.add_api_route("/docs", _docs, include_in_schema=False)
    app.mount("/swagger", Policy(Level.OPEN)(StaticFiles(packages=[("fastapi_swagger", "resources")])))
    app.mount("/static", Policy(Level.OPEN)(PageFiles(directory=STATIC)))
    app.add_middleware(Gateway, service=service, tokens=app.state.tokens, routes=app.routes)
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    return refusal(error)


@Policy(Level.OPEN)
async def _page() -> Response:
    return FileResponse(STATIC / "index.html", headers=PAGE_HEADERS)


@Policy(Level.OPEN)
async def _docs() -> Response:
    return FileResponse(STATIC / "docs.html", headers=PAGE_HEADERS)
