"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from api import openapi
from api.errors import REFUSALS, Problem, refusal
from api.gateway import Gateway
from api.routers import answers, evaluations, health, items, models, users
from api.service import Service
from api.settings import Settings
from models.home import Home

STATIC = Path(__file__).parent / "static"
# The page loads nothing from other hosts, and no other page may frame it. A report brings its own styles.
PAGE_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
)


class App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return openapi.completed(super().openapi(), self.state.service)


def create_app(home: Home, settings: Settings) -> Gateway:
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
        exception_handlers=dict.fromkeys([*REFUSALS, Exception], _refuse),
        responses={status: {"model": Problem} for status in ("4XX", 503)},
        generate_unique_id_function=lambda route: route.name,
        redoc_url=None,
    )
    app.state.service = service
    for resource in (answers, items, users, models, evaluations, health):
        app.include_router(resource.router)
    app.add_api_route("/", _page, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    return Gateway(app, service, answers.DIRECT)


async def _refuse(_: Request, error: Exception) -> Response:
    return refusal(error)


async def _page() -> Response:
    return FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})
