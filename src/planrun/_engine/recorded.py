"""Reads a run's stored events back. An event that amends the run brings the plan that the later ones are about."""

from collections.abc import Iterable, Iterator, Sequence

from planrun._engine.operators import load_plan
from planrun._plan.errors import JournalError
from planrun._plan.nodes import Node, walk
from planrun._record.events import Entry, Revised
from planrun._record.flat import Event, unflatten


class EntryReader:
    def __init__(self, *plans: Sequence[Node]) -> None:
        """The nodes of each revision so far, by `index`."""
        self._plans = list(plans)

    def read(self, event: Event) -> Entry:
        """Raises JournalError."""
        try:
            if event.action != "revise" or event.revision is None:
                return unflatten(event, self._plans[event.revision or 0])
            root = load_plan(event._stored["root"])
            self._plans[event.revision :] = [list(walk(root))]
            return Entry(event.run, event.seq, event.time, Revised(root, event._stored["inputs"]))
        except (ValueError, LookupError, TypeError):
            message = f"The run {event.run} is damaged: its event {event.seq} does not fit its plan."
            raise JournalError(message) from None


def entries_of(events: Iterable[Event], nodes: Sequence[Node]) -> Iterator[Entry]:
    """`nodes` are those of the first plan. Raises JournalError."""
    return map(EntryReader(nodes).read, events)
