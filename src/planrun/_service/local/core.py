"""The runtime behind every face: it starts runs, and opens and closes the parts in order."""

import asyncio
import math
import os
import re
import secrets
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

from msgspec.structs import replace

from planrun._check.check import CheckedPlan, check_plan
from planrun._journal.connection import require_sound
from planrun._journal.reopening import Reopened, left_by, reopen
from planrun._journal.run_log import RunLog
from planrun._journal.waiting import off_loop
from planrun._journal.writer import Writer
from planrun._plan.errors import ConfigError, JournalError, Mistake, refusal
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.nodes import Json
from planrun._plan.reading.document import plain_copy, read_document
from planrun._plan.settings import Limits
from planrun._plan.stop import Stop
from planrun._plan.wording import suggest
from planrun._service.control.listener import Listener
from planrun._service.execution import Execution, Launch
from planrun._service.local.boards import Board, OwnRuns, SharedJournal
from planrun._service.local.host import ThisMachine
from planrun._service.local.parts import Parts, Sources
from planrun._service.resuming import plan_abandonment, plan_resumption
from planrun._steps.context import Shared
from planrun._tools.provider import Tool

PlanSource: TypeAlias = Mapping[str, Any] | str | bytes | os.PathLike[str]

_RUN_ID = re.compile(r"\w[\w.:@-]{0,127}")


class Core:
    def __init__(self, sources: Sources) -> None:
        self.journal = sources.journal if sources.is_recorded else None
        self._around = sources.around
        self.runs = OwnRuns()
        self.board: Board = SharedJournal(self.journal) if self.journal else self.runs
        self.parts = Parts(sources, self.board)
        self.config, self.catalog, self.shared = self.parts.config, self.parts.catalog, self.parts.shared
        self.limits = self.config.limits
        self._recording: tuple[Writer, Listener] | None = None
        self._closers = AsyncExitStack()
        self._hurry = Stop()
        self._is_stopping = False
        self._open: bool | None = None

    async def __aenter__(self) -> Self:
        if self._open is not None:
            raise RuntimeError("A Runtime can be entered only once.")
        if sandbox := self.parts.processes.sandbox:
            await asyncio.to_thread(sandbox.try_out)
        async with AsyncExitStack() as closers:
            if self._around:
                await closers.enter_async_context(self._around(self._hurry))
            closers.callback(self.shared.dispatcher.ledger_store.close)
            if self.journal:
                writer = await off_loop(
                    partial(Writer, self.journal, asyncio.get_running_loop()), lambda: self._is_stopping
                )
                closers.push_async_callback(writer.aclose)
                listener = Listener(self.journal, self.runs.apply)
                await listener.start()
                closers.push_async_callback(listener.aclose, self.config.timing.grace)
                self._recording = writer, listener
                self.shared.dispatcher.owner = listener.path.stem
            closers.push_async_callback(self.parts.processes.aclose)
            closers.push_async_callback(self.catalog.aclose, self._hurry)
            # Runs end before their servers close, since cancelling a job takes its server.
            closers.push_async_callback(self.wind_down, "the runtime was closed")
            self._closers = closers.pop_all()
        self._open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        closing = asyncio.create_task(self._closers.aclose())
        try:
            await asyncio.shield(closing)
        except asyncio.CancelledError:
            self.stop_all("the runtime was closed", hurry=True)
            await closing
            raise

    def stop_all(self, reason: str, *, hurry: bool = False) -> None:
        self._is_stopping = True
        for run in self.runs.active():
            run.controls.cancel(reason, hurry=hurry)
        if hurry:
            self._hurry.request()

    async def wind_down(self, reason: str) -> None:
        """Cancel every run, and wait until they have ended."""
        self.stop_all(reason)
        if self.runs.by_id:
            await asyncio.wait([run.task for run in self.runs.by_id.values()])

    def journal_error(self) -> JournalError | None:
        """Why the last commit failed, if it did."""
        return self._recording[0].last_error if self._recording else None

    def read(self, plan: PlanSource) -> Json:
        return read_source(plan, self.limits)

    async def check(
        self, document: Json, inputs: Mapping[str, Any] | None, shared: Shared | None = None
    ) -> CheckedPlan:
        self._require_open()
        given = plain_copy(inputs or {}, "input", self.limits)
        return await check_plan(document, given, self.catalog, shared or self.shared)

    async def start(
        self,
        document: Json,
        inputs: Mapping[str, Any] | None,
        run_id: str | None,
        budget: float | None = None,
        shared: Shared | None = None,
    ) -> Execution:
        """`shared` stands in for the runtime's own, in the check and in the run."""
        require_usable(run_id, budget)
        launch = Launch(ThisMachine(shared or self.shared), budget=budget)
        return await _begun(self.launch(await self.check(document, inputs, shared), launch, run_id))

    async def resume(self, run_id: str, rerun: Iterable[str], skip: Iterable[str], budget: float | None) -> Execution:
        """Raises DecisionNeeded, PlanError, JournalError or ConfigError; then nothing has run."""
        require_usable(None, budget)
        if self.journal:
            await off_loop(partial(require_sound, self.journal))
        async with self._reopening(run_id) as reopened:
            self.parts.origin.require_fit_for(run_id, reopened.origin)
            plan, resumption = await plan_resumption(run_id, reopened, rerun, skip, self.catalog, self.shared)
            budget = reopened.origin.budget if budget is None else budget
            run = self.launch(
                plan, Launch(ThisMachine(self.shared), budget=budget, resumption=resumption), run_id, reopened
            )
        return await _begun(run)

    async def left_by(self, server: str) -> list[str]:
        return await asyncio.to_thread(left_by, self.journal, server) if self.journal else []

    async def abandon(self, run_id: str, launch: Launch) -> Execution:
        """Take over a run only to cancel its jobs, and end it."""
        async with self._reopening(run_id) as reopened:
            plan = CheckedPlan(reopened.root, {}, Evaluator(frozenset()))
            run = self.launch(plan, launch._replace(resumption=plan_abandonment(run_id, reopened)), run_id, reopened)
            run.controls.cancel("the server that ran it died, and was started again")
        return await _begun(run)

    @asynccontextmanager
    async def _reopening(self, run_id: str) -> AsyncIterator[Reopened]:
        self._require_open()
        if not self._recording:
            raise JournalError("A runtime with no journal cannot resume a run.")
        writer, listener = self._recording
        given_up = Stop()
        opening = asyncio.create_task(
            off_loop(partial(reopen, writer.path, run_id, listener.path), lambda: bool(given_up.cause))
        )
        try:
            yield await asyncio.shield(opening)
        except BaseException:
            given_up.request()
            await asyncio.wait([opening])
            if not opening.exception():
                opening.result().ownership.release()
            raise

    def launch(
        self, plan: CheckedPlan, launch: Launch, run_id: str | None = None, reopened: Reopened | None = None
    ) -> Execution:
        self._require_open()
        run_id = run_id or secrets.token_hex(6)
        if (namesake := self.runs.by_id.get(run_id)) and not namesake.task.done():
            raise JournalError(f"There is a run {run_id!r} already. Choose another id.")
        log = None
        if self._recording:
            origin = replace(self.parts.origin, budget=launch.budget, server=launch.server)
            log = RunLog(self._recording[0], self._recording[1].path, origin, reopened)
        run = Execution(run_id, plan, launch, log)
        if log:
            stop = run.controls.stop
            log.patience.is_cancelled = lambda: stop.cause is not None
        return self.runs.add(run)

    async def list_tools(self, providers: list[str]) -> tuple[list[Tool], list[str]]:
        """The tools of these providers, or of all, and why any could not be listed."""
        self._require_open()
        for name in providers:
            if name not in self.catalog.providers:
                raise ConfigError(f"There is no provider {name!r}. {suggest(name, self.catalog.providers)}")
        listings = (await self.catalog.listings(providers or self.catalog.providers)).values()
        tools = [tool for listed in listings if not isinstance(listed, Mistake) for tool in listed.values()]
        failures = [f"{listed.message}\n{listed.hint}" for listed in listings if isinstance(listed, Mistake)]
        return tools, list(map(self.shared.secrets.redact_message, failures))

    def _require_open(self) -> None:
        if not self._open:
            raise RuntimeError("Use the Runtime inside its `async with` block.")


async def _begun(run: Execution) -> Execution:
    try:
        await run.begun()
    except asyncio.CancelledError:
        # Nobody will hold this run, so it must not go on.
        run.controls.cancel("its start was cancelled")
        if not run.has_begun:
            run.task.cancel()
        raise
    return run


def require_usable(run_id: str | None, budget: float | None) -> None:
    if run_id is not None and not _RUN_ID.fullmatch(run_id):
        raise JournalError(f"{run_id!r} cannot be a run id. Use up to 128 letters, digits and _ . : @ -")
    if budget is not None and not 0 <= budget < math.inf:
        raise ConfigError(f"The budget must be a number of dollars, 0 or more, not {budget}.")


def read_source(plan: PlanSource, limits: Limits) -> Json:
    return read_document(_read_file(plan, limits.plan_bytes) if isinstance(plan, os.PathLike) else plan, limits)


def _read_file(path: os.PathLike[str], most_bytes: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(most_bytes + 1)
    except OSError as error:
        raise refusal(os.fspath(path), f"The plan cannot be read: {error.strerror}.") from None
