"""`planrun.tool`, with which a Python function declares its safety."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar, cast, overload

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ATTRIBUTE = "_planrun_safety"


class Safety(NamedTuple):
    read_only: bool = False
    idempotent: bool = False


@overload
def tool(function: _Function, /, *, read_only: bool = False, idempotent: bool = False) -> _Function: ...
@overload
def tool(*, read_only: bool = False, idempotent: bool = False) -> Callable[[_Function], _Function]: ...
def tool(function: Any = None, /, *, read_only: bool = False, idempotent: bool = False) -> Any:
    """Declare that a function changes nothing, or that calling it twice does no more than calling it once.

    Either makes it safe to repeat. The function that is returned is called as the original is.
    """
    safety = Safety(read_only, idempotent)
    for name, value in safety._asdict().items():
        if not isinstance(value, bool):
            raise TypeError(f"planrun.tool takes True or False for {name}, not {value!r}.")
    return partial(_declare, safety=safety) if function is None else _declare(function, safety)


def _declare(function: Any, safety: Safety) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_declare(function.__func__, safety))
    if not callable(function):
        raise TypeError(f"planrun.tool takes a function, not {function!r}. Give read_only and idempotent by name.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("planrun.tool cannot take a generator, since a call would run none of it. Return a list.")

    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **keywords)

    async def call_and_await(*args: Any, **keywords: Any) -> Any:
        return await function(*args, **keywords)

    # The original is left alone: it may be declared otherwise elsewhere, and a bound method takes no attribute.
    declared = wraps(function)(call_and_await if inspect.iscoroutinefunction(function) else call)
    setattr(declared, _ATTRIBUTE, safety)
    return declared


def safety_of(function: Callable[..., Any]) -> Safety:
    """What was declared of it, of the function inside a partial, or of an object's `__call__`."""
    for holder in (function, cast(Any, type(function)).__call__):
        if isinstance(safety := getattr(holder, _ATTRIBUTE, None), Safety):
            return safety
    return safety_of(function.func) if isinstance(function, partial) else Safety()
