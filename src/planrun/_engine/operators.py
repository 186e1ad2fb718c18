"""The outcome rules of the five operators.

Each takes branches that are ready to run, and gives the result that they add up to. A child's failure is a value, and
every child that was started is waited for. What a stop does to the operator itself is the interpreter's business.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, TypeAlias

from planrun._plan.results import NOT_REACHED, Result, combined_effect, is_failure, with_output
from planrun._plan.stop import Stop

RunBranch: TypeAlias = Callable[[int, Stop], Awaitable[Result]]
"""Runs the child, or the turn of a loop, with that number."""

Pace: TypeAlias = Callable[[Stop], Awaitable[None]]
"""Returns when there is room to start more."""

_NO_OUTPUT = Result("succeeded", "none")
# A very wide fan-out starts in batches, so that a cancel is heard in between, and starts do not pile up unrecorded.
_STARTS_BETWEEN_YIELDS = 256


class Verdict(NamedTuple):
    result: Result
    winner: int | None = None


async def in_order(size: int, run: RunBranch, stop: Stop) -> Verdict:
    """Stop at the first child that fails, times out or is cancelled. The output is that of the last child that ran."""
    last = _NO_OUTPUT
    results = []
    for number in range(size):
        result = stop.cause or await run(number, stop)
        results.append(result)
        if result.state != "skipped":
            last = result
            if is_failure(result):
                break
    summed = _summed(results, last if is_failure(last) else None)
    if stop.cause and not summed.ok and last.state == stop.cause.state:
        summed = stop.result(summed.effect)
    return Verdict(with_output(summed, last))


async def until_one_succeeds(size: int, run: RunBranch, stop: Stop) -> Verdict:
    """Go on after a failure, but not after one whose work may still be under way."""
    tried = []
    for number in range(size):
        if stop.cause:
            break
        result = await run(number, stop)
        tried.append(result)
        if result.ok:
            return Verdict(with_output(_summed(tried, None), result), number)
        if result.effect == "unknown":
            break
    return Verdict(_summed(tried, next(filter(is_failure, reversed(tried)), None)))


async def side_by_side(
    size: int, run: RunBranch, stop: Stop, pace: Pace, at_once: int | None, fail_fast: bool
) -> Verdict:
    """Wait for all. With `fail_fast`, the first failure cancels the rest."""
    results, first_failure = await _fan_out(size, run, stop, pace, at_once or size, is_failure, fail_fast)
    summed = _summed(results, None if first_failure is None else results[first_failure])
    return Verdict(Result(summed.state, summed.effect, summed.failure, items=results))


async def first_success(size: int, run: RunBranch, stop: Stop, pace: Pace) -> Verdict:
    """The first success wins, and the rest are cancelled and awaited."""
    results, winner = await _fan_out(size, run, stop, pace, size, lambda result: result.ok, True)
    if winner is None:
        return Verdict(_summed(results, next(filter(is_failure, results), None)))
    return Verdict(with_output(_summed(results, None), results[winner]), winner)


async def _fan_out(
    size: int,
    run: RunBranch,
    stop: Stop,
    pace: Pace,
    at_once: int,
    decides: Callable[[Result], bool],
    cancel_the_rest: bool,
) -> tuple[list[Result], int | None]:
    """The results in plan order, and the number of the first in time of which `decides` held."""
    results = [NOT_REACHED] * size
    waiting = deque(range(size))
    decider: int | None = None

    async def work() -> None:
        nonlocal decider
        while waiting and not branches.cause:
            number = waiting.popleft()
            result = results[number] = await run(number, branches)
            if decider is None and decides(result):
                decider = number
                if cancel_the_rest:
                    branches.request()

    with Stop(stop) as branches:
        async with asyncio.TaskGroup() as group:
            for workers in range(1, min(size, at_once) + 1):
                if not waiting or branches.cause:
                    break
                group.create_task(work())
                if workers % _STARTS_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)
                    await pace(branches)
    return results, decider


def _summed(results: Iterable[Result], culprit: Result | None) -> Result:
    effect = combined_effect(result.effect for result in results)
    if culprit is None:
        return Result("succeeded", effect)
    return Result("failed" if culprit.failure else "canceled", effect, culprit.failure)
