"""The part of a step's path that sends nothing: find the tool, and check the arguments."""

import asyncio
from collections.abc import Callable

from planrun._plan.events import Event, node_ended
from planrun._plan.nodes import Call, Json, Node, walk
from planrun._plan.problems import dotted
from planrun._plan.results import Result, failed
from planrun._plan.stop import Interrupt, Stop
from planrun._plan.wording import kind_of, shorten
from planrun._providers.jobs import half_declared
from planrun._providers.provider import Tool, Unavailable
from planrun._steps.context import Shared

_MOST_FAULTS = 10


async def prepare(shared: Shared, call: Call, args: Json, stop: Stop) -> tuple[Tool, dict[str, Json]] | Result:
    """The tool and what to send it, or the result of a step that cannot be sent."""
    if not isinstance(args, dict):
        what = f"the text {shorten(args)!r}" if isinstance(args, str) else kind_of(args)
        return failed("BAD_ARGUMENTS", f"args is {what}, not a JSON object.", "Correct it.", "none")
    tool = None
    try:
        with Interrupt(stop):
            found = await shared.tools.find(call.provider, call.tool)
            if found.job and (half := half_declared(found, await shared.tools.provider(found.provider).tools())):
                return Result("failed", "none", half)
            tool = found
    except Unavailable as unavailable:
        return unavailable.result
    if tool is None:
        return stop.result("none")
    args, faults = tool._signature.read(args)
    if faults:
        message = " ".join(f"{dotted('args', fault.path)}: {fault.message}" for fault in faults[:_MOST_FAULTS])
        return failed("BAD_ARGUMENTS", message, faults[0].hint, "none")
    return tool, args


async def preflight(root: Node, shared: Shared, emit: Callable[[Event], None], stop: Stop) -> Result | None:
    """Prepare every call of a plan without expressions. A bad one ends, with its ancestors, the root last."""
    calls = [node for node in walk(root) if isinstance(node, Call)]
    prepared = await asyncio.gather(*(prepare(shared, call, call.args, stop) for call in calls))
    bad = {call.index: each for call, each in zip(calls, prepared, strict=True) if isinstance(each, Result)}

    def end(node: Node) -> Result | None:
        if isinstance(node, Call):
            result = bad.get(node.index)
        else:
            result = next(filter(None, [end(child) for child in node.children]), None)
        if result:
            emit(node_ended(node, node.op_id, result))
        return result

    return None if stop.cause else end(root)
