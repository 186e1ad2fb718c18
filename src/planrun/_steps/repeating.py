"""Never twice: when a step may be sent again."""

from planrun._plan.nodes import Call
from planrun._plan.results import Result
from planrun._providers.provider import Tool

_NO_USE_REPEATING = ("DENIED", "BAD_ARGUMENTS", "NOT_EXECUTABLE", "DISPATCH_FAILED")
_REPORTED_BY_THE_STEP = ("TOOL_ERROR", "NONZERO_EXIT")
_LONGEST_DELAY = 30


def is_repeatable(call: Call, tool: Tool) -> bool:
    return call.idempotent or tool.read_only or tool.idempotent


def is_final(result: Result) -> bool:
    """Whether no further call can be of use, safe or not."""
    return result.state == "canceled" or (result.failure is not None and result.failure.kind in _NO_USE_REPEATING)


def may_retry(result: Result, repeatable: bool) -> bool:
    if result.failure is None or is_final(result):
        return False
    # "Finished" is not enough: a call whose result was too large to keep has finished, and has done its work.
    own_failure = result.effect == "finished" and result.failure.kind in _REPORTED_BY_THE_STEP
    return repeatable or result.effect == "none" or own_failure


def retry_delay(first: float, attempts_made: int) -> float:
    return min(first * 2.0 ** min(attempts_made - 1, 32), max(first, _LONGEST_DELAY))
