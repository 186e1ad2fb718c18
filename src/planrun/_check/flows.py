"""Flows: from a plan's text alone, whose results can reach each step. They may name too many caps, never too few."""

from collections.abc import Callable, Iterable, Sequence

from planrun._check.flow_graph import Cell, FlowGraph
from planrun._check.flow_reader import FlowReader, RunCells
from planrun._check.names import names_in
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.nodes import Call, Node
from planrun._record.events import Entry, StepStarted
from planrun._steps.policy import Flow, FlowOf


def caps_started(entries: Iterable[Entry]) -> list[str]:
    """A resume may run a step after those that follow it in the plan, so its `seen` has these too."""
    return sorted({entry.event.node.title for entry in entries if isinstance(entry.event, StepStarted)})


def _own_cap(call: Call) -> Sequence[str]:
    return [call.title if call.tool or call.is_task else call.cap]


def find_flows(
    root: Node,
    evaluator: Evaluator | None = None,
    *,
    earlier: Sequence[Node] = (),
    started: Iterable[str] = (),
    caps_of: Callable[[Call], Sequence[str]] = _own_cap,
) -> FlowOf:
    """`earlier` are the run's earlier revisions, oldest first. `evaluator` may have the expressions compiled."""
    graph = FlowGraph()
    run = RunCells(graph, graph.empty(), {}, caps_of)
    history = graph.join(*map(graph.of_cap, started))
    recorded: dict[str, Cell] = {}
    for revision in (*earlier, root):
        own = evaluator if evaluator and revision is root else Evaluator(names_in(revision))
        reader = FlowReader(run, own, history, recorded)
        history = graph.join(history, reader.visit(revision), *reader.results.values())
        recorded = recorded | reader.results
    graph.add(run.anything, history)
    graph.settle()

    def flow_of(call: Call) -> Flow | None:
        if (step := run.steps.get((call.index, call.revision))) is None:
            return None
        by_name = {name: graph.caps(cell) for name, cell in step.arguments.by_name.items()}
        return Flow(by_name, graph.caps(step.arguments.others), graph.caps(step.sources), graph.caps(step.seen))

    return flow_of
