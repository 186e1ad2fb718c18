"""The names that these tests' expressions read, and short ways to evaluate them."""

import pytest

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.program import compile_expression
from planrun._plan.errors import Mistake
from planrun._plan.results import NOT_REACHED, Failure, Result, succeeded
from planrun._plan.settings import EXPRESSION_COST

_BROKEN = Result("failed", "finished", Failure("TOOL_ERROR", "No stock.", ""))
NAMES = {
    "n": 2,
    "price": 2.5,
    "word": "Héllo, you",
    "nothing": None,
    "xs": [3, 1, 2],
    "words": ["b", "a", "b"],
    "row": {"id": 7, "a-b": 1, "owner": None, "tags": ["x"], "address": {"city": "Oslo"}},
    "rows": [{"kind": "b", "qty": 2}, {"kind": "a", "qty": 1}, {"kind": "b", "qty": 5}],
    "log": succeeded("one\n\ntwo\r\n"),
    "page": succeeded('{"total": 3, "next": ""}'),
    "prose": succeeded('Here it is: {"total": 3}'),
    "command": Result("succeeded", "finished", None, '{"total": 3}', {"exit_code": 0, "stderr": ""}),
    "loop": Result("failed", "finished", _BROKEN.failure, items=[succeeded("[1]"), _BROKEN, NOT_REACHED]),
    "never": NOT_REACHED,
}


def value_of(source, cost=EXPRESSION_COST, **more):
    names = NAMES | more
    return compile_expression(source, names).evaluate(names.__getitem__, Budget(cost))


def complaint_of(source, **more):
    with pytest.raises(Mistake) as caught:
        value_of(source, **more)
    return f"{caught.value.message} {caught.value.hint}"


def table(text):
    """Rows of `left  =>  right`. A long one may break before its arrow."""
    text = text.replace("\n        =>", "  =>")
    return [tuple(line.strip().rsplit("  =>  ", 1)) for line in text.strip().splitlines()]
