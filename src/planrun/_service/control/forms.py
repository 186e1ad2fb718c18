"""The three control forms that Robonix's planner may write in place of a plan. They start no run."""

from collections.abc import Iterator

from planrun._plan.errors import PlanError, Problem
from planrun._plan.keys import CONTROL_FORMS
from planrun._plan.nodes import Json
from planrun._plan.wording import kind_of, suggest
from planrun._service.control.requests import DEFAULT_WAIT_MS, Request

_ACTIONS = {"cancel_plan": "cancel", "cancel_all": "cancel_all", "stop_plan_at": "stop_at"}
_IDS = ("plan_id", "target_op_id")


def read_form(document: Json) -> Request | None:
    """None if the document is no control form. Raises PlanError if it is a faulty one."""
    op = document.get("op") if isinstance(document, dict) else None
    if not isinstance(op, str) or op not in CONTROL_FORMS:
        return None
    given = {key: value for key, value in document.items() if value is not None}
    if problems := list(_problems(op, given)):
        raise PlanError(problems)
    request = Request(
        _ACTIONS[op],
        str(given.get("plan_id", "")),
        str(given.get("target_op_id", "")).strip(),
        given.get("when", "").strip() or "on_complete",
        given.get("wait_ms") or DEFAULT_WAIT_MS,
    )
    if fault := request.fault():
        raise PlanError([Problem("plan", fault)])
    return request


def _problems(op: str, given: dict[str, Json]) -> Iterator[Problem]:
    keys = CONTROL_FORMS[op]
    for key, value in given.items():
        if key in ("op", "op_id", "description"):
            continue
        if key not in keys:
            yield Problem(key, f"{op} has no key {key!r}.", suggest(key, keys))
        elif key == "wait_ms" and not (type(value) is int and value >= 0):
            yield Problem(key, "It must be a whole number of milliseconds.")
        elif key != "wait_ms" and not (isinstance(value, str) or (key in _IDS and type(value) is int)):
            yield Problem(key, f"It must be text, not {kind_of(value)}.")
    for key in _IDS:
        if key in keys and key not in given:
            yield Problem("plan", f"{op} needs the key {key!r}.")
