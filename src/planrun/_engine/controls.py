"""What a person can ask of a running plan: to stop now, or at a certain node."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from planrun._plan.events import Event
from planrun._plan.nodes import Node
from planrun._plan.stop import Stop

Moment: TypeAlias = Literal["on_enter", "on_complete"]


class Controls:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self.stop = Stop(hurry=Stop())
        self.stop_points: dict[str, Moment] = {}

    def cancel(self, reason: str, *, hurry: bool = False) -> None:
        if self.stop.cause is None:
            self.stop.request()
            self._emit(Event("control", action="cancel", message=reason))
        if hurry:
            self.stop.hurry.request()

    def stop_at(self, op_id: str, when: Moment) -> None:
        self.stop_points[op_id] = when
        self._emit(Event("control", action="stop_at", op_id=op_id, when=when))

    def passing(self, node: Node, op_id: str, moment: Moment) -> bool:
        """Cancel the run if it has a stop point here. A node's id stands for each of its instances in a loop."""
        if moment not in (self.stop_points.get(op_id), self.stop_points.get(node.op_id)):
            return False
        self.cancel(f"the stop point {moment} of {op_id} was reached")
        return True
