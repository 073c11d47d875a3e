"""Calls a route without FastAPI's dependency solving, which costs more than a list does."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, get_args
from urllib.parse import unquote

from fastapi import Response
from pydantic import create_model

from recsys_api.http.access import Headers
from recsys_api.serving.service import Service


class DirectCall:
    """A route takes `service` and any of: `body`, `query` as one model, path parameters, and headers."""

    def __init__(self, endpoint: Callable[..., Awaitable[Response]]) -> None:
        shapes = {name: each.annotation for name, each in inspect.signature(endpoint).parameters.items()}
        del shapes["service"]
        self._endpoint, self._body, query = endpoint, shapes.pop("body", None), shapes.pop("query", None)
        self._query = query and get_args(query)[0]
        self._header_names = {name: name.replace("_", "-").encode() for name in shapes}
        fields: dict[str, Any] = {name: (shape, None) for name, shape in shapes.items()}
        self._named = create_model("Named", **fields)

    def __call__(
        self, service: Service, path: dict[str, str], query: dict[str, Any], headers: Headers, body: bytes
    ) -> Awaitable[Response]:
        arguments: dict[str, Any] = {}
        if self._header_names:
            given = {name: unquote(value) for name, value in path.items()}
            for name, header in self._header_names.items():
                if header in headers:
                    given.setdefault(name, headers[header].decode("latin-1"))
            arguments |= vars(self._named.model_validate(given))
        if self._query:
            arguments["query"] = self._query.model_validate(query)
        if self._body:
            arguments["body"] = self._body.model_validate_json(body)
        return self._endpoint(service=service, **arguments)
