"""All that one step says: its events, and its questions to a person. No secret gets past here."""

from planrun._plan.nodes import Call
from planrun._plan.questions import Answer, Question
from planrun._plan.results import Result, State
from planrun._plan.stop import Stop
from planrun._record.flat import Event, node_ended, node_state
from planrun._steps.context import Context
from planrun._steps.policy import Ruling
from planrun._steps.work import Ready
from planrun._tools.provider import Progress

_NO_PROGRESS = Progress()


class StepEvents:
    def __init__(self, context: Context, call: Call, op_id: str) -> None:
        self._context = context
        self._emit = context.recorder.emit
        self._secrets = context.shared.secrets
        self._call = call
        self._op_id = op_id
        self.attempt = 1
        self._progress = _NO_PROGRESS

    def _about_to_send(self, state: State, ready: Ready, ruling: Ruling) -> Event:
        event = node_state(self._call, self._op_id, state, self.attempt)
        event.cap, event.args, event.executor, event.rule = ready.cap, ready.args, ready.executor, ruling.rule
        return event

    def started(self, ready: Ready, ruling: Ruling, job: str | None = None) -> None:
        event = self._about_to_send("running", ready, ruling)
        event.repeatable, event.job = ready.repeatable, job
        self._progress = _NO_PROGRESS
        self._emit(event)

    def ended(self, result: Result, rule: str | None = None) -> Result:
        result = self._secrets.redact_result(result)
        event = node_ended(self._call, self._op_id, result, self.attempt)
        event.rule = rule
        self._emit(event)
        return result

    def report(self, progress: Progress) -> None:
        before, self._progress = self._progress, progress
        if progress.paused != before.paused:
            self._emit(node_state(self._call, self._op_id, "paused" if progress.paused else "running", self.attempt))
        if progress._replace(paused=False) not in (before._replace(paused=False), _NO_PROGRESS):
            event = Event("progress", op_id=self._op_id, node=self._call.index)
            event.fraction, event.job = progress.fraction, progress.job
            event.message = progress.message and self._secrets.redact_message(progress.message)
            event.failure = self._secrets.redact_failure(progress.failure)
            self._emit(event)

    async def ask_leave(self, ready: Ready, ruling: Ruling, stop: Stop) -> Answer | None:
        event = self._about_to_send("paused", ready, ruling)
        event.waits_for, event.message = "approval", ruling.reason or "The policy asks before this is sent."
        return await self._context.controls.ask(event, stop, self._context.shared.timing)

    async def ask(self, question: Question, stop: Stop) -> Answer | None:
        """For a step that has been sent."""
        event = node_state(self._call, self._op_id, "paused", self.attempt)
        event.waits_for = question.wanted
        event.message, event.schema = self._secrets.redact([question.text, question.schema])
        controls = self._context.controls
        try:
            return await controls.ask(event, stop, self._context.shared.timing)
        finally:
            # The step also goes on when the question is taken back, unless it has another open.
            if not (stop.cause or self._op_id in controls.waiting):
                self._emit(node_state(self._call, self._op_id, "running", self.attempt))
