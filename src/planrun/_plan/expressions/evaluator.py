"""Compiles a plan's expressions once, and evaluates them to plain JSON values."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from planrun._plan.errors import Mistake
from planrun._plan.expressions.references import Parts, parts_of, read_references, readable, rename, select
from planrun._plan.expressions.scope import Scope
from planrun._plan.expressions.templates import fill
from planrun._plan.expressions.values import as_json, holds_nul
from planrun._plan.nodes import CEL, Json
from planrun._plan.results import RECORD_FIELDS, Result
from planrun._plan.wording import shorten, suggest

if TYPE_CHECKING:
    from cel_expr_python import cel

_COMPILE_ERROR = re.compile(r"ERROR: <input>:(-?\d+):(-?\d+): (.*)")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
# The library cannot declare a variable with one of these names, so a plan's own goes in under another.
_TYPE_NAMES = {
    "bool",
    "bytes",
    "double",
    "dyn",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
}
_NAMESPACES = {("base64",), ("cel",), ("lists",), ("math",), ("optional",), ("strings",)}
_HINTS = {
    "_?_:_": "Both sides of ? : need one type. If they differ, write dyn(x) for one.",
    "Syntax error": "This is CEL: write && || ! true null, a ? b : c, and 'text' in quotes.",
    "Iteration budget": "One expression may loop 10,000 times. Use a for_each, or head and tail.",
    "recursion limit": "One expression may nest 32 deep. For a long text, use [a, b, c].join('').",
    "atching overload": "CEL converts nothing by itself. Use string(x), int(x), double(x) or json(x).",
    "Unimplemented type": "An optional needs .orValue(...) at its end.",
}


class Program(NamedTuple):
    compiled: "cel.Expression"
    paths: list[tuple[str, ...]]
    """The paths that surely start at one of the plan's names, and not at a macro's variable."""
    tested: set[tuple[str, ...]]
    """The paths that has() asks about."""
    parts: dict[str, Parts]


class Undeclared(Mistake):
    """The expression uses names or functions that the plan has nowhere."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(f"Nothing is called {names[0]!r}.")
        self.names = names


def _hint(message: str) -> str:
    return next((hint for sign, hint in _HINTS.items() if sign in message), "")


class Evaluator:
    def __init__(self, names: frozenset[str], types: tuple[tuple[str, str], ...] = ()) -> None:
        """`names` is every name in the plan, and `types` has CEL's types for any whose type is known."""
        self._names = names
        self._types = types
        self._aliases = {name: f"{name}_as_planned" for name in names & _TYPE_NAMES}
        self._declared = names.difference(self._aliases).union(self._aliases.values())
        self._programs: dict[str, Program] = {}

    def compile(self, source: str) -> Program:
        if program := self._programs.get(source):
            return program
        from planrun._plan.expressions.library import environment  # A plan without expressions never loads CEL.

        try:
            compiled = environment(self._declared, self._types).compile(rename(source, self._aliases))
        except RuntimeError as error:
            raise _compile_mistake(source, str(error)) from None
        paths, local_names, tested = read_references(source)
        paths = [path for path in paths if path[0] in self._names]
        sure = [path for path in paths if path[0] not in local_names and path not in _NAMESPACES]
        program = Program(compiled, sure, tested, parts_of(paths))
        self._programs[source] = program
        return program

    def evaluate(self, template: Json, scope: Scope, withhold: Collection[str] = ()) -> Json:
        """Raises Mistake if one of the template's expressions fails. A secret's marker stays as it is."""
        return fill(template, lambda marker: self._value(marker[CEL], scope, withhold) if CEL in marker else marker)

    def _value(self, source: str, scope: Scope, withhold: Collection[str]) -> Json:
        program = self.compile(source)
        variables = {
            self._aliases.get(name, name): select(scope.get(name), parts)
            for name, parts in program.parts.items()
            if name not in withhold
        }
        try:
            _refuse_nul(variables)
            value = program.compiled.eval(data=variables)
            if value.type().name() == "ERROR":
                raise ValueError(value.value())
            return as_json(value.plain_value())
        except (RuntimeError, SystemError, TypeError, ValueError) as error:
            reason = shorten(_STATUS.sub("", str(error.__cause__ or error)), 300).rstrip(".")
            hint = _hint(reason) or _missing_part(program, scope) or "Check it against the results that it reads."
            raise Mistake(f"The expression {shorten(source)!r} failed: {reason}.", hint) from None


def _compile_mistake(source: str, report: str) -> Mistake:
    if names := re.findall(r"undeclared reference to '\.?(\w+)", report):
        return Undeclared(list(dict.fromkeys(names)))
    found = _COMPILE_ERROR.search(report)
    reason = f"{_STATUS.sub('', found[3])}, at column {found[2]}" if found else _STATUS.sub("", report)
    return Mistake(f"The expression {shorten(source)!r} is not valid: {reason}.", _hint(reason))


def _refuse_nul(variables: dict[str, Json]) -> None:
    # The library would cut such a string short, and say nothing.
    if holds_nul(msgspec.json.encode(variables)):
        raise ValueError("it reads text with a NUL character, which CEL cannot hold")


def _missing_part(program: Program, scope: Scope) -> str:
    """Say where one of the expression's paths runs out."""
    for name, *fields in program.paths:
        value = scope.get(name)
        for field in fields:
            if isinstance(value, Result) and field in RECORD_FIELDS and field not in readable(value):
                return f"{name} was never reached. Guard it with {name}.ok, or bind the operator around it."
            if isinstance(value, dict) and field not in value:
                return f"{name} has no key {field!r}. {suggest(field, value)}".rstrip()
            if not isinstance(value, dict | Result) or (isinstance(value, Result) and field not in RECORD_FIELDS):
                return f"{name} is {shorten(_shown(value))}, which has no key {field!r}."
            name, value = f"{name}.{field}", value[field]
    return ""


def _shown(value: Json) -> str:
    return "a result" if isinstance(value, Result) else msgspec.json.encode(value).decode()
