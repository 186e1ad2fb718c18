"""What a run's tasks have cost, read from its events."""

from collections.abc import Iterable

from planrun._plan.nodes import Call, Node
from planrun._record.flat import Event

_USAGE = ("cost", "tokens_in", "tokens_out")


class Meter:
    """Each attempt of a task reports what it and the attempts before it have taken."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._tasks = {node.index for node in nodes if isinstance(node, Call) and node.is_task}
        self._reported: dict[str | None, dict[str, float]] = {}

    def read(self, event: Event) -> dict[str, float]:
        """The cost and tokens of the one attempt that this event ends, if any. It takes a run's events in order."""
        if not (event.node in self._tasks and event.result and isinstance(event.result.data, dict)):
            return {}
        before = self._reported.get(event.op_id, {}) if event.attempt != 1 else {}
        reported = self._reported[event.op_id] = {name: event.result.data[name] for name in _USAGE}
        return {name: reported[name] - before.get(name, 0) for name in _USAGE}
