"""Runs independent jobs one after another here, or side by side on a Ray cluster."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from recsys_meta.errors import UserError

Result = TypeVar("Result")


def spread(
    function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]], ray_address: str | None = None
) -> list[Result]:
    """`function(*each)` for each tuple of arguments, in order. On Ray a job may run twice, if its worker dies."""
    if ray_address is None:
        return [function(*each) for each in arguments]
    raise UserError("Ray is not wired in yet")
