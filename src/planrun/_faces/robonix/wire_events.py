"""planrun's events as Robonix's. Only the ends of nodes are streamed."""

from planrun._faces.robonix.arena import DO, KINDS, Arena
from planrun._faces.robonix.stubs.executor_pb2 import RtdlEvent, RtdlPlanComplete, RtdlPlanStarted
from planrun._faces.robonix.stubs.pilot_pb2 import CapabilityCall, CapabilityCallResult, RtdlNodeState
from planrun._plan.results import Result
from planrun._record.events import CancelRequested, NodeEnded, Progressed, RunEnded, RunEvent, RunStarted

_PLAN_STARTED, _NODE_STATE, _PLAN_COMPLETE = range(3)
_STATES = {"succeeded": 2, "failed": 3, "canceled": 4, "timeout": 5}
_JOB_ENDS = {"FAILED": "failed", "TIMEOUT": "timeout", "CANCELED": "canceled", "CANCELLED": "canceled"}
_REASONS = {"succeeded": "succeeded", "failed": "failed because a child did not succeed", "canceled": "was canceled"}


class Translator:
    def __init__(self, arena: Arena, own_id: str) -> None:
        self._arena = arena
        self._own_id = own_id
        self._cancel: CancelRequested | None = None
        self._jobs: set[int] = set()

    def translate(self, event: RunEvent) -> RtdlEvent | None:
        plan_id = self._arena.plan.plan_id
        if isinstance(event, RunStarted):
            return RtdlEvent(event_kind=_PLAN_STARTED, plan_started=RtdlPlanStarted(plan_id=plan_id))
        if isinstance(event, RunEnded):
            end = RtdlPlanComplete(plan_id=plan_id, any_failed=event.state != "succeeded")
            return RtdlEvent(event_kind=_PLAN_COMPLETE, plan_complete=end)
        if isinstance(event, CancelRequested):
            self._cancel = event
        elif isinstance(event, Progressed) and event.job is not None:
            self._jobs.add(event.node.index)
        elif isinstance(event, NodeEnded):
            return RtdlEvent(event_kind=_NODE_STATE, node_state=self._node_state(event.node.index, event.result))
        return None

    def _node_state(self, index: int, result: Result) -> RtdlNodeState:
        position = self._arena.positions[index]
        node = self._arena.plan.nodes[position]
        wire = RtdlNodeState(
            plan_id=self._arena.plan.plan_id,
            node_index=position,
            node_kind=node.node_kind,
            op_id=node.op_id,
            description=node.description,
        )
        cancel, is_job = self._cancel, index in self._jobs
        state = result.state
        if state == "canceled" and not (cancel or result.failure):
            # A sibling failed. The planner takes CANCELED for a deliberate stop, and would not plan again.
            state = "failed"
        elif cancel and node.node_kind == DO and not is_job:
            state = "canceled"
        wire.state = _STATES[state]
        point = cancel.stop_point if cancel else None
        stopped_before = point is not None and (point[0].index, point[2]) == (index, "on_enter")
        if node.node_kind == DO and not stopped_before:
            wire.leaf_result.CopyFrom(self._leaf(node.call, result, is_job))
        else:
            reason = "was stopped before it began, by a stop point" if stopped_before else _REASONS[state]
            wire.operator_detail = f"RTDL {KINDS[node.node_kind]} op_id={node.op_id} {reason}: {node.description}"
        return wire

    def _leaf(self, call: CapabilityCall, result: Result, is_job: bool) -> CapabilityCallResult:
        leaf = CapabilityCallResult(call_id=call.call_id, provider_id=call.provider_id, contract_id=call.contract_id)
        if result.ok:
            leaf.success, leaf.output = True, result.text
            return leaf
        status = result.data if is_job and isinstance(result.data, dict) else {}
        if result.failure is None and not self._cancel:
            leaf.error = "stopped, because another branch failed"
        # A job that we timed out or gave up on says only that it was cancelled. Then the reason is ours to give.
        elif _JOB_ENDS.get(str(status.get("state")).strip().upper()) == result.state:
            leaf.error = detail if isinstance(detail := status.get("detail"), str) else ""
        elif result.failure is None:
            leaf.error = "canceled"
        elif result.failure.kind == "TOOL_ERROR" and call.provider_id != self._own_id and not is_job:
            leaf.error = f"mcp tool error: {result.text or result.failure.message}"
        else:
            leaf.error = result.failure.message
        if result.effect == "unknown":
            leaf.error += " (effect unknown: it may have acted, and may be acting still)"
        return leaf
