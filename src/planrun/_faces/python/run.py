"""The handle on a run that callers hold."""

import asyncio
from collections.abc import AsyncIterator

from planrun._faces.python.copies import Copier
from planrun._plan.questions import Answer
from planrun._plan.wording import encodable
from planrun._record.events import MOMENTS
from planrun._record.flat import Event
from planrun._service.runs import LiveRun, Outcome


class Run:
    """A plan that `Runtime.start` has started. Use it from the runtime's event loop."""

    def __init__(self, execution: LiveRun, dry_run: bool = False) -> None:
        self.id = execution.id
        self.dry_run = dry_run
        self.warnings = list(execution.warnings)
        """What the check found to be probably a mistake."""
        self._execution = execution

    async def events(self) -> AsyncIterator[Event]:
        """Every event from `plan_started` to `plan_complete`, however late this is called, and however often.

        They are copies: changing one changes nothing in the run.
        """
        copier = Copier()
        async for entry in self._execution.events():
            event = copier.event(entry)
            event.dry_run = self.dry_run or None
            yield event

    async def wait(self) -> Outcome:
        """Cancelling this wait leaves the run going."""
        return await asyncio.shield(self._execution.task)

    def cancel(self, *, hurry: bool = False) -> None:
        """Start nothing new but `finally`, and stop what is running. `hurry` skips the waits and the clean-up."""
        self._execution.controls.cancel("a cancel was requested", hurry=hurry)

    def stop_at(self, op_id: str, when: str = "on_complete") -> None:
        """Cancel the run when it reaches that node (`on_enter`), or when that node has ended (`on_complete`)."""
        if when not in MOMENTS:
            raise ValueError(f"when must be on_enter or on_complete, not {when!r}.")
        self._execution.controls.stop_at(self._known(op_id), MOMENTS[when])

    def pause(self, at: str | None = None) -> None:
        """Let running steps finish and start no new one: from now, or from when the run reaches the node `at`."""
        self._execution.controls.pause(None if at is None else self._known(at))

    def proceed(self) -> None:
        """Go on after a pause."""
        self._execution.controls.proceed()

    def approve(self, op_id: str) -> None:
        """This, `deny` and `submit` answer a paused step. They raise ValueError unless it waits for that answer."""
        self._execution.controls.answer(op_id, Answer("approve"))

    def deny(self, op_id: str, reason: str = "") -> None:
        self._execution.controls.answer(op_id, Answer("deny", encodable(reason)))

    def submit(self, op_id: str, text: str) -> None:
        self._execution.controls.answer(op_id, Answer("submit", encodable(text)))

    def _known(self, op_id: str) -> str:
        if unknown := self._execution.unknown_node(op_id):
            raise ValueError(unknown)
        return op_id
