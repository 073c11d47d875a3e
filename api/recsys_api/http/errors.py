"""Every refusal is JSON of one shape."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

from recsys_meta.errors import ConflictError, NotFoundError, UserError
from recsys_store.database import DatabaseError
from recsys_store.placements import StaleError
from recsys_store.reports import QueueFullError
from recsys_store.workers import WorkersBehindError

log = logging.getLogger(__name__)

REFUSALS = (
    HTTPException,
    RequestValidationError,
    ValidationError,
    UserError,
    DatabaseError,
    WorkersBehindError,
)
LONGEST_DETAIL = 1_000  # a message may quote what was sent


class ForbiddenError(UserError):
    """A browser has asked for more than it may do."""


class BadTokenError(UserError):
    """Its `field` is the header that holds the token."""


class Problem(BaseModel):
    detail: str = Field(description="The cause, and the fix.")
    field: str | None = Field(None, description="The part of the request at fault, if one is.")


def problem(
    status: int, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    content = Problem(detail=detail[:LONGEST_DETAIL], field=field and field[:LONGEST_DETAIL])
    return Response(content.model_dump_json(), status, headers, "application/json")


def refusal(error: Exception) -> Response:
    """The reply to one of the `REFUSALS`. Any other error is the server's own fault."""
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case RequestValidationError():
            first = error.errors()[0]
            return _invalid(first, first["loc"][1:])
        case ValidationError():
            first = error.errors(include_url=False, include_context=False, include_input=False)[0]
            return _invalid(first, first["loc"])
        case BadTokenError():
            return problem(401, str(error), error.field, {"WWW-Authenticate": 'Bearer error="invalid_token"'})
        case ForbiddenError():
            return problem(403, str(error), error.field)
        case NotFoundError():
            return problem(404, str(error), error.field)
        case StaleError():
            return problem(412, str(error), error.field)
        case ConflictError():
            return problem(409, str(error), error.field)
        case QueueFullError():
            return problem(429, str(error), headers={"Retry-After": "10"})
        case UserError():
            return problem(422, str(error), error.field)
        case WorkersBehindError():
            return problem(504, str(error))
        case DatabaseError():
            log.error("%s", error)
            return problem(503, "the database cannot be used: try again soon", headers={"Retry-After": "5"})
    return problem(500, "the server failed: its log has the cause, under this reply's X-Request-ID")


def _invalid(complaint: Mapping[str, Any], place: tuple[Any, ...]) -> Response:
    unknown = complaint["type"] == "extra_forbidden"
    message = "No such field: /docs lists those of each route" if unknown else complaint["msg"]
    field = ".".join(map(str, place)) or "body"
    return problem(422, f"{field}: {message}", field)
