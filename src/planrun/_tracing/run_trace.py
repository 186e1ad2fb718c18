"""Turns the events of one run into spans, as they are emitted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from opentelemetry import context, propagate, trace

from planrun._plan.nodes import Call, Node, parents_of, walk
from planrun._plan.results import UNFINISHED
from planrun._process.runner import TRACE_CONTEXT
from planrun._record.flat import Event
from planrun._tracing import conventions


@dataclass(slots=True)
class _Open:
    span: trace.Span
    is_held: bool = False
    """The end of an attempt is not the end of a step that may try again."""
    has_run: bool = False
    end: Event | None = None


class RunTrace:
    def __init__(self, run_id: str, root: Node) -> None:
        self._run_id = run_id
        self._tracer = trace.get_tracer("planrun")
        self._nodes = list(walk(root))
        self._parents = parents_of(self._nodes)
        self._open: dict[tuple[int, str], _Open] = {}
        name, attributes = conventions.of_run(run_id)
        self._run = _Open(self._tracer.start_span(name, attributes=attributes))

    def note(self, event: Event) -> None:
        if event.event == "plan_complete":
            self._run.end = event
        elif event.event == "plan_started" and event.action:
            self._run.span.set_attribute("planrun.resumed", True)
        elif event.event == "control":
            self._run.span.add_event(f"planrun.{event.action}", {"planrun.op_id": event.op_id} if event.op_id else None)
        elif event.node is not None and event.op_id is not None and (event.state or event.job):
            self._note_node(self._nodes[event.node], event.op_id, event)

    def _note_node(self, node: Node, op_id: str, event: Event) -> None:
        opened = self._opened(node, op_id)
        span = opened.span
        if event.job:
            span.set_attribute("planrun.job", event.job)
        if event.executor:
            span.update_name(f"invoke_agent {event.executor}")
            span.set_attribute("gen_ai.agent.name", event.executor)
        if event.state not in UNFINISHED:
            if event.state:
                opened.end = event
                if not opened.is_held:
                    self._end(node, op_id)
            return
        # What lies between a node's first start and its last end shows as the span's events.
        if opened.end:
            span.add_event("planrun.attempt_ended", conventions.of_moment(opened.end), int(opened.end.time * 1e9))
            opened.end = None
        if opened.has_run or event.state == "paused":
            span.add_event(f"planrun.{event.state}", conventions.of_moment(event))
        opened.has_run = True

    @contextmanager
    def step(self, call: Call, op_id: str) -> Iterator[None]:
        """Within the block, the step's span is the parent of what servers, functions and programs record."""
        opened = self._opened(call, op_id)
        opened.is_held = True
        current = context.attach(trace.set_span_in_context(opened.span))
        for_programs = TRACE_CONTEXT.set(_as_environment)
        try:
            yield
        finally:
            TRACE_CONTEXT.reset(for_programs)
            context.detach(current)
            self._end(call, op_id)

    def close(self) -> None:
        for opened in [*reversed(self._open.values()), self._run]:
            _finish(opened)
        self._open.clear()

    def _opened(self, node: Node, op_id: str) -> _Open:
        if not (opened := self._open.get((node.index, op_id))):
            name, attributes = conventions.of_node(self._run_id, node, op_id)
            parent = trace.set_span_in_context(self._above(node, op_id).span)
            opened = self._open[node.index, op_id] = _Open(self._tracer.start_span(name, parent, attributes=attributes))
        return opened

    def _above(self, node: Node, op_id: str) -> _Open:
        """The nearest ancestor that is open. A preflight or a resume can speak of a node whose parent is not."""
        turn = op_id.removeprefix(node.op_id)
        while node.index in self._parents:
            node, is_loop = self._parents[node.index]
            turn = turn.rpartition("[")[0] if is_loop else turn
            if opened := self._open.get((node.index, node.op_id + turn)):
                return opened
        return self._run

    def _end(self, node: Node, op_id: str) -> None:
        if opened := self._open.pop((node.index, op_id), None):
            if opened.end and isinstance(node, Call) and node.is_task:
                opened.span.set_attributes(conventions.of_task_end(opened.end))
            _finish(opened)


def _finish(opened: _Open) -> None:
    attributes = conventions.of_moment(opened.end) if opened.end else {"error.type": "_OTHER"}
    opened.span.set_attributes(attributes)
    if "error.type" in attributes:
        opened.span.set_status(trace.StatusCode.ERROR)
    opened.span.end()


def _as_environment() -> dict[str, str]:
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    return {name.upper().replace("-", "_"): value for name, value in carrier.items()}
