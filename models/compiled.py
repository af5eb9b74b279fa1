"""Loops that Numba compiles on first use. It needs no compiler on the machine."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function, and keep the machine code for later processes where that is possible.

    Numba notices changes to the function's own file only, so it must call nothing from another.
    """
    return wraps(function)(lambda *arguments: _dispatcher(function)(*arguments))


@cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    from numba import njit  # it is slow to import, and the networks do not need it

    dispatcher = njit(nogil=True)(function)
    # Numba's cache is pickled, so none is written into the code that a model version carries.
    if function.__module__.startswith("models."):
        with suppress(RuntimeError):  # no folder can be written
            dispatcher.enable_caching()
    return dispatcher
