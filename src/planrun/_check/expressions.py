"""Checks each expression: that it compiles, and that every name, field and input in it is there to be read."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

from planrun._plan.errors import Mistake
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.expressions.templates import SECRET, markers
from planrun._plan.nodes import CEL, Call, Json, Node, walk
from planrun._plan.operator import Operator
from planrun._plan.problems import Problems, dotted
from planrun._plan.results import RECORD_FIELDS
from planrun._plan.secrets import Secrets
from planrun._plan.wording import closest, shorten, suggest

_InView: TypeAlias = ChainMap[str, bool]
"""The names in view, each with whether it stands for a result."""

_WANTED: dict[type | None, tuple[str, str]] = {bool: ("bool", "true or false"), list: ("list", "a list")}
_FUNCTION_FOR = {
    "False": "Write false.",
    "None": "Write null.",
    "True": "Write true.",
    "float": "Use double(x).",
    "includes": "Use text.contains(part), or item in list.",
    "len": "Use size(x).",
    "length": "Use size(x).",
    "lower": "Use text.lowerAscii().",
    "range": "Use lists.range(n).",
    "str": "Use string(x).",
    "strip": "Use text.trim().",
    "upper": "Use text.upperAscii().",
}
# Finding a near name costs a look at every name, which adds up in a large plan that is wrong throughout.
_MOST_SUGGESTIONS = 100


def names_in(root: Node) -> frozenset[str]:
    names = {"input", "result"}
    for node in walk(root):
        if node.bind:
            names.add(node.bind)
        if isinstance(node, Operator) and node.is_loop:
            node.read(_TurnNames(names))
    return frozenset(names)


class _TurnNames:
    """Reads a loop only for the names that it gives its turns."""

    def __init__(self, names: set[str]) -> None:
        self._names = names

    def _pass_over(self, *_: object, **__: object) -> None:
        pass

    value = item_of = in_order = side_by_side = unknown = _pass_over
    apart = nullcontext

    @contextmanager
    def turn(self, names: Mapping[str, None]) -> Iterator[None]:
        self._names.update(names)
        yield


def check_expressions(
    root: Node, evaluator: Evaluator, inputs: Mapping[str, Json], secrets: Secrets, problems: Problems
) -> None:
    _Checker(evaluator, inputs, secrets, problems).visit(root)


class _Checker:
    _node: Node

    def __init__(self, evaluator: Evaluator, inputs: Mapping[str, Json], secrets: Secrets, problems: Problems) -> None:
        self._evaluator = evaluator
        self._secrets = secrets
        self._inputs = inputs
        self._problems = problems
        self._names: _InView = ChainMap({"input": False})
        self._suggestions = 0
        self._optional_inputs: set[str] = set()
        """Those that the plan has asked about with has(), and so may do without."""

    def visit(self, node: Node) -> None:
        """Check the node, and take in what it binds for those that come after."""
        outer, self._node = getattr(self, "_node", node), node
        if node.when is not True:
            self.value("when", node.when, bool)
        if isinstance(node, Call):
            if node.computed:
                for key, template in node.args.items() if node.is_task else [("args", node.args)]:
                    self.value(key, template)
            if node.until is not None:
                with self._seeing({"result": True}):
                    self.value("until", node.until, bool)
        elif isinstance(node, Operator):
            node.read(self)
        if node.bind:
            self._names[node.bind] = True
        if isinstance(node, Operator):
            self.in_order(node.cleanup)
        self._node = outer

    def in_order(self, children: Sequence[Node]) -> None:
        for child in children:
            self.visit(child)

    def side_by_side(self, children: Sequence[Node]) -> None:
        bound: dict[str, bool] = {}
        needs_all = isinstance(self._node, Operator) and not self._node.needs_one
        with self._seeing({}):
            own = self._names.maps[0]
            for child in children:
                self.visit(child)
                for name in sorted(own.keys() & bound.keys()) if own and needs_all and child.when is True else ():
                    message = f"Another branch of the same {self._node.op} binds {name!r} too."
                    self._problems.add(child.index, "", message, "Give each a name of its own.")
                bound.update(own)
                own.clear()
        self._names.update(bound)

    def item_of(self, value: None) -> None:
        """Nothing is known of values."""

    def unknown(self) -> None:
        pass

    @contextmanager
    def apart(self) -> Iterator[None]:
        outer, self._names = self._names, ChainMap({"input": False})
        yield
        self._names = outer

    def turn(self, names: Mapping[str, None]) -> AbstractContextManager[None]:
        return self._seeing(dict.fromkeys(names, False))

    @contextmanager
    def _seeing(self, names: dict[str, bool]) -> Iterator[None]:
        outer, self._names = self._names, self._names.new_child(names)
        yield
        self._names = outer

    def value(self, key: str, template: Json, wanted: type | None = None) -> None:
        node, names = self._node, self._names
        for path, marker in markers(template):
            if SECRET in marker:
                misplaced = Mistake("$env can stand only for a value inside args.", "Give it to one argument.")
                wrong = self._secrets.mistake(marker[SECRET]) if key == "args" and path else misplaced
                mistakes = [wrong] if wrong else []
            else:
                mistakes = self._mistakes(marker, names, None if path else _WANTED.get(wanted))
            for mistake in mistakes:
                self._problems.add(node.index, dotted(key, path), mistake.message, mistake.hint)

    def _mistakes(self, marker: dict[str, Json], names: _InView, wanted: tuple[str, str] | None) -> list[Mistake]:
        from planrun._plan.cel import inference, types

        try:
            program = self._evaluator.compile(marker[CEL])
        except Mistake as mistake:
            return [mistake]
        self._optional_inputs.update(path[1] for path in program.tested if len(path) == 2 and path[0] == "input")
        paths = [read.path if read.dotted else read.path[:1] for read in program.reads]
        found = {wrong.message: wrong for path in paths if (wrong := self._path_mistake(path, names))}
        inferred = inference.infer(program, {})
        mistakes = [*found.values(), *inferred.problems]
        if wanted and inferred.type.kinds and not inferred.type.kinds & types.of_kind(wanted[0]).kinds:
            mistakes.append(Mistake(f"The expression {shorten(program.source)!r} does not give {wanted[1]}."))
        return mistakes

    def _instead(self, name: str, names: _InView) -> str:
        if name in self._inputs:
            return f"Did you mean 'input.{name}'?"
        self._suggestions += 1
        near = closest(name, names) if self._suggestions <= _MOST_SUGGESTIONS else None
        otherwise = "Name an earlier result with bind, or put text in quotes."
        return _FUNCTION_FOR.get(name) or (f"Did you mean {near!r}?" if near else otherwise)

    def _path_mistake(self, path: tuple[str, ...], names: _InView) -> Mistake | None:
        name, field = path[0], path[1] if len(path) > 1 else None
        if name == "run" and name not in names:
            return None
        if name not in names and name not in self._evaluator._names:
            return Mistake(f"Nothing is called {name!r}.", self._instead(name, names))
        if name not in names:
            hint = (
                "A name is seen by the nodes that start after it: not by parallel siblings, nor outside its for_each."
            )
            return Mistake(f"{name!r} is not bound at this point.", hint)
        if name == "input" and field and field not in self._inputs and field not in self._optional_inputs:
            near = closest(field, self._inputs)
            hint = f"Did you mean 'input.{near}'?" if near else f"Give it one: --input {field}=VALUE."
            return Mistake(f"The run has no input {field!r}.", hint)
        if names[name] and field and field not in RECORD_FIELDS:
            hint = f"{suggest(field, RECORD_FIELDS)} A tool's own fields are under {name}.data."
            return Mistake(f"The result {name!r} has no field {field!r}.", hint)
        return None
