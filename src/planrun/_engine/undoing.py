"""Runs the undos of done steps, the last to finish first. Each is a node like any other."""

from collections.abc import Callable

from msgspec.structs import replace

from planrun._engine.frames import Instance, LiveFrame, Walker
from planrun._engine.host import Reads
from planrun._plan.addresses import Address
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import Json, Node, walk
from planrun._plan.operator import Operator
from planrun._plan.results import Effect, Result, accepted, combined_effect, is_failure
from planrun._plan.stop import Stop
from planrun._record.events import RunEvent, UndoEnded, UndoPrepared, UndoStarted
from planrun._record.rows import Row
from planrun._record.undo import undo_listing
from planrun._record.view import RunView

_AGAIN = "The undo stopped here. To go on with it: planrun undo, or planrun resume."


class Undoing:
    def __init__(
        self,
        walker: Walker,
        reads: Reads,
        emit: Callable[[RunEvent], None],
        view: Callable[[], RunView],
        stop: Stop,
    ) -> None:
        """`stop` is the run's own. No timeout or failing sibling breaks an undo off, but a cancel does."""
        self._walker = walker
        self._reads = reads
        self._emit = emit
        self._view = view
        self._stop = stop

    def prepare(self, node: Node, undo: Node, address: Address, scope: Scope, end: Result | None = None) -> None:
        """Before the node is sent, and again before an `end` that has `items`, which its record leaves out."""
        templates: list[Json] = [each.templates() for each in walk(undo)]
        names = self._reads.values(templates, scope)
        if end and "result" in self._reads.names(templates):
            names["result"] = accepted(end).to_dict()
        if names:
            self._emit(UndoPrepared(node, address, names))

    async def after_failure(self, node: Operator, address: Address, result: Result) -> Result:
        """The operator's own failure stays the one to report."""
        view = self._view()
        top = view.row(node, address)
        has_failed_within = any(top in row.ancestors() for row in view.undoing)
        if self._stop.cause or has_failed_within or not undo_listing(view, top).due:
            return result
        undone = await self.run(top, is_whole=False, holds_lock=True)
        result = replace(result, effect=combined_effect((result.effect, undone.effect)))
        if undone.ok or not result.failure:
            return result
        why = undone.failure.message if undone.failure else "It was cancelled."
        failure = replace(result.failure, hint=f"Its undo did not finish either: {why} {_AGAIN}")
        # No other choice may be tried on top of work that is half taken back.
        return replace(result, failure=failure, _is_lost=True)

    async def run(self, top: Row, *, is_whole: bool, holds_lock: bool = False) -> Result:
        """With `holds_lock`, the run is within `top`, and has its lock and those above it."""
        self._emit(UndoStarted(top.node, top.address, is_whole))
        effects: set[Effect] = set()
        for row in undo_listing(self._view(), None if is_whole else top).due:
            result = self._stop.cause or await self._undo(row, top if holds_lock else None)
            effects.add(result.effect)
            if is_failure(result):
                failure = result.failure and replace(result.failure, hint=f"{result.failure.hint} {_AGAIN}".strip())
                return Result("failed" if failure else "canceled", combined_effect(effects), failure)
        self._emit(UndoEnded(top.node, top.address))
        return Result("succeeded", combined_effect(effects))

    async def _undo(self, row: Row, within: Row | None) -> Result:
        undo = row.node.undo
        assert undo is not None
        assert row.last_end is not None
        # It touches what the step touched, and so needs the lock under which that ran.
        locked = row.lock_holder
        is_held = within is not None and locked in (within, *within.ancestors())
        if locked and not (is_held or any(each.lock for each in walk(undo))):
            undo = replace(undo, lock=locked.node.lock)
        scope = Scope(None, {"result": accepted(row.last_end), **(row.undo_names or {})})
        outside = Instance(self._walker, Operator(index=-1))
        return await self._walker.visit(undo, LiveFrame(outside, row.address.turns, scope, self._stop))
