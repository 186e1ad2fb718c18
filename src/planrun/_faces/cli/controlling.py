"""Sends a control request or an answer to the owner of a run, and says what came of it."""

from planrun._faces.cli.display import text
from planrun._faces.cli.display.text import complain, say
from planrun._faces.cli.exits import Exit
from planrun._faces.cli.setup import open_journal
from planrun._journal.journal import Journal
from planrun._plan.wording import count, harmless
from planrun._record.flat import MOMENTS
from planrun._service.control import remote
from planrun._service.control.requests import Report, Request, reply_to


def control(request: Request, as_json: bool, *, unknown_is_fine: bool = False) -> Exit:
    with open_journal() as journal:
        report = remote.send(journal, request) if isinstance(journal, Journal) else journal.send(request)
        if not (report.runs or report.error or request.action == "cancel_all" or unknown_is_fine):
            record = journal._named(request.target)
            state = record.state
            # A run that has ended needs no cancel. One whose process died may have left work going.
            if request.action != "cancel" or state == "interrupted":
                was = "was interrupted" if state == "interrupted" else "has ended"
                see = f"planrun show {text.run_in_command(record.run)}"
                report.error = f"Run {request.target} is not running: it {was}. See: {see}"
    if as_json:
        say(text.as_json(reply_to(request, report)))
    elif report.runs or not report.error:
        say(harmless("\n".join([_in_words(request, report), *(f"Note: {note}." for note in report.notes)])))
    if not report.error:
        return Exit.SUCCEEDED
    complain(f"planrun: {report.error}")
    return Exit.REFUSED if report.completed else Exit.FAILED


def _in_words(request: Request, report: Report) -> str:
    if not report.runs:
        return "No active runs." if request.action == "cancel_all" else f"Run {request.target} is not running."
    runs = f"run {report.runs[0]}" if len(report.runs) == 1 else count(len(report.runs), "run")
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
    return f"Cancelled {runs}." if report.completed else f"Cancelling {runs}; not ended yet."
