"""Gives a settled node's result, and binds the names in it, as they were. Nothing runs, and nothing is emitted."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from planrun._engine.operators import in_order
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import AnyOperator, Call, ForEach, Node, Parallel, Race, Sequence
from planrun._plan.results import NOT_REACHED, Result
from planrun._plan.stop import Stop
from planrun._record.past import Past, Pasts


class Restorer:
    """An operator's recorded end lacks its `items`, which are put together again from its children's."""

    def __init__(self, pasts: Pasts, with_data: Callable[[AnyOperator, Result, Scope], Awaitable[Result]]) -> None:
        self._pasts = pasts
        self._with_data = with_data

    async def restore(self, node: Node, turn: str, scope: Scope) -> Result:
        past = self._pasts.get((node.index, node.op_id + turn))
        if past is None or past.settled is None:
            return NOT_REACHED
        result = past.settled
        if not isinstance(node, Call):
            if isinstance(node, ForEach):
                items = await self._turns(node, past, result, turn, scope)
            else:
                items = await self._children(node, past, turn, scope)
            result = replace(result, items=None if result.state == "skipped" else items)
            for child in node.cleanup:
                await self.restore(child, turn, scope)
        if node.bind and result.state != "pending":
            scope.bind(node.bind, result)
        return result

    async def _children(self, node: AnyOperator, past: Past, turn: str, scope: Scope) -> list[Result] | None:
        def is_winner(child: Node) -> bool:
            return child.op_id + turn == past.winner

        # A name that several runners of a race bind is the winner's.
        children = sorted(node.children, key=is_winner) if isinstance(node, Race) else node.children
        results = []
        for child in children:
            results.append(await self.restore(child, turn, scope))
            if is_winner(child):
                break  # A fallback's later choices may have ends from before it started over.
        if isinstance(node, Parallel):
            return results
        ran = [result for result in results if result.state not in ("pending", "skipped")]
        return ran[-1].items if ran and (past.winner or isinstance(node, Sequence)) else None

    async def _turns(self, node: ForEach, past: Past, end: Result, turn: str, scope: Scope) -> list[Result] | None:
        async def one(number: int, item: object) -> Result:
            own = Scope(scope, {node.item_name: item})
            results = [await self.restore(child, f"{turn}[{number}]", own) for child in node.children]
            reached = [result for result in results if result.state != "pending"]
            if results and not reached:
                return NOT_REACHED

            async def recorded(place: int, _: Stop) -> Result:
                return reached[place]

            result = (await in_order(len(reached), recorded, Stop())).result
            if node.result is not None and end.ok:
                return replace(result, data=end.data[number])
            return await self._with_data(node, result, own)

        return None if past.items is None else [await one(*each) for each in enumerate(past.items)]
