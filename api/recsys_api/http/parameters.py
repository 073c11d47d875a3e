"""Refuses what a route would ignore or misread: an unknown parameter, one given twice, an unwanted body."""

import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, get_args, get_origin
from urllib.parse import parse_qs

from fastapi.dependencies.models import Dependant
from pydantic import BaseModel

from recsys_meta.errors import UserError

EMPTY_BODIES = b"{}", b"null", b""  # some clients cannot POST without one
LONGEST_REMEMBERED = 200  # bytes of a query


class Parameters:
    """What one route takes, as its function and that function's dependencies declare it."""

    def __init__(self, route: Any) -> None:
        annotations = dict(_query_parameters(route.dependant))
        self._names = sorted(annotations)
        self._lists = {name for name, annotation in annotations.items() if _holds_list(annotation)}
        self._takes_body = route.body_field is not None
        self._remembered = lru_cache(256)(self._parse)

    def check_body(self, body: bytes) -> None:
        if not self._takes_body and body.strip() not in EMPTY_BODIES:
            raise UserError(f"body: this route takes none. {self._offer()}", "body")

    def read(self, query: bytes, is_item: Callable[[str], bool]) -> dict[str, Any]:
        """Each parameter's text or, where it may be repeated, its list of texts. Do not change them."""
        given, with_commas = (self._remembered if len(query) < LONGEST_REMEMBERED else self._parse)(query)
        for name, value in with_commas:
            if not is_item(value):  # an id may hold a comma, so it cannot also separate them
                raise UserError(f"{name}: no item has the id {value!r}. For several: {name}=A&{name}=B", name)
        return given

    def _parse(self, query: bytes) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        """The parameters, and the entries of lists that hold a comma."""
        given: dict[str, Any] = {}
        with_commas = []
        for name, values in parse_qs(query.decode(), keep_blank_values=True).items():
            if name in self._lists:
                given[name] = values
                with_commas += [(name, value) for value in values if "," in value]
            elif name not in self._names:
                raise UserError(f"{name}: this route has no such query parameter. {self._offer()}", name)
            elif len(values) > 1:
                raise UserError(f"{name}: give it once", name)
            else:
                given[name] = values[0]
        return given, with_commas

    def _offer(self) -> str:
        offer = f"Its query takes {', '.join(self._names) or 'nothing'}"
        return f"{offer}; its other options go in the JSON body" if self._takes_body else offer


def _query_parameters(dependant: Dependant) -> Iterator[tuple[str, Any]]:
    """Their names and annotations. A model stands for its fields."""
    for parameter in dependant.query_params:
        annotation = parameter.field_info.annotation
        if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
            for name, field in annotation.model_fields.items():
                yield field.alias or name, field.annotation
        else:
            yield parameter.alias, annotation
    for dependency in dependant.dependencies:
        yield from _query_parameters(dependency)


def _holds_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(_holds_list, get_args(annotation)))
