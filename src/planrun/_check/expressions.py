"""Checks each expression: that it compiles, and that every name, field and input in it is there to be read."""

from collections import ChainMap
from collections.abc import Mapping
from typing import TypeAlias

from planrun._plan.errors import Mistake
from planrun._plan.expressions.evaluator import Evaluator, Undeclared
from planrun._plan.expressions.templates import SECRET, markers
from planrun._plan.nodes import CEL, AnyOperator, Call, ForEach, Json, Node, Parallel, Race, walk
from planrun._plan.problems import Problems, dotted
from planrun._plan.results import RECORD_FIELDS
from planrun._plan.secrets import Secrets
from planrun._plan.wording import closest, kind_of, shorten, suggest

_InView: TypeAlias = ChainMap[str, bool]
"""The names in view, each with whether it stands for a result."""

_WANTED = {"when": ("BOOL", "true or false"), "until": ("BOOL", "true or false"), "in": ("LIST", "a list")}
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
        if isinstance(node, ForEach):
            names.add(node.item_name)
    return frozenset(names)


def check_expressions(
    root: Node, evaluator: Evaluator, inputs: Mapping[str, Json], secrets: Secrets, problems: Problems
) -> None:
    _Checker(evaluator, inputs, secrets, problems).visit(root, ChainMap({"input": False}))


class _Checker:
    def __init__(self, evaluator: Evaluator, inputs: Mapping[str, Json], secrets: Secrets, problems: Problems) -> None:
        self._evaluator = evaluator
        self._secrets = secrets
        self._inputs = inputs
        self._problems = problems
        self._suggestions = 0
        self._optional_inputs: set[str] = set()
        """Those that the plan has asked about with has(), and so may do without."""

    def visit(self, node: Node, names: _InView) -> None:
        """Check the node, and add to `names` what it binds for those that come after."""
        if node.when is not True:
            self._check(node, "when", node.when, names)
        if not isinstance(node, Call):
            self._visit_children(node, names)
        else:
            if node.computed:
                for key, template in node.args.items() if node.is_task else [("args", node.args)]:
                    self._check(node, key, template, names)
            if node.until is not None:
                self._check(node, "until", node.until, names.new_child({"result": True}))
        if node.bind:
            names[node.bind] = True
        if not isinstance(node, Call):
            for child in node.cleanup:
                self.visit(child, names)

    def _visit_children(self, node: AnyOperator, names: _InView) -> None:
        if isinstance(node, ForEach):
            self._check(node, "in", node.items, names)
            names = names.new_child({node.item_name: False})
        if isinstance(node, Parallel | Race):
            self._visit_branches(node, names)
        else:
            for child in node.children:
                self.visit(child, names)
        self._check(node, "result", node.result, names)

    def _visit_branches(self, node: Parallel | Race, names: _InView) -> None:
        bound: dict[str, bool] = {}
        branch = names.new_child()
        own = branch.maps[0]
        for child in node.children:
            self.visit(child, branch)
            if own:
                if isinstance(node, Parallel) and child.when is True:
                    for name in sorted(own.keys() & bound.keys()):
                        message = f"Another branch of the same parallel binds {name!r} too."
                        self._problems.add(child.index, "", message, "Give each a name of its own.")
                bound.update(own)
                own.clear()
        names.update(bound)

    def _check(self, node: Node, key: str, template: Json, names: _InView) -> None:
        for path, marker in markers(template):
            if SECRET in marker:
                misplaced = Mistake("$env can stand only for a value inside args.", "Give it to one argument.")
                wrong = self._secrets.mistake(marker[SECRET]) if key == "args" and path else misplaced
                mistakes = [wrong] if wrong else []
            else:
                mistakes = self._mistakes(marker, names, None if path else _WANTED.get(key))
            for mistake in mistakes:
                self._problems.add(node.index, dotted(key, path), mistake.message, mistake.hint)

    def _mistakes(self, marker: dict[str, Json], names: _InView, wanted: tuple[str, str] | None) -> list[Mistake]:
        source = marker[CEL]
        if not isinstance(source, str):
            return [Mistake(f"$cel takes an expression as text, not {kind_of(source)}.", "Put it in quotes.")]
        try:
            program = self._evaluator.compile(source)
        except Undeclared as undeclared:
            return [Mistake(f"Nothing is called {name!r}.", self._instead(name, names)) for name in undeclared.names]
        except Mistake as mistake:
            return [mistake]
        self._optional_inputs.update(path[1] for path in program.tested if len(path) == 2 and path[0] == "input")
        found = {wrong.message: wrong for path in program.paths if (wrong := self._path_mistake(path, names))}
        mistakes = list(found.values())
        if wanted and not program.compiled.return_type().name().startswith(("DYN", wanted[0])):
            mistakes.append(Mistake(f"The expression {shorten(source)!r} does not give {wanted[1]}."))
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
