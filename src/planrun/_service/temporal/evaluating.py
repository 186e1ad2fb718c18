"""Expressions, in a local activity. CEL's map order differs between processes, so a replay reads each value back."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from msgspec import Struct
from temporalio import activity

from planrun._plan.errors import Mistake
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import Json
from planrun._service.temporal.limits import STEP_BYTES, size_of

# A local activity runs in its workflow's process, and its argument is not recorded. So it is handed the live scope,
# which may hold far more than a payload does, by number.
_waiting: dict[int, tuple[Evaluator, Json, Scope]] = {}
_numbers = count()


class Value(Struct, omit_defaults=True):
    value: Json = None
    mistake: tuple[str, str] | None = None


@contextmanager
def ticket_for(evaluator: Evaluator, template: Json, scope: Scope) -> Iterator[int]:
    number = next(_numbers)
    _waiting[number] = evaluator, template, scope
    try:
        yield number
    finally:
        del _waiting[number]


@activity.defn(name="planrun.evaluate")
async def evaluate(ticket: int) -> Value:
    evaluator, template, scope = _waiting[ticket]
    try:
        value = evaluator.evaluate(template, scope)
    except Mistake as mistake:
        return Value(mistake=(mistake.message, mistake.hint))
    if size_of(value) > STEP_BYTES:
        return Value(mistake=(f"The value is over {STEP_BYTES:,} bytes, the limit on Temporal.", "Keep it in a file."))
    return Value(value)
