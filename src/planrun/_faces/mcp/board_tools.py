"""FIST-Mbt's tools on executors and on a task's life cycle."""

from collections.abc import Callable
from typing import Any

import msgspec

from planrun._agents.formulas import split_need_tags
from planrun._agents.protocol import MANUAL
from planrun._agents.tasks import board
from planrun._agents.tasks.costs import usage_of
from planrun._agents.tasks.executors import clear_registered
from planrun._agents.tasks.routing import Strategy, rank_executors
from planrun._record.tasks import Task
from planrun._service.control.requests import Request
from planrun._service.machine import Ledger, LocalRuns


class BoardTools:
    def __init__(self, runs: LocalRuns) -> None:
        self._control = runs.control
        self._executors = runs.dispatcher.executors
        self._transact = runs.ledger_store.transact

    async def executor_register(
        self, name: str, abilities: list[str] | str = "", machine_id: str = ""
    ) -> dict[str, Any]:
        """Offer to do tasks under this name."""
        tags = split_need_tags(abilities) if isinstance(abilities, str) else abilities
        tags = [*tags, f"machine_id:{machine_id}"] if machine_id else tags
        if not name.strip():
            raise ValueError("name is blank.")

        def register(ledger: Ledger) -> int:
            self._executors.register(ledger, name, tags)
            return len(self._executors.entries(ledger))

        return {
            "name": name,
            "abilities": tags,
            "executors": await self._transact(register),
            "persisted": True,
            "ok": True,
        }

    async def executor_clear(self) -> dict[str, Any]:
        """Forget all registrations."""
        await self._transact(clear_registered)
        return {"persisted": True}

    async def executor_route(self, need: str) -> dict[str, Any]:
        """Rank executors for these tags."""
        return await self._ranking(need, "trust", {})

    async def executor_auction(self, need: str, bid: dict[str, Any] | None = None) -> dict[str, Any]:
        """Rank by bids, name to 0..1."""
        numbers = {
            name: float(min(max(value, 0), 1)) for name, value in (bid or {}).items() if type(value) in (int, float)
        }
        return await self._ranking(need, "auction", numbers)

    async def _ranking(self, need: str, strategy: Strategy, bids: dict[str, float]) -> dict[str, Any]:
        def rank(ledger: Ledger) -> dict[str, Any]:
            return rank_executors(self._executors.entries(ledger), ledger, need, strategy, bids=bids).report

        return await self._transact(rank, writing=False)

    async def selfdrive_dispatch(
        self, namespace: str = "default", agent: str = "self", want: str = ""
    ) -> dict[str, Any]:
        """Claim the next ready task."""
        task = await self._transact(lambda ledger: board.dispatch(ledger, self._executors, namespace, agent, want))
        return (
            {"ok": True, "dispatched": False, "note": "No task is ready."}
            if task is None
            else _told(task) | {"dispatched": True}
        )

    async def execute(
        self,
        task_id: str,
        deliverable: str,
        executor: str = "",
        model: str = "",
        tokens_in: int = 0,
        tokens_out: int = 0,
        cost: float = 0.0,
        duration_ms: int = 0,
        rate_limited: bool = False,
        failure_reason: str = "",
    ) -> dict[str, Any]:
        """Hand in a task's deliverable."""
        usage = usage_of(model, tokens_in, tokens_out, cost)
        holder = await self._transact(lambda ledger: ledger.live_holder(task_id), writing=False)
        if holder is None:

            def hand_in(ledger: Ledger) -> Task:
                board.require_open_to_clients(ledger, self._executors, task_id)
                return board.execute(ledger, task_id, deliverable, usage, executor)

            told = await self._move(hand_in)
            record = {
                "executor": executor or told["assignee"] or MANUAL,
                "duration_ms": duration_ms,
                "rate_limited": rate_limited,
                "failure_reason": failure_reason,
            }
            return told | {"record": record | msgspec.structs.asdict(usage)}
        # submit is no answer to a request for approval, so this cannot approve a step.
        request = Request("submit", holder.run_id, holder.op_id, text=deliverable, usage=usage)
        if gives_up := bool(failure_reason.strip() and not deliverable.strip()):
            request = Request("deny", holder.run_id, holder.op_id, text=failure_reason)
        result = await self._control(request)
        if not result.runs:
            raise ValueError(result.error or f"The run {holder.run_id} has ended.")
        then = "Its step fails." if gives_up else "Its run checks it."
        return {"ok": True, "task_id": task_id, "run": holder.run_id, "next": f"{then} See get_run."}

    async def submit(self, task_id: str) -> dict[str, Any]:
        """Put an executed task up for review."""
        return await self._move(lambda ledger: board.move(ledger, task_id, Task.submit))

    async def verify(self, task_id: str, verifier: str) -> dict[str, Any]:
        """Pass a submitted task."""
        return await self._move(lambda ledger: board.verify(ledger, task_id, verifier))

    async def reject(self, task_id: str, reason: str = "") -> dict[str, Any]:
        """Send a submitted task back."""
        return await self._move(lambda ledger: board.reject(ledger, task_id, reason))

    async def cost_stats(self) -> dict[str, Any]:
        """Tokens and cost."""
        return await self._transact(board.cost_stats, writing=False)

    async def _move(self, move: Callable[[Ledger], Task]) -> dict[str, Any]:
        return _told(await self._transact(move))


def _told(task: Task) -> dict[str, Any]:
    fields = msgspec.structs.asdict(task)
    del fields["deliverable"]  # The client has just sent it.
    status = {"status": task.status, "status_name": task.status.name}
    return {"ok": True, "task_id": task.id, **status, "assignee": task.assignee, "task": fields}
