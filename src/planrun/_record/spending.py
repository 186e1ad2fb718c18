"""What a run's tasks have cost, read from its events."""

from collections.abc import Iterable

from planrun._plan.addresses import Address
from planrun._plan.nodes import Call
from planrun._record.events import Entry, NodeEnded, RunEvent

_USAGE = ("cost", "tokens_in", "tokens_out")


class Meter:
    """Each attempt of a task reports what it and the attempts before it have taken."""

    def __init__(self) -> None:
        self._reported: dict[Address, dict[str, float]] = {}

    def read(self, event: RunEvent) -> dict[str, float]:
        """The cost and tokens of the one attempt that this event ends, if any. It takes a run's events in order."""
        if not (isinstance(event, NodeEnded) and isinstance(event.node, Call) and event.node.is_task):
            return {}
        if event.reused or not isinstance(data := event.result.data, dict):
            return {}
        before = self._reported.get(event.address, {}) if event.attempt != 1 else {}
        reported = self._reported[event.address] = {name: data[name] for name in _USAGE}
        return {name: reported[name] - before.get(name, 0) for name in _USAGE}


def spent_in(entries: Iterable[Entry]) -> float:
    meter = Meter()
    return sum(meter.read(entry.event).get("cost", 0.0) for entry in entries)
