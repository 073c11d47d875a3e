"""Calls a route without FastAPI's dependency solving, which costs more than a list does."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cache, lru_cache
from typing import Any, get_args, get_origin
from urllib.parse import parse_qs, unquote

from fastapi import Response
from pydantic import BaseModel, create_model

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
        self, service: Service, path: dict[str, str], query: bytes, headers: Headers, body: bytes
    ) -> Awaitable[Response]:
        arguments: dict[str, Any] = {}
        if self._header_names:
            given = {name: unquote(value) for name, value in path.items()}
            for name, header in self._header_names.items():
                if header in headers:
                    given.setdefault(name, headers[header].decode("latin-1"))
            arguments |= vars(self._named.model_validate(given))
        if self._query:
            arguments["query"] = (_remembered if len(query) < 200 else _read_query)(self._query, query)
        if self._body:
            arguments["body"] = self._body.model_validate_json(body)
        return self._endpoint(service=service, **arguments)


def _read_query(shape: type[BaseModel], query: bytes) -> BaseModel:
    given = parse_qs(query.decode("latin-1"), keep_blank_values=True)
    return shape.model_validate(
        {name: values if name in _lists(shape) else values[-1] for name, values in given.items()}
    )


_remembered = lru_cache(256)(_read_query)


@cache
def _lists(shape: type[BaseModel]) -> set[str]:
    """The fields that may be repeated in a query."""

    def holds_list(annotation: Any) -> bool:
        return get_origin(annotation) is list or any(map(holds_list, get_args(annotation)))

    return {name for name, field in shape.model_fields.items() if holds_list(field.annotation)}
