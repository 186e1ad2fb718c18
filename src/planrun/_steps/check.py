"""The check: everything that can be known about a plan before its first step."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from planrun._plan.build import build_plan
from planrun._plan.errors import Fault, Mistake
from planrun._plan.expressions.check import check_expressions, names_in
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.expressions.templates import fill, is_marker, markers
from planrun._plan.nodes import Call, Json, Node, Race, walk
from planrun._plan.problems import Problems, dotted
from planrun._plan.settings import Limits
from planrun._providers.builtins.provider import builtin_faults
from planrun._providers.builtins.workspace import Workspace
from planrun._providers.catalog import BUILTINS, Catalog, Unlisted
from planrun._providers.provider import Tool
from planrun._steps.repeating import is_repeatable

_SAY_SO = "If it is, add idempotent: true."


class CheckedPlan(NamedTuple):
    root: Node
    inputs: Mapping[str, Json]
    evaluator: Evaluator


async def check_plan(
    document: Json, inputs: Mapping[str, Json], catalog: Catalog, workspace: Workspace, limits: Limits
) -> CheckedPlan:
    """Starts the providers that the plan needs, and calls nothing. Raises PlanError with every problem."""
    problems = Problems()
    root = build_plan(document, limits, problems)
    evaluator = Evaluator(names_in(root))
    check_expressions(root, evaluator, inputs, problems)
    tools = await _find_tools(root, catalog, problems)
    _Rules(tools, workspace, problems).visit(root, locked_by=None, race=None)
    problems.raise_if_any(root)
    return CheckedPlan(root, inputs, evaluator)


async def _find_tools(root: Node, catalog: Catalog, problems: Problems) -> dict[str, Tool]:
    calls = [node for node in walk(root) if isinstance(node, Call) and node.cap]
    found = await catalog.resolve({call.cap for call in calls})
    reported: set[Mistake] = set()
    for call in calls:
        tool = found[call.cap]
        if isinstance(tool, Tool):
            call.provider, call.tool = tool.provider, tool.name
        elif tool not in reported:
            problems.add(call.index, "cap", tool.message, tool.hint)
            # A server that will not start is one problem, however many steps need it. Each misspelling is its own.
            if isinstance(tool, Unlisted):
                reported.add(tool)
    return {cap: tool for cap, tool in found.items() if isinstance(tool, Tool)}


class _Rules:
    def __init__(self, tools: Mapping[str, Tool], workspace: Workspace, problems: Problems) -> None:
        self._tools = tools
        self._workspace = workspace
        self._problems = problems

    def visit(self, node: Node, locked_by: Node | None, race: Race | None) -> None:
        if node.lock and locked_by:
            message = (
                f"It is inside {locked_by.op_id}, which holds the lock {locked_by.lock!r}; two runs could deadlock."
            )
            self._problems.add(node.index, "lock", message, "Keep one of the two locks.")
        if isinstance(node, Call):
            if tool := self._tools.get(node.cap):
                self._check_call(node, tool, race)
            return
        locked_by = node if node.lock else locked_by
        for child in node.children:
            self.visit(child, locked_by, node if isinstance(node, Race) else race)
        for child in node.cleanup:
            self.visit(child, locked_by, race)

    def _check_call(self, call: Call, tool: Tool, race: Race | None) -> None:
        for fault in self._argument_faults(call, tool):
            self._problems.add(call.index, dotted("args", fault.path), fault.message, fault.hint)
        if is_repeatable(call, tool):
            return
        if call.until is not None:
            message = f"It calls {tool.cap} again and again, and that is not known to be safe to repeat."
            self._problems.add(call.index, "until", message, _SAY_SO)
        if race:
            message = f"It is in the race {race.op_id}, and {tool.cap} is not known to be safe to repeat."
            self._problems.add(call.index, "", message, f"{_SAY_SO} If not, use a fallback.")

    def _argument_faults(self, call: Call, tool: Tool) -> Iterator[Fault]:
        if tool.provider == BUILTINS:
            yield from builtin_faults(call, self._workspace)
        if not call.computed:
            yield from tool._signature.read(call.args)[1]
        elif not is_marker(call.args):
            computed = [path for path, _ in markers(call.args)]
            yield from tool._signature.read(fill(call.args, lambda _: None), computed)[1]
