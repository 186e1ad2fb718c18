"""A question, for the person who is to answer it. The arguments are never cut: they are what is approved."""

from planrun._faces.cli.display.text import as_json, run_in_command, typed
from planrun._plan.questions import ANSWERS
from planrun._plan.wording import harmless, one_line
from planrun._record.flat import Event


def question_text(question: Event) -> str:
    sends = f" to send {one_line(question.cap)}" if question.cap else ""
    lines = [f"{one_line(question.op_id or '')} waits for {question.waits_for}{sends}.", question.message or ""]
    lines += [f"Executor: {question.executor}"] if question.executor else []
    lines += [f"Rule {question.rule}"] if question.rule else []
    lines += [] if question.args is None else [f"Arguments: {as_json(question.args, indent=2)}"]
    lines += [] if question.schema is None else [f"The answer's schema: {as_json(question.schema)}"]
    return harmless("\n".join(lines)).replace("\n", "\n  ")


def how_to_answer(question: Event) -> str:
    assert question.op_id and question.waits_for
    step = f"{run_in_command(question.run)} {'-- ' * question.op_id.startswith('-')}{typed(question.op_id)}"
    answer = {"deliverable": " TEXT", "input": " JSON"}.get(question.waits_for, "")
    return "\n".join(
        f"  planrun {action} {step}{answer * (action == 'submit')}" for action in ANSWERS[question.waits_for]
    )
