"""A run as a model is told of it: what it needs in order to go on, and nothing bulky."""

from itertools import islice
from typing import Any

import msgspec

from planrun._plan.nodes import Json
from planrun._plan.operator import Operator
from planrun._plan.results import ACTIVE, Failure, Result
from planrun._plan.wording import shorten
from planrun._record.events import Asked
from planrun._record.rows import Row
from planrun._record.view import RunView

_STEPS_A_PAGE = 100
_TEXT = 2000
# What the plan computed as its result is what the model asked to see.
_COMPUTED = 32_000
_MESSAGE = 1500
_FAILURES_IN_FULL = 10
_ANSWERS = {
    "approval": "A person must run: planrun approve {run} {op_id}",
    "input": "A person must run: planrun submit {run} {op_id} JSON",
    "deliverable": "Once it is done, a person runs planrun submit, or you call execute with the task_id {run}/{op_id}",
}


def compact(value: Json) -> str:
    return msgspec.json.encode(value).decode()


def digest(view: RunView, state: str, offset: int = 0) -> dict[str, Any]:
    """The steps that did not succeed come first."""
    steps = [row for row in view.rows() if row.is_step and row.state != "pending"]
    steps.sort(key=lambda row: row.state in ("succeeded", "skipped"))
    page = steps[offset : offset + _STEPS_A_PAGE]
    told = {
        "run": view.run_id,
        "state": state,
        "result": _result(view, view.end.result) if view.end else None,
        "steps": [_step(row, _MESSAGE if number < _FAILURES_IN_FULL else 200) for number, row in enumerate(page)],
    }
    more: dict[str, Any] = {"canceled_because": view.cancel_reason}
    more["warnings"] = [f"{row.op_id}: {said}" for row, said in islice(view.warnings.items(), _FAILURES_IN_FULL)]
    if len(page) < len(steps):
        more |= {"counts": +view.step_states, "next_offset": _next(offset + len(page), len(steps))}
    if state in ACTIVE:
        more["waiting"] = [_question(view.run_id, each) for each in view.questions()[:_FAILURES_IN_FULL]]
        going = "still going" if state == "running" else "paused, until control_plan or a person continues it"
        more["next"] = f"It is {going}. Do not send the plan again: call get_run with wait_ms, or control_plan."
    return told | {key: value for key, value in more.items() if value}


def _next(offset: int, total: int) -> int | None:
    return offset if offset < total else None


def _failure(failure: Failure, most: int) -> dict[str, str]:
    return {"kind": failure.kind, "message": shorten(failure.message, most), "hint": shorten(failure.hint, most)}


def _step(row: Row, most: int) -> dict[str, Any]:
    told: dict[str, Any] = {"op_id": row.op_id, "state": row.state}
    if row.result and row.state not in ("succeeded", "skipped"):
        told |= {"cap": row.node.title, "effect": row.result.effect}
        told |= {"failure": _failure(row.result.failure, most)} if row.result.failure else {}
    return told


def _question(run_id: str, question: Asked) -> dict[str, Any]:
    how = _ANSWERS[question.wanted].format(run=run_id, op_id=question.address)
    return {
        "op_id": str(question.address),
        "for": question.wanted,
        "message": shorten(question.message, _COMPUTED),
        "next": how,
    }


def _is_computed(row: Row) -> bool:
    return row.computes_result and row.state == "succeeded"


def _lists_its_children(row: Row) -> bool:
    node = row.node
    return isinstance(node, Operator) and (node.is_loop or (node.is_concurrent and not node.needs_one))


def _result(view: RunView, result: Result) -> dict[str, Any]:
    is_computed = _is_computed(view.root)
    fits = len(compact(result.data)) <= (_COMPUTED if is_computed else _TEXT)
    # A sequence's text is that of its last step, which beside a computed result nobody has asked for.
    text = "" if is_computed else result.text
    told = {"ok": result.ok, "text": shorten(text, _TEXT), "data": result.data if fits else None}
    told |= {"effect": result.effect} if result.effect == "unknown" else {}
    told |= {"failure": _failure(result.failure, _MESSAGE)} if result.failure else {}
    if not fits or len(text) > _TEXT:
        told["cut"] = f"get_run with op_id {view.root.op_id!r} has the whole."
    elif result.ok and not is_computed and _lists_its_children(view.root):
        told["cut"] = "The root has no result key. get_run with a step's op_id has its output."
    return told


def output_page(row: Row, part: str, offset: int, limit: int) -> dict[str, Any]:
    """A part that is not text is paged as the text of its JSON."""
    result = row.result or Result(row.state, "none")
    part = part or ("text" if result.text and not _is_computed(row) else "data")
    whole = result.text if part == "text" else compact(row.args if part == "args" else result[part])
    page = whole[offset : offset + limit]
    told = _step(row, _COMPUTED) if row.is_step else {"op_id": row.op_id, "state": row.state}
    paging = {"offset": offset, "total": len(whole), "next_offset": _next(offset + len(page), len(whole))}
    return told | {"part": part, "text": page} | paging
