"""Sends a control request or an answer to the owner of a run, and says what came of it."""

from planrun._faces.cli.display import text
from planrun._faces.cli.display.text import complain, say
from planrun._faces.cli.options import TEMPORAL
from planrun._faces.cli.program import Exit
from planrun._plan.wording import count, harmless
from planrun._record.events import MOMENTS
from planrun._service.control.requests import ControlResult, Request, reply_to
from planrun._service.opening import open_records
from planrun._service.records import NotRunning


def control(request: Request, as_json: bool, *, unknown_is_fine: bool = False) -> Exit:
    with open_records(TEMPORAL.get()) as records:
        try:
            result = records.send(request) if unknown_is_fine else records.control(request)
        except NotRunning as late:
            result = ControlResult(error=f"{late} See: planrun show {text.run_in_command(late.run)}")
    if as_json:
        say(text.as_json(reply_to(request, result)))
    elif result.runs or not result.error:
        say(harmless("\n".join([_in_words(request, result), *(f"Note: {note}." for note in result.notes)])))
    if not result.error:
        return Exit.SUCCEEDED
    complain(f"planrun: {result.error}")
    return Exit.REFUSED if result.completed else Exit.FAILED


def _in_words(request: Request, result: ControlResult) -> str:
    if not result.runs:
        return "No active runs." if request.action == "cancel_all" else f"Run {request.target} is not running."
    runs = f"run {result.runs[0]}" if len(result.runs) == 1 else count(len(result.runs), "run")
    if request.action == "stop_at":
        return f"Set {runs} to stop {'before' if MOMENTS[request.when] == 'on_enter' else 'after'} {request.op_id}."
    if request.action == "pause":
        when = f"Set {runs} to pause on reaching {request.op_id}" if request.op_id else f"Paused {runs}"
        go_on = f"planrun continue {text.run_in_command(request.target)}"
        return f"{when}. Running steps finish, and no new one starts. Go on with: {go_on}"
    if done := {"approve": "Approved", "deny": "Denied", "submit": "Submitted"}.get(request.action):
        return f"{done} {request.op_id} in {runs}."
    if request.action == "continue":
        return f"Continued {runs}."
    return f"Cancelled {runs}." if result.completed else f"Cancelling {runs}; not ended yet."
