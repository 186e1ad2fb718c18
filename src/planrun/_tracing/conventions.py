"""Names and attributes, under OpenTelemetry's GenAI conventions. No argument, result or message goes into a span."""

from typing import TypeAlias

from planrun._plan.nodes import Call, Node
from planrun._record.flat import Event

Attributes: TypeAlias = dict[str, str | int | float | bool]

_OPERATION = "gen_ai.operation.name"
_OF_A_TASK = {
    "model": "gen_ai.response.model",
    "tokens_in": "gen_ai.usage.input_tokens",
    "tokens_out": "gen_ai.usage.output_tokens",
    "cost": "planrun.cost",
    "verified": "planrun.verified",
}


def of_run(run_id: str) -> tuple[str, Attributes]:
    attributes: Attributes = {_OPERATION: "invoke_workflow", "gen_ai.agent.name": "planrun", "planrun.run": run_id}
    return "invoke_workflow planrun", attributes


def of_node(run_id: str, node: Node, op_id: str) -> tuple[str, Attributes]:
    attributes: Attributes = {"planrun.run": run_id, "planrun.op_id": op_id, "planrun.op": node.op}
    if not isinstance(node, Call):
        return node.op, attributes
    if node.is_task:
        return "invoke_agent", attributes | {_OPERATION: "invoke_agent"}
    attributes |= {_OPERATION: "execute_tool", "gen_ai.tool.name": node.title, "gen_ai.tool.call.id": op_id}
    return f"execute_tool {node.title}", attributes


def of_moment(event: Event) -> Attributes:
    known: dict[str, str | int | None] = {
        "planrun.state": event.state,
        "planrun.effect": event.result.effect if event.result else event.effect,
        "planrun.attempt": event.attempt,
        "planrun.waits_for": event.waits_for,
    }
    if event.state in ("failed", "timeout"):
        failure = event.failure or (event.result and event.result.failure)
        known["error.type"] = failure.kind if failure else "_OTHER"
    return {name: value for name, value in known.items() if value}


def of_task_end(event: Event) -> Attributes:
    data = event.result.data if event.result and isinstance(event.result.data, dict) else {}
    return {name: data[key] for key, name in _OF_A_TASK.items() if data.get(key) not in (None, "")}
