"""A question, for the person who is to answer it. The arguments are never cut: they are what is approved."""

from planrun._faces.cli.display.text import as_json, run_in_command, typed
from planrun._plan.questions import ANSWERS
from planrun._plan.wording import harmless, one_line
from planrun._record.events import Asked


def question_text(question: Asked) -> str:
    sends = f" to send {one_line(question.cap)}" if question.cap else ""
    lines = [f"{one_line(str(question.address))} waits for {question.wanted}{sends}.", question.message]
    lines += [f"Executor: {question.executor}"] if question.executor else []
    lines += [f"Rule {question.rule}"] if question.rule else []
    lines += [] if question.args is None else [f"Arguments: {as_json(question.args, indent=2)}"]
    lines += [] if question.schema is None else [f"The answer's schema: {as_json(question.schema)}"]
    return harmless("\n".join(lines)).replace("\n", "\n  ")


def how_to_answer(run_id: str, question: Asked) -> str:
    op_id = str(question.address)
    step = f"{run_in_command(run_id)} {'-- ' * op_id.startswith('-')}{typed(op_id)}"
    answer = {"deliverable": " TEXT", "input": " JSON"}.get(question.wanted, "")
    return "\n".join(f"  planrun {action} {step}{answer * (action == 'submit')}" for action in ANSWERS[question.wanted])
