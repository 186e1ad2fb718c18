"""A control request, whichever face it came through, and the answer to it."""

from collections.abc import Sequence

from msgspec import Struct

from planrun._plan.questions import Usage
from planrun._plan.wording import shorten
from planrun._record.flat import MOMENTS

DEFAULT_WAIT_MS = 5000
_LONGEST_WAIT_MS = 10**12
_LONGEST_OP_ID = 10_000
ANSWERING = ("approve", "deny", "submit")
LONGEST_TEXT = 16 * 1024 * 1024
_ACTIONS = ("cancel", "cancel_all", "stop_at", "pause", "continue", *ANSWERING)


class Request(Struct, frozen=True):
    action: str
    target: str = ""
    """A run's id, or a label that any number of runs may have."""
    op_id: str = ""
    when: str = "on_complete"
    wait_ms: int = DEFAULT_WAIT_MS
    """How long the answer to a cancel waits for the runs to end."""
    op_must_exist: bool = True
    text: str = ""
    """What is submitted, or why a step is denied."""
    usage: Usage = Usage()

    @property
    def wait_seconds(self) -> float:
        return min(self.wait_ms, _LONGEST_WAIT_MS) / 1000 if self.action in ("cancel", "cancel_all") else 0

    def fault(self) -> str:
        """What is wrong with the request, whatever is running."""
        if self.action not in _ACTIONS:
            return f"There is no action {shorten(self.action)!r}."
        if self.action == "stop_at" and not self.op_id:
            return "stop_at needs an op_id."
        if len(self.text) > LONGEST_TEXT:
            return f"The text has more than {LONGEST_TEXT:,} characters. Put it in a file, and name that."
        if len(self.op_id) > _LONGEST_OP_ID:
            return f"The op_id has more than {_LONGEST_OP_ID:,} characters."
        if self.action == "stop_at" and self.when not in MOMENTS:
            return f"when must be on_enter or on_complete, not {shorten(self.when)!r}."
        return ""


class Report(Struct):
    """What one owner did with a request."""

    runs: list[str] = []
    """The runs that it reached."""
    completed: bool = True
    jobs: int = 0
    """How many jobs were running, and so were sent a cancel."""
    notes: list[str] = []
    error: str = ""


class ControlReply(Struct, frozen=True):
    """The answer to a control request, in the terms of Robonix's `control_plan`."""

    success: bool
    completed: bool
    """For a cancel, whether the runs ended within the wait. `message` names any step that may not have stopped."""
    message: str = ""
    error: str = ""


def merged(reports: Sequence[Report]) -> Report:
    return Report(
        [run for report in reports for run in report.runs],
        all(report.completed for report in reports),
        sum(report.jobs for report in reports),
        [note for report in reports for note in report.notes],
        " ".join(report.error for report in reports if report.error),
    )


def reply_to(request: Request, report: Report) -> ControlReply:
    if report.error:
        return ControlReply(False, report.completed, error=report.error)
    completed = f"completed={str(report.completed).lower()}"
    if request.action == "cancel_all":
        said = f"cancel_all: target_count={len(report.runs)}, {completed}"
    elif not report.runs:
        said = f"plan {request.target} is not running"
    elif request.action == "cancel":
        said = f"plan {request.target}: cancelled=true, {completed}, async_cancel_attempts={report.jobs}"
    elif request.action == "stop_at":
        said = f"plan {request.target}: stop point set {MOMENTS[request.when]} of op {request.op_id}"
    else:
        said = f"plan {request.target}: {request.action} applied"
    return ControlReply(True, report.completed, "; ".join([said, *report.notes]))
