"""Compiles a plan's expressions once, and evaluates them to plain JSON values."""

import math
import re
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from planrun._plan.errors import Mistake
from planrun._plan.expressions.references import Parts, parts_of, read_references, select
from planrun._plan.expressions.scope import Scope
from planrun._plan.expressions.templates import fill
from planrun._plan.nodes import CEL, Json
from planrun._plan.results import RECORD_FIELDS, Result
from planrun._plan.wording import shorten, suggest

if TYPE_CHECKING:
    from cel_expr_python import cel

_COMPILE_ERROR = re.compile(r"ERROR: <input>:(-?\d+):(-?\d+): (.*)")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_ESCAPED_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")
_HINTS = {
    "Syntax error": "This is CEL: write && || ! true null, a ? b : c, and 'text' in quotes.",
    "Iteration budget": "One expression may loop 10,000 times. Use a for_each, or head and tail.",
    "recursion limit": "One expression may nest 32 deep. For a long text, use [a, b, c].join('').",
    "atching overload": "CEL converts nothing by itself. Use string(x), int(x), double(x) or json(x).",
    "Unimplemented type": "An optional needs .orValue(...) at its end.",
    "plain_value": "An optional needs .orValue(...) at its end.",
}


class Program(NamedTuple):
    compiled: "cel.Expression"
    paths: list[tuple[str, ...]]
    """The paths that surely start at one of the plan's names, and not at a macro's variable."""
    parts: dict[str, Parts]


class Undeclared(Mistake):
    """The expression uses names or functions that the plan has nowhere."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(f"Nothing is called {names[0]!r}.")
        self.names = names


def _hint(message: str) -> str:
    return next((hint for sign, hint in _HINTS.items() if sign in message), "")


class Evaluator:
    def __init__(self, names: frozenset[str]) -> None:
        """`names` is every name in the plan. Which are in view where is the check's business."""
        self._names = names
        self._programs: dict[str, Program] = {}

    def compile(self, source: str) -> Program:
        if program := self._programs.get(source):
            return program
        from planrun._plan.expressions.library import environment  # A plan without expressions never loads CEL.

        try:
            compiled = environment(self._names).compile(source)
        except RuntimeError as error:
            raise _compile_mistake(source, str(error)) from None
        paths, local_names = read_references(source)
        paths = [path for path in paths if path[0] in self._names]
        program = Program(compiled, [path for path in paths if path[0] not in local_names], parts_of(paths))
        self._programs[source] = program
        return program

    def evaluate(self, template: Json, scope: Scope) -> Json:
        """Raises Mistake if one of the template's expressions fails."""
        return fill(template, lambda marker: self._value(marker[CEL], scope))

    def _value(self, source: str, scope: Scope) -> Json:
        program = self.compile(source)
        variables = {name: select(scope.get(name), parts) for name, parts in program.parts.items()}
        try:
            _refuse_nul(variables)
            value = program.compiled.eval(data=variables)
            if value.type().name() == "ERROR":
                raise ValueError(value.value())
            return _as_json(value.plain_value())
        except (RuntimeError, SystemError, TypeError, ValueError) as error:
            reason = shorten(_STATUS.sub("", str(error)), 300).rstrip(".")
            hint = _hint(reason) or _missing_part(program, scope) or "Check it against the results that it reads."
            raise Mistake(f"The expression {shorten(source)!r} failed: {reason}.", hint) from None


def _compile_mistake(source: str, report: str) -> Mistake:
    if names := re.findall(r"undeclared reference to '\.?(\w+)", report):
        return Undeclared(list(dict.fromkeys(names)))
    found = _COMPILE_ERROR.search(report)
    reason = f"{found[3]}, at column {found[2]}" if found else _STATUS.sub("", report)
    return Mistake(f"The expression {shorten(source)!r} is not valid: {reason}.", _hint(reason))


def _refuse_nul(variables: dict[str, Json]) -> None:
    # The library would cut such a string short, and say nothing.
    encoded = msgspec.json.encode(variables)
    if b"\\u0000" in encoded and _ESCAPED_NUL.search(encoded):
        raise ValueError("it reads text with a NUL character, which CEL cannot hold")


def _as_json(value: Json) -> Json:
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        # CEL's own order differs from one process to the next.
        keyed = {
            key if isinstance(key, str) else msgspec.json.encode(key).decode(): item for key, item in value.items()
        }
        return {key: _as_json(keyed[key]) for key in sorted(keyed)}
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"it gave {value}, which JSON cannot hold")
    return msgspec.to_builtins(value)


def _missing_part(program: Program, scope: Scope) -> str:
    """Say where one of the expression's paths runs out."""
    for name, *fields in program.paths:
        value = scope.get(name)
        for field in fields:
            if isinstance(value, dict) and field not in value:
                return f"{name} has no key {field!r}. {suggest(field, value)}".rstrip()
            if not isinstance(value, dict | Result) or (isinstance(value, Result) and field not in RECORD_FIELDS):
                return f"{name} is {shorten(_shown(value))}, which has no key {field!r}."
            name, value = f"{name}.{field}", value[field]
    return ""


def _shown(value: Json) -> str:
    return "a result" if isinstance(value, Result) else msgspec.json.encode(value).decode()
