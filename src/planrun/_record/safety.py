"""Never twice: when a step may be sent again."""

from planrun._plan.nodes import Call
from planrun._plan.results import Result

_NO_USE_REPEATING = ("DENIED", "BAD_ARGUMENTS", "NOT_EXECUTABLE", "DISPATCH_FAILED")
_REPORTED_BY_THE_STEP = ("TOOL_ERROR", "NONZERO_EXIT", "BAD_ARGUMENTS")
_WORK_IS_THERE = ("TIMEOUT", "CONFLICT", "DISPATCH_FAILED", "NOT_EXECUTABLE")
"""A task that ends so may have done all that it should."""
_LONGEST_DELAY = 30


def is_final(result: Result) -> bool:
    """Whether no further call can be of use, safe or not."""
    return result.state == "canceled" or (result.failure is not None and result.failure.kind in _NO_USE_REPEATING)


def is_own_failure(call: Call, result: Result) -> bool:
    """Whether the step ran to its end, and itself reported that it had failed."""
    if result.effect != "finished" or result.failure is None:
        return False
    # "Finished" is not enough: a call whose result was too large to keep has finished, and has done its work.
    return result.failure.kind not in _WORK_IS_THERE if call.is_task else result.failure.kind in _REPORTED_BY_THE_STEP


def may_retry(call: Call, result: Result, repeatable: bool) -> bool:
    if result.failure is None or is_final(result) or (call.is_task and result.failure.kind in _WORK_IS_THERE):
        return False
    return repeatable or result.effect == "none" or is_own_failure(call, result)


def retry_delay(first: float, attempts_made: int) -> float:
    return min(first * 2.0 ** min(attempts_made - 1, 32), max(first, _LONGEST_DELAY))
