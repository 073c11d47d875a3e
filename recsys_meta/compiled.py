"""Loops over plain arrays, compiled by Numba where NumPy would need many small calls."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """It is compiled at its first call, kept on disk for later processes, and runs without the GIL.

    Numba renews what it keeps when the function's own file changes, so call only functions of that file.
    """
    return cast(Callable[Arguments, Result], _Kernel(function))


def compiled_sum(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Like `compiled`, but it may add in any order, and so many numbers at once."""
    return cast(Callable[Arguments, Result], _Kernel(function, fastmath={"reassoc", "contract"}))


class _Kernel:
    """Imports Numba at the first call, which saves commands that make no list a third of a second."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._options = function, options

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._dispatcher(*arguments, **named)

    @cached_property
    def _dispatcher(self) -> Any:
        import numba
        from numba.extending import typeof_impl

        # So that one kernel can call another.
        typeof_impl.register(_Kernel, lambda kernel, _: numba.typeof(kernel._dispatcher))
        try:
            return numba.njit(self._function, nogil=True, cache=True, **self._options)
        except RuntimeError:  # no folder can be written to, so each process compiles it
            return numba.njit(self._function, nogil=True, **self._options)
