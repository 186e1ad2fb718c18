"""The one path of a step: evaluate, check, lock, policy, record, send, and perhaps try again."""

import logging
import traceback
from functools import partial

from msgspec.structs import replace

from planrun._plan.errors import Mistake
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import Call, Json
from planrun._plan.results import Effect, Result, bad_arguments, failed, too_large
from planrun._plan.stop import Interrupt, Stop
from planrun._plan.wording import encodable
from planrun._record.past import Past
from planrun._record.safety import may_retry, retry_delay
from planrun._steps.call_work import CallWork
from planrun._steps.context import Context
from planrun._steps.events import StepEvents
from planrun._steps.policy import ALLOWED
from planrun._steps.polling import send_until
from planrun._steps.task_work import TaskWork
from planrun._steps.work import Ready, Work
from planrun._tools.provider import Attempt, Unavailable

_log = logging.getLogger("planrun")
_NO_PAST = Past()


class Step:
    """One instance of a `do` node."""

    _sent_args: dict[str, Json]
    """With the secrets filled in. Everything else sees their markers."""

    def __init__(self, context: Context, call: Call, op_id: str, scope: Scope, past: Past | None = None) -> None:
        self._context = context
        self._shared = context.shared
        self._call = call
        self._op_id = op_id
        self._scope = scope
        self._past = past or _NO_PAST
        self._work: Work = TaskWork(context, call, op_id) if call.is_task else CallWork(context.shared, call)
        self._events = StepEvents(context, call, op_id)
        self._repeatable = call.idempotent
        self._only_reads = False
        self._ruling = ALLOWED

    async def run(self, stop: Stop) -> Result:
        call, past, events = self._call, self._past, self._events
        try:
            args = call.args if past.args is None else past.args
            if call.computed and past.args is None:
                args = self._context.evaluator.evaluate(call.args, self._scope)
        except Mistake as mistake:
            return self._ended(bad_arguments(mistake), past.effect)
        try:
            if past.job is None:
                latest = await self._try(args, stop)
                result = self._ended(latest, past.effect)
            else:
                result = latest = self._ended(await self._pick_up(args, past.job, stop), "none")
            while events.attempt <= call.retry and may_retry(call, latest, self._repeatable) and not stop.cause:
                await stop.sleep(retry_delay(self._shared.timing.retry_delay, events.attempt))
                if stop.cause:
                    break
                events.attempt += 1
                latest = await self._try(args, stop)
                result = self._ended(latest, result.effect)
            return result
        finally:
            await self._work.aclose()

    def _ended(self, result: Result, earlier: Effect) -> Result:
        earlier = "stopped" if earlier == "unknown" and self._only_reads else earlier
        if earlier == self._past.effect == "unknown" and result.failure and result.effect != "unknown":
            doubt = f"An earlier call may have done its work. If it did not, resume with --rerun {self._op_id}."
            result = replace(result, failure=replace(result.failure, hint=f"{result.failure.hint} {doubt}"))
        # An attempt that was never sent does not undo one that was, nor does a failure settle one that is in doubt.
        if earlier != "none" and not result.ok and (earlier == "unknown" or result.effect == "none"):
            result = replace(result, effect=earlier)
        if result.failure:
            # A task copies the message into its data, where the pieces of a secret are not looked for.
            result = replace(result, failure=self._shared.secrets.redact_failure(result.failure))
        ruling, self._ruling = self._ruling, ALLOWED
        return self._events.ended(self._work.account_for(result), None if ruling.action == "allow" else ruling.rule)

    async def _prepare(self, args: Json, stop: Stop) -> Ready | Result:
        call, secrets = self._call, self._shared.secrets
        try:
            ready = await self._work.prepare(secrets.reveal(args, call.args) if call.computed else args, stop)
        except Mistake as mistake:
            return bad_arguments(mistake)
        if isinstance(ready, Result):
            return ready
        self._sent_args, self._repeatable, self._only_reads = ready.args, ready.repeatable, ready.read_only
        return ready._replace(args=secrets.conceal(ready.args, call.args)) if call.computed else ready

    async def _try(self, args: Json, stop: Stop) -> Result:
        ready = await self._prepare(args, stop)
        if isinstance(ready, Result):
            return ready
        # While a person thinks, the step holds no lock. Afterwards the policy is asked again: night may have fallen.
        is_approved = False
        while not (result := await self._in_turn(ready, is_approved, stop)):
            answer = await self._events.ask_leave(ready, self._ruling, stop)
            if answer is None:
                return stop.result("none")
            if answer.action != "approve":
                message = f"{ready.cap} was not approved. {answer.text}".strip()
                return failed("DENIED", message, "Resume the run to be asked again.", "none")
            is_approved = True
        return result

    async def _in_turn(self, ready: Ready, is_approved: bool, stop: Stop) -> Result | None:
        """None if it has to be approved first."""
        controls, recorder = self._context.controls, self._context.recorder
        writers = self._shared.locks[ready.writes] if ready.writes else None
        if writers and not await stop.acquire(writers):
            return stop.result("none")
        try:
            if not controls.is_idle:
                # A pause may have come while this step waited for a lock, or to try again.
                await controls.hold(self._call, self._op_id, stop, self._events.attempt)
            if refusal := stop.cause or self._denial(ready):
                return refusal
            if self._ruling.action == "ask" and not is_approved:
                return None
            self._events.started(ready, self._ruling)
            if recorder.is_behind:
                with Interrupt(stop):
                    await recorder.committed()
            if stop.cause:
                return stop.cause
            if recorder.error and not ready.repeatable:
                # Only clean-up gets this far. Off the record, it could be sent again by whoever takes the run up.
                return failed("DISPATCH_FAILED", str(recorder.error), "It was not sent. Do it by hand.", "none")
            return await (self._send(ready, stop) if self._call.timeout is None else self._send_in_time(ready, stop))
        finally:
            if writers:
                writers.release()

    def _denial(self, ready: Ready) -> Result | None:
        if self._shared.policy.rules:
            self._ruling = self._shared.policy.decide(ready)
        return self._ruling.denial(ready.cap) if self._ruling.action == "deny" else None

    async def _pick_up(self, args: Json, job: str, stop: Stop) -> Result:
        """Follow a job that was started before. Even after a stop, since that has to cancel it."""
        with stop.shielded() as shielded:
            ready = await self._prepare(args, shielded)
        if isinstance(ready, Result):
            return replace(ready, effect="unknown")
        self._events.started(ready, ALLOWED, job)
        with Stop(stop) as own, own.after(self._call.timeout, self._op_id):
            result = await self._send(ready, own, job)
        if self._call.until is not None and result.ok:
            # It is safe to repeat, and its answer may not be the one that is waited for.
            return await self._try(args, stop)
        return replace(result, effect="unknown") if result.effect == "none" else result

    async def _send_in_time(self, ready: Ready, stop: Stop) -> Result:
        call = self._call
        assert call.timeout is not None
        with Stop(stop) as own, own.after(call.timeout, self._op_id):
            if call.until is None:
                return await self._send(ready, own)
            send = partial(self._send_again, ready, self._ruling.action == "ask", own)
            return await send_until(call, send, ready.read_only, self._context.evaluator, self._scope, own)

    async def _send_again(self, ready: Ready, is_approved: bool, stop: Stop) -> Result:
        """The policy sees each call of an `until`. One approval covers them all, and none is asked for midway."""
        denial = self._denial(ready)
        if self._ruling.action == "ask" and not is_approved:
            denial = self._ruling.denial(ready.cap)
        return denial or self._shared.secrets.redact_result(await self._send(ready, stop))

    async def _send(self, ready: Ready, stop: Stop, job: str | None = None) -> Result:
        shared, events = self._shared, self._events
        grace = 0 if ready.read_only else shared.timing.grace
        if shared.call_grace and self._call.timeout is None:
            grace = shared.call_grace
        try:
            result = await self._work.send(
                self._sent_args, Attempt(stop, grace, events.report, ask=events.ask, job=job)
            )
        except Unavailable as unavailable:
            return unavailable.result
        except Exception as error:  # noqa: BLE001
            # Our own fault must not tear down the other steps, which have to be stopped in good order.
            _log.debug("%s failed inside planrun: %s", self._op_id, shared.secrets.redact(traceback.format_exc()))
            return failed("UNKNOWN", encodable(f"planrun itself failed: {error!r}"), "Please report this.", "unknown")
        limit = shared.limits.result_bytes
        if len(result.text) > limit // 4 and len(result.text.encode()) > limit:
            return too_large(limit, result.effect)
        return result
