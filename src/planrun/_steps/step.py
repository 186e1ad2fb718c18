"""The one path of a step: evaluate, check, lock, record, call, and perhaps try again."""

import logging

from msgspec.structs import replace

from planrun._plan.errors import Mistake
from planrun._plan.events import Event, node_ended, node_state
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import Call, Json
from planrun._plan.results import (
    NOT_REACHED,
    Effect,
    Result,
    bad_expression,
    combined_effect,
    failed,
    too_large,
    with_output,
)
from planrun._plan.stop import Interrupt, Stop
from planrun._plan.wording import count, encodable, kind_of, shorten
from planrun._providers.provider import Attempt, Progress, Tool, Unavailable
from planrun._steps.context import Context
from planrun._steps.preparing import prepare
from planrun._steps.repeating import is_final, is_repeatable, may_retry, retry_delay

_log = logging.getLogger("planrun")


class Step:
    """One instance of a `do` node."""

    def __init__(self, context: Context, call: Call, op_id: str, scope: Scope) -> None:
        self._shared, self._recorder, self._evaluator, self._controls = context
        self._call = call
        self._op_id = op_id
        self._scope = scope
        self._attempt = 1
        self._repeatable = call.idempotent
        self._progress = Progress()

    async def run(self, stop: Stop) -> Result:
        call = self._call
        try:
            args = self._evaluator.evaluate(call.args, self._scope) if call.computed else call.args
        except Mistake as mistake:
            return self._ended(bad_expression(mistake))
        result = latest = self._ended(await self._try(args, stop))
        while self._attempt <= call.retry and may_retry(latest, self._repeatable) and not stop.cause:
            await stop.sleep(retry_delay(self._shared.timing.retry_delay, self._attempt))
            if stop.cause:
                break
            self._attempt += 1
            latest = await self._try(args, stop)
            # An attempt that was never sent does not undo one that was, nor does a failure settle one that is in doubt.
            earlier_stands = not latest.ok and (result.effect == "unknown" or latest.effect == "none")
            result = self._ended(replace(latest, effect=result.effect) if earlier_stands else latest)
        return result

    def _ended(self, result: Result) -> Result:
        self._recorder.emit(node_ended(self._call, self._op_id, result, self._attempt))
        return result

    async def _try(self, args: Json, stop: Stop) -> Result:
        prepared = await prepare(self._shared, self._call, args, stop)
        if isinstance(prepared, Result):
            return prepared
        tool, args = prepared
        self._repeatable = is_repeatable(self._call, tool)
        if tool.read_only or not isinstance(path := args.get("path"), str):
            return await self._record_and_send(tool, args, stop)
        # Two calls that each read a file and write it back would lose one of the edits.
        writers = self._shared.locks[tool.provider, self._shared.workspace.locate(path)]
        if not await stop.acquire(writers):
            return stop.result("none")
        try:
            return await self._record_and_send(tool, args, stop)
        finally:
            writers.release()

    async def _record_and_send(self, tool: Tool, args: dict[str, Json], stop: Stop) -> Result:
        call, recorder = self._call, self._recorder
        if not self._controls.is_idle:
            # A pause may have come while this step waited for a lock, or to try again.
            await self._controls.hold(call, self._op_id, stop, self._attempt)
        if stop.cause:
            return stop.cause
        started = node_state(call, self._op_id, "running", self._attempt)
        started.cap, started.args, started.repeatable = tool.cap, args, self._repeatable
        recorder.emit(started)
        self._progress = Progress()
        if recorder.is_behind:
            with Interrupt(stop):
                await recorder.committed()
        if stop.cause:
            return stop.cause
        if recorder.error and not self._repeatable:
            # Only clean-up gets this far. Off the record, it could be sent a second time by whoever takes the run up.
            return failed("DISPATCH_FAILED", str(recorder.error), "It was not sent. Do it by hand.", "none")
        if call.timeout is None:
            return await self._send(tool, args, stop)
        with Stop(stop) as own, own.after(call.timeout, self._op_id):
            return await (self._send if call.until is None else self._send_until)(tool, args, own)

    async def _send_until(self, tool: Tool, args: dict[str, Json], stop: Stop) -> Result:
        last, answers = NOT_REACHED, 0
        effect: Effect = "none"
        while not stop.cause:
            result = await self._send(tool, args, stop)
            if stop.cause and not result.ok:
                effect = combined_effect((last.effect, result.effect))
                break
            try:
                if is_final(result) or self._holds(result):
                    return result
            except Mistake as mistake:
                # A call that failed has no data to read. Its failure is the one to report.
                return with_output(bad_expression(mistake, result.effect), result) if result.ok else result
            last, answers = result, answers + 1
            effect = "stopped" if tool.read_only else last.effect
            await stop.sleep(self._call.every)
        ended = with_output(stop.result(effect), last)
        if not (ended.failure and answers):
            return ended
        said = shorten(last.failure.message if last.failure else last.text, 300)
        message = f"{ended.failure.message} until was still false after {count(answers, 'call')}; the last gave: {said}"
        return replace(ended, failure=replace(ended.failure, message=message))

    def _holds(self, result: Result) -> bool:
        value = self._evaluator.evaluate(self._call.until, Scope(self._scope, {"result": result}))
        if isinstance(value, bool):
            return value
        raise Mistake(f"until gave {kind_of(value)}, not a boolean.", "Correct the expression.")

    async def _send(self, tool: Tool, args: dict[str, Json], stop: Stop) -> Result:
        shared = self._shared
        provider = shared.tools.provider(tool.provider)
        attempt = Attempt(stop, shared.call_grace or (0 if tool.read_only else shared.timing.grace), self._report)
        try:
            result = await (
                shared.jobs.run(provider, tool, args, attempt) if tool.job else provider.call(tool, args, attempt)
            )
        except Unavailable as unavailable:
            return unavailable.result
        except Exception as error:  # noqa: BLE001
            # Our own fault must not tear down the other steps, which have to be stopped in good order.
            _log.debug("%s failed inside planrun", self._op_id, exc_info=True)
            return failed("UNKNOWN", encodable(f"planrun itself failed: {error!r}"), "Please report this.", "unknown")
        if result.effect == "unknown" and tool.read_only and not tool.job:
            return replace(result, effect="stopped")
        limit = shared.limits.result_bytes
        if len(result.text) > limit // 4 and len(result.text.encode()) > limit:
            return too_large(limit, result.effect)
        return result

    def _report(self, progress: Progress) -> None:
        before, self._progress = self._progress, progress
        call = self._call
        if progress.paused != before.paused:
            self._recorder.emit(
                node_state(call, self._op_id, "paused" if progress.paused else "running", self._attempt)
            )
        news = progress._replace(paused=False)
        if news not in (before._replace(paused=False), Progress()):
            event = Event("progress", op_id=self._op_id, node=call.index, failure=progress.failure)
            event.fraction, event.message, event.job = progress.fraction, progress.message, progress.job
            self._recorder.emit(event)
