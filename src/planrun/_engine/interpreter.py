"""What happens at every node: stop points, pauses, `when`, `lock`, `timeout`, `result`, `finally` and `bind`."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from planrun._engine import operators
from planrun._engine.controls import Controls
from planrun._engine.host import Host
from planrun._engine.operators import Verdict
from planrun._engine.restoring import Restorer
from planrun._plan.errors import Mistake
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import AnyOperator, Call, Fallback, ForEach, Json, Node, Parallel, Race, Sequence
from planrun._plan.results import CANCELED, NOT_REACHED, SKIPPED, Result, bad_arguments, combined_effect, is_failure
from planrun._plan.settings import Limits, how_to_raise
from planrun._plan.stop import Stop
from planrun._plan.wording import kind_of
from planrun._record.flat import node_ended, node_state
from planrun._record.past import Past, Pasts

_T = TypeVar("_T")
# Nodes that never wait would keep a cancel, and every other run, from being heard.
_NODES_BETWEEN_YIELDS = 64


class Interpreter:
    """Runs one plan. Throughout, `turn` says which turn of the enclosing loops this is: "", "[3]" or "[3][0]"."""

    def __init__(self, host: Host, controls: Controls, limits: Limits, pasts: Pasts | None = None) -> None:
        self._pasts = pasts or {}
        self._restorer = Restorer(self._pasts, self._with_data)
        self._host = host
        self._controls = controls
        self._limits = limits
        self._visits = 0

    async def run(self, root: Node, inputs: Mapping[str, Json]) -> Result:
        return await self._visit(root, "", Scope(None, {"input": inputs}), self._controls.stop)

    async def _visit(self, node: Node, turn: str, scope: Scope, stop: Stop) -> Result:
        self._visits += 1
        if self._visits % _NODES_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)
        op_id = node.op_id + turn
        past = self._pasts.get((node.index, op_id)) if self._pasts else None
        if past and past.settled:
            return await self._restorer.restore(node, turn, scope)
        result = await self._ends_unstarted(node, op_id, scope, stop, node.when is True or past is not None)
        lock = self._host.lock(node.lock) if node.lock and not result else None
        if lock and (result := await self._ends_waiting(lock, node, op_id, stop)):
            lock = None
        try:
            if result:
                result = replace(result, effect=past.effect) if past else result
                self._host.emit(node_ended(node, op_id, result))
            elif isinstance(node, Call):
                result = await self._host.run_step(node, op_id, scope, stop, past)
            else:
                result = await self._run_operator(node, turn, scope, stop, past)
        finally:
            if lock:
                lock.release()
        if node.bind:
            scope.bind(node.bind, result)
        if not self._controls.is_idle:
            self._controls.passing(node, op_id, "on_complete")
        return result

    async def _ends_unstarted(self, node: Node, op_id: str, scope: Scope, stop: Stop, is_due: bool) -> Result | None:
        if not self._controls.is_idle and await self._controls.hold(node, op_id, stop):
            return CANCELED
        if stop.cause:
            return stop.cause
        try:
            return None if is_due or await self._evaluate("when", node.when, bool, scope) else SKIPPED
        except Mistake as mistake:
            return bad_arguments(mistake)

    async def _ends_waiting(self, lock: asyncio.Lock, node: Node, op_id: str, stop: Stop) -> Result | None:
        """None once the node has the lock. A node that is paused first leaves it to other runs."""
        while await stop.acquire(lock):
            if not self._controls.detains(node, op_id):
                return None
            lock.release()
            if await self._controls.hold(node, op_id, stop):
                return CANCELED
        return stop.result("none")

    async def _evaluate(self, key: str, template: Json, wanted: type[_T], scope: Scope) -> _T:
        value = await self._host.evaluate(template, scope)
        if isinstance(value, wanted):
            return value
        raise Mistake(f"{key} gave {kind_of(value)}, not {kind_of(wanted())}.", "Correct the expression.")

    async def _run_operator(self, node: AnyOperator, turn: str, scope: Scope, stop: Stop, past: Past | None) -> Result:
        op_id = node.op_id + turn
        started = node_state(node, op_id, "running")
        try:
            if isinstance(node, ForEach):
                started.items = past.items if past else await self._items(node, scope)
        except Mistake as mistake:
            result = bad_arguments(mistake)
            self._host.emit(node_ended(node, op_id, result))
            return result
        self._host.emit(started)

        with Stop(stop) as own, own.after(node.timeout, op_id):
            result, winner = await self._run_children(node, started.items or [], turn, scope, own)
        if own.cause:
            result = replace(result, state=own.cause.state, failure=own.cause.failure)
        elif not isinstance(node, ForEach):
            result = await self._with_data(node, result, scope)
        if node.cleanup:
            result = await self._clean_up(node, result, turn, scope, stop)

        ended = node_ended(node, op_id, result)
        ended.winner = None if winner is None else node.children[winner].op_id + turn
        self._host.emit(ended)
        return result

    async def _items(self, node: ForEach, scope: Scope) -> list[Json]:
        items = await self._evaluate("in", node.items, list, scope)
        if len(items) > self._limits.items:
            raise Mistake(f"in gave {len(items):,} items; the limit is {self._limits.items:,}.", how_to_raise("items"))
        return items

    async def _run_children(self, node: AnyOperator, items: list[Json], turn: str, scope: Scope, stop: Stop) -> Verdict:
        if isinstance(node, ForEach):
            return await self._loop(node, items, turn, scope, stop)
        if isinstance(node, Parallel | Race):
            return await self._branch(node, turn, scope, stop)
        rule = operators.in_order if isinstance(node, Sequence) else operators.until_one_succeeds
        return await rule(len(node.children), self._children_of(node, turn, scope), stop)

    def _children_of(self, node: Sequence | Fallback | ForEach, turn: str, scope: Scope) -> operators.RunBranch:
        return lambda number, stop: self._visit(node.children[number], turn, scope, stop)

    async def _branch(self, node: Parallel | Race, turn: str, scope: Scope, stop: Stop) -> Verdict:
        scopes = [Scope(scope, {}) for _ in node.children]
        # Up front, since a branch that ends at once would keep the others from being reached.
        settled = await self._settled(node, turn, scopes) if self._pasts else {}

        def run(number: int, stop: Stop) -> Awaitable[Result]:
            return self._visit(node.children[number], turn, scopes[number], stop)

        pace = self._host.catch_up
        if isinstance(node, Race):
            verdict = await operators.first_success(len(scopes), run, stop, pace)
        else:
            verdict = await operators.side_by_side(len(scopes), run, stop, pace, node.max_parallel, node.fail_fast)
        verdict = _with_settled(verdict, settled, isinstance(node, Parallel))
        # A name that several runners of a race bind is the winner's.
        for branch in scopes if verdict.winner is None else [*scopes, scopes[verdict.winner]]:
            scope.adopt(branch)
        return verdict

    async def _settled(self, node: Parallel | Race, turn: str, scopes: list[Scope]) -> dict[int, Result]:
        results = [await self._restorer.restore(child, turn, scopes[n]) for n, child in enumerate(node.children)]
        return {number: result for number, result in enumerate(results) if result is not NOT_REACHED}

    async def _loop(self, node: ForEach, items: list[Json], turn: str, scope: Scope, stop: Stop) -> Verdict:
        async def run(number: int, stop: Stop) -> Result:
            own = Scope(scope, {node.item_name: items[number]})
            run_child = self._children_of(node, f"{turn}[{number}]", own)
            result = (await operators.in_order(len(node.children), run_child, stop)).result
            return await self._with_data(node, result, own)

        pace = self._host.catch_up
        result = (await operators.side_by_side(len(items), run, stop, pace, node.max_parallel, node.fail_fast)).result
        if result.ok and node.result is not None:
            result = replace(result, data=[item.data for item in result.items or ()])
        return Verdict(result)

    async def _with_data(self, node: AnyOperator, result: Result, scope: Scope) -> Result:
        if node.result is None or not result.ok:
            return result
        try:
            return replace(result, data=await self._host.evaluate(node.result, scope))
        except Mistake as mistake:
            return bad_arguments(mistake, result.effect)

    async def _clean_up(self, node: AnyOperator, result: Result, turn: str, scope: Scope, stop: Stop) -> Result:
        """Every `finally` node runs, even after one has failed. Only a hurry stops them."""
        if node.bind:
            scope.bind(node.bind, result)
        with stop.shielded() as shielded:
            for child in node.cleanup:
                cleaned = shielded.cause or await self._visit(child, turn, scope, shielded)
                result = replace(result, effect=combined_effect((result.effect, cleaned.effect)))
                if is_failure(cleaned) and result.failure is None:
                    state = "failed" if cleaned.failure else "canceled"
                    result = replace(result, state=state, failure=cleaned.failure)
        return result


def _with_settled(verdict: Verdict, settled: Mapping[int, Result], has_items: bool) -> Verdict:
    if not settled:
        return verdict
    result = verdict.result
    items = [settled.get(*each) for each in enumerate(result.items or ())] if has_items else result.items
    effect = combined_effect(each.effect for each in (result, *settled.values()))
    return verdict._replace(result=replace(result, effect=effect, items=items))
