"""Runs as Robonix's `list_active_plans` and `get_plan_status` describe them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from planrun._plan.nodes import Call
from planrun._record.view import RunView


class Op(NamedTuple):
    op_id: str
    kind: str
    description: str
    provider_id: str
    contract_id: str
    state: str


class RunListing(NamedTuple):
    plan_id: str
    """The run's label if it has one, and else its id."""
    view: RunView
    ops: list[Op]

    def summary(self) -> dict[str, Any]:
        return {
            "plan_id": self.plan_id,
            "description": self.view.root.node.description,
            "op_count": len(self.ops),
            "cancelled": self.view.cancel_reason is not None,
            "stop_points": len(self.view.stop_points),
            "ops": [op._asdict() for op in self.ops],
        }

    def status(self) -> dict[str, Any]:
        return {
            "plan_id": self.plan_id,
            "running": True,
            "cancelled": self.view.cancel_reason is not None,
            "ops": [op._asdict() | {"stop_point": self.view.stop_points.get(op.op_id.strip())} for op in self.ops],
        }


def ops_of(view: RunView) -> list[Op]:
    return [
        Op(
            node.op_id,
            node.op,
            node.description,
            *((node.provider, node.tool) if isinstance(node, Call) else ("", "")),
            view.state_of(node),
        )
        for node in view.nodes
    ]


def active_plans(runs: Iterable[RunListing]) -> dict[str, Any]:
    """Those with numeric ids come first, by value."""

    def order(run: RunListing) -> tuple[bool, int, str]:
        digits = run.plan_id.lstrip("0")
        return (False, len(digits), digits) if run.plan_id.isascii() and run.plan_id.isdigit() else (True, 0, "")

    plans = [run.summary() for run in sorted(runs, key=order)]
    return {"count": len(plans), "plans": plans}
