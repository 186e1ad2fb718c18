"""A refusal, for a person or a model to mend the plan from."""

from textwrap import indent

from planrun._plan.errors import PlanError
from planrun._plan.wording import count

_MOST = 100


def refusal_text(error: PlanError) -> str:
    problems = error.problems
    lines = [f"The plan was refused, and nothing ran. It has {count(len(problems), 'problem')}:"]
    for problem in problems[:_MOST]:
        lines.append(f"\n{problem.place}" + (f"  (op_id {problem.op_id})" if problem.op_id else ""))
        lines += [indent(text, "  ") for text in (problem.message, problem.hint) if text]
    if len(problems) > _MOST:
        lines.append(f"\n… and {len(problems) - _MOST:,} more. planrun check --json lists them all.")
    return "\n".join(lines)
