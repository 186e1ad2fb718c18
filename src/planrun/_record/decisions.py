"""`--rerun` and `--skip`, as events. They are recorded, so each is obeyed once, whatever happens afterwards."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from planrun._plan.errors import refusal
from planrun._plan.results import SKIPPED
from planrun._plan.wording import suggest
from planrun._record.flat import Event, node_ended
from planrun._record.rows import Row
from planrun._record.view import RunView

DONE = ("succeeded", "skipped")


class Decisions(NamedTuple):
    """What a person says of the nodes that they name, on resuming."""

    rerun: Sequence[str] = ()
    skip: Sequence[str] = ()


def decisions(view: RunView, rerun: Iterable[str], skip: Iterable[str]) -> Iterator[tuple[Row, Event]]:
    """Raises PlanError. Apply each event to the view before asking for the next."""
    rerun, skip = dict.fromkeys(rerun), dict.fromkeys(skip)
    if both := [op_id for op_id in rerun if op_id in skip]:
        raise refusal("skip", f"{both[0]} cannot be both run again and skipped.")
    rows = {row.op_id: row for row in view.rows()}
    for op_id in rerun:
        for row in _meant(view, rows, op_id, "rerun"):
            yield row, Event("control", action="rerun", op_id=row.op_id, node=row.node.index)
    rows = {row.op_id: row for row in view.rows()}
    for op_id in skip:
        for row in _meant(view, rows, op_id, "skip"):
            if row.state == "succeeded":
                raise refusal("skip", f"{row.op_id} has succeeded, so there is nothing to skip.")
            ended = node_ended(row.node, row.op_id, SKIPPED)
            ended.action = "skip"
            yield row, ended


def _meant(view: RunView, rows: dict[str, Row], op_id: str, option: str) -> list[Row]:
    if op_id in rows:
        return [rows[op_id]]
    if not (nodes := view.named(op_id)):
        hint = suggest(op_id, {*rows, *(node.op_id for node in view.nodes)})
        raise refusal(option, f"The plan has no node {op_id!r}.", hint)
    if not (view.is_in_a_loop(nodes[0]) and op_id == nodes[0].op_id):
        return [view.row(nodes[0], op_id)]
    # Not every instance: what has succeeded is repeated only for one who names it.
    unfinished = [row for row in rows.values() if row.node is nodes[0] and row.state not in (*DONE, "pending")]
    if not unfinished:
        raise refusal(option, f"No instance of {op_id} is unfinished.", f"Name one, as in {op_id}[0], or its loop.")
    return unfinished
