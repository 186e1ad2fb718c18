"""The tools on plans. A method's signature is its schema, and its docstring is all that the model is told."""

import asyncio
import time
from typing import Annotated, Any, Literal

from msgspec import Meta

from planrun._faces.mcp.capabilities import catalogue, warnings_of
from planrun._faces.mcp.digest import digest, output_page
from planrun._faces.mcp.following import follow, follow_new
from planrun._plan.results import ACTIVE
from planrun._record.view import RunView
from planrun._service.control.requests import DEFAULT_WAIT_MS, ControlReply, Request, read_form, reply_to
from planrun._service.machine import LocalRuns

Count = Annotated[int, Meta(ge=0)]

# Many hosts cancel a request after a minute, and that would cancel the run.
_WAIT_MS = 45_000
_LONGEST_WAIT_MS = 10**9
_PAGE = 8000
_RUNS_WITH_WARNINGS = 1000
_LARGEST_PAGE = 100_000
_POLL_SECONDS = 0.1


class PlanTools:
    def __init__(self, runs: LocalRuns, budget: float | None, strict: bool) -> None:
        self._runs = runs
        self._budget = budget
        self._strict = strict
        self._warnings: dict[str, dict[str, Any]] = {}
        """By run, for the latest that had any."""

    async def list_capabilities(self, query: str = "", schemas: bool = False) -> str:
        """The tools that a plan can call. query: words, providers or caps. schemas: whole JSON Schemas."""
        return await catalogue(self._runs, query, schemas)

    async def check_plan(self, plan: dict[str, Any] | str, inputs: dict[str, Any] | None = None) -> dict[str, Any]:
        """List a plan's problems, and run nothing. run_plan does this too."""
        document = self._runs.read(plan)
        warnings = (
            () if read_form(document) else (await self._runs.check(document, inputs, strict=self._strict)).warnings
        )
        return {"ok": True, "problems": []} | warnings_of(warnings)

    async def run_plan(
        self,
        plan: dict[str, Any] | str,
        inputs: dict[str, Any] | None = None,
        run_id: str = "",
        wait_ms: Count = _WAIT_MS,
    ) -> dict[str, Any] | ControlReply:
        """Run many tool calls in one go. It is checked first: with any mistake, nothing runs. A plan is one node:
        {op:"do",cap:"provider.tool",args:{},retry?}
        {op:"do",task:"text for a coding agent",need?,check?:[argv],isolate?}
        {op:"sequence"|"parallel"|"fallback"|"race",children:[],result?,finally?:[]}
        {op:"for_each",in:CEL,as:"x",children:[],max_parallel?,result?} (result: for each item; data lists them)
        Any node: op_id, when:CEL, timeout, bind:"name" (later nodes read name.ok, .text, .lines, .data, .items).
        In args, {"$cel":"..."} computes a value. CEL has input.NAME, size, string, split, join, contains, map, filter,
        sum, json, head(x,n), tail(x,n). Only the root's output comes back: compute what you need in its result:CEL.
        """
        document = self._runs.read(plan)
        if request := read_form(document):
            return await self._control(request)
        run = await self._runs.start(document, inputs, run_id or None, self._budget, strict=self._strict)
        if warnings := warnings_of(run.warnings):
            self._warnings = dict([*self._warnings.items(), (run.id, warnings)][-_RUNS_WITH_WARNINGS:])
        await follow_new(run, min(wait_ms, _LONGEST_WAIT_MS) / 1000)
        if run.task.done():
            return digest(run.view(), run.task.result().state) | warnings
        return digest(*await asyncio.to_thread(self._recorded, run.id)) | warnings

    async def get_run(
        self,
        run: str,
        op_id: str = "",
        part: Literal["", "text", "data", "args", "content", "structured", "resources"] = "",
        offset: Count = 0,
        limit: Count = _PAGE,
        wait_ms: Count = 0,
    ) -> dict[str, Any]:
        """A run's state, after waiting for its end; or with op_id, a page of that node's output."""
        seconds = min(wait_ms, _LONGEST_WAIT_MS) / 1000
        if own := self._runs.own.by_id.get(run):
            await follow(own, seconds, until_asked=False)
        elif seconds:
            await self._wait_for_other(run, time.monotonic() + seconds)
        view, state = await asyncio.to_thread(self._recorded, run)
        if not op_id:
            return digest(view, state, offset) | self._warnings.get(run, {})
        return output_page(view.reached(op_id), part, offset, min(limit or _PAGE, _LARGEST_PAGE))

    async def control_plan(
        self,
        action: Literal["cancel", "cancel_all", "stop_at", "pause", "continue"],
        run: str = "",
        op_id: str = "",
        when: Literal["on_enter", "on_complete"] = "on_complete",
        wait_ms: Count = DEFAULT_WAIT_MS,
    ) -> ControlReply:
        """Stop or pause a run, now or at op_id."""
        if action != "cancel_all" and not run:
            raise ValueError(f"{action} needs run, the id that run_plan gave.")
        return await self._control(Request(action, run, op_id.strip(), when, wait_ms))

    async def _control(self, request: Request) -> ControlReply:
        # A model's "cancel all" is not meant for a person's runs, nor may it set going what they have paused.
        apply = self._runs.own.apply if request.action in ("cancel_all", "continue") else self._runs.control
        return reply_to(request, await apply(request))

    def _recorded(self, run_id: str) -> tuple[RunView, str]:
        with self._runs.records() as records:
            view, state, _ = records.snapshot(run_id)
        return view, state

    async def _wait_for_other(self, run_id: str, deadline: float) -> None:
        def is_active() -> bool:
            with self._runs.records() as records:
                return records.run(run_id).state in ACTIVE

        while await asyncio.to_thread(is_active) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
