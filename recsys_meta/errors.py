"""Errors that a user can mend. The command line and the server show their message and no traceback."""

from pydantic import ValidationError


class UserError(ValueError):
    """Bad input. The message names the cause and the fix; `field` names the argument at fault, if one is."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NotFoundError(UserError):
    """A dataset, model, item or report that does not exist."""


class ConflictError(UserError):
    """What was asked for contradicts what is stored."""


class NoEventsError(UserError):
    """There is nothing to build a dataset from."""


class DivergedError(UserError):
    """Training blew up."""


def describe(error: ValidationError) -> str:
    """Pydantic's complaints on one line."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors()
    )
