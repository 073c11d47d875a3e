"""Lets a method take a request's arguments, and show them in its signature, without listing them again."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from recsys_meta.inference.answer import Answer
from recsys_meta.inference.request import Request

Arguments = ParamSpec("Arguments")


def with_arguments_of(
    make: Callable[Arguments, Request],
) -> Callable[[Callable[[Any, Request], Answer]], Callable[Concatenate[Any, Arguments], Answer]]:
    """Turns a method that takes a request into one that takes the request's own arguments."""

    def decorate(method: Callable[[Any, Request], Answer]) -> Callable[Concatenate[Any, Arguments], Answer]:
        @wraps(method)
        def call(self: Any, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Answer:
            return method(self, make(*arguments, **options))

        own = inspect.signature(method)
        parameters = [own.parameters["self"], *inspect.signature(make).parameters.values()]
        vars(call)["__signature__"] = own.replace(parameters=parameters)
        return call

    return decorate
