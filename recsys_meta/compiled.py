"""Loops over plain arrays, compiled by Numba where NumPy would need many small calls."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """It is compiled at its first call, kept on disk for later processes, and runs without the GIL.

    Numba renews what it keeps when the function's own file changes, so call only functions of that file.
    """
    try:
        kernel = numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # no folder can be written to, so each process compiles it
        kernel = numba.njit(function, nogil=True)
    return cast(Callable[Arguments, Result], kernel)
