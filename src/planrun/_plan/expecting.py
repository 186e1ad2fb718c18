"""`expect`: a node that has succeeded fails after all, if this does not hold of its result."""

import json
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from msgspec.structs import replace

from planrun._plan.errors import Mistake
from planrun._plan.expressions.scope import Scope
from planrun._plan.keys import in_brief
from planrun._plan.nodes import Json, Node
from planrun._plan.operator import Operator
from planrun._plan.results import Failure, Result, Stopped
from planrun._plan.stop import Stop
from planrun._plan.wording import kind_of, shorten

Evaluate: TypeAlias = Callable[[Json, Scope, Stop], Awaitable[Json]]

_HINT = "Its work was done. Look at its output before you send it again."


async def tested(node: Node, result: Result, evaluate: Evaluate, scope: Scope, stop: Stop) -> Result:
    """The output stays, whatever comes of it."""
    if node.expect is None or not result.ok:
        return result
    try:
        value = await evaluate(node.expect, Scope(scope, {"result": result}), stop)
        if value is True:
            return result
        why = "is false" if value is False else f"gave {kind_of(value)}, not a boolean"
        is_computed = isinstance(node, Operator) and node.result is not None
        given = json.dumps(result.data, ensure_ascii=False) if is_computed else result.text
        output = f" The output was: {shorten(given, 300)}" if given else ""
        failure = Failure("CHECK_FAILED", f"expect {why}: {shorten(in_brief(node.expect), 300)}.{output}", _HINT)
    except Stopped as stopped:
        return replace(result, state=stopped.cause.state, failure=stopped.cause.failure, _is_rejected=True)
    except Mistake as mistake:
        failure = Failure("CHECK_FAILED", f"expect cannot be tested. {mistake.message}", f"{mistake.hint} {_HINT}")
    return replace(result, state="failed", failure=failure, _is_rejected=True)
