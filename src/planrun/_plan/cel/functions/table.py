"""The table of functions. One signature serves the call, the check of types and the hints.

A signature reads `string, whole? -> list<string>`. A parameter is kinds joined by `|`, with `?` if it may be left out,
or `*` if it may be repeated too. `whole` is a number with no fraction, which the body gets as an int. A result may also
be `same`, for the type of the first argument, or `item`, for that of its items.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias, TypeVar

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError, WrongType
from planrun._plan.cel.records import as_map
from planrun._plan.cel.values import KINDS, Value, kind_of
from planrun._plan.results import Result

Body: TypeAlias = Callable[..., Value]
"""It takes the budget, and then the arguments."""
_Body = TypeVar("_Body", bound=Body)

_GROUPS = {"number": ("int", "uint", "double"), "whole": ("int", "uint", "double"), "any": (*KINDS.values(), "unknown")}


def kinds_in(text: str) -> frozenset[str]:
    return frozenset(kind for word in text.split("|") for kind in _GROUPS.get(word, (word,)))


class Overload:
    def __init__(self, signature: str, body: Body) -> None:
        parameters, _, self.returns = signature.partition("-> ")
        self.parameters = parameters.replace(",", " ").split()
        self.body = body

    @cached_property
    def _kinds(self) -> list[frozenset[str]]:
        return [kinds_in(parameter.rstrip("?*")) for parameter in self.parameters]

    def takes(self, count: int) -> bool:
        if count > len(self.parameters):
            return bool(self.parameters) and self.parameters[-1].endswith("*")
        return count == len(self.parameters) or self.parameters[count].endswith(("?", "*"))

    def accepts(self, arguments: Sequence[frozenset[str]]) -> bool:
        """Whether each argument can be of a kind that its parameter takes."""
        last = len(self.parameters) - 1
        return self.takes(len(arguments)) and all(
            kinds & self._kinds[min(at, last)] for at, kinds in enumerate(arguments)
        )

    def adapted(self, types: tuple[type, ...]) -> Body:
        """The body, behind whatever conversions these types of argument need."""
        conversions: dict[int, Body] = {}
        for at, given in enumerate(types):
            parameter = self.parameters[min(at, len(self.parameters) - 1)]
            if given is Result and "map" in parameter:
                conversions[at] = as_map
            elif given is not int and parameter.startswith("whole"):
                conversions[at] = _whole

        def convert(budget: Budget, *values: Value) -> Value:
            return self.body(
                budget, *(conversions[at](budget, v) if at in conversions else v for at, v in enumerate(values))
            )

        return convert if conversions else self.body


def _whole(budget: Budget, number: Value) -> int:
    if type(number) is float and not number.is_integer():
        raise EvaluationError(f"{number} is not a whole number", "Use int(x) or round(x).")
    return int(number)


class Function:
    def __init__(self, name: str) -> None:
        self.name = name
        self.overloads: list[Overload] = []
        self.bodies: dict[tuple[type, ...], Body] = {}
        """The body for each combination of types that has been met."""

    @property
    def usage(self) -> str:
        forms = (f"{self.name}({', '.join(overload.parameters)})" for overload in self.overloads)
        return " or ".join(dict.fromkeys(forms)).replace("whole", "int")

    def takes(self, count: int) -> bool:
        return any(overload.takes(count) for overload in self.overloads)

    def choose(self, *values: Value) -> Body:
        types = tuple(map(type, values))
        if body := self.bodies.get(types):
            return body
        kinds = [frozenset({kind_of(value)}) for value in values]
        chosen = next((overload for overload in self.overloads if overload.accepts(kinds)), None)
        body = chosen.adapted(types) if chosen else _refuse
        if len(types) <= 4:
            self.bodies[types] = body
        return body


def _refuse(budget: Budget, *values: Value) -> Value:
    raise WrongType


FUNCTIONS: dict[str, Function] = {}


def define(names: str, signature: str, body: Body) -> None:
    """Add an overload to each of these functions. The first that fits a call is taken."""
    for name in names.split():
        FUNCTIONS.setdefault(name, Function(name)).overloads.append(Overload(signature, body))


def function(names: str, signature: str) -> Callable[[_Body], _Body]:
    def enter(body: _Body) -> _Body:
        define(names, signature, body)
        return body

    return enter
