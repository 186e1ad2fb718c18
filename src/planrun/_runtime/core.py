"""The runtime behind every face: it wires the parts, starts runs, and closes it all in order."""

import asyncio
import os
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

from planrun._control.listener import Listener
from planrun._journal.run_log import RunLog
from planrun._journal.writer import Writer
from planrun._plan.errors import ConfigError, JournalError, Mistake, refusal
from planrun._plan.nodes import Json
from planrun._plan.reading.document import plain_copy, read_document
from planrun._plan.stop import Stop
from planrun._plan.wording import suggest
from planrun._process.runner import Command, Processes
from planrun._providers.builtins.provider import Builtins
from planrun._providers.builtins.workspace import Workspace
from planrun._providers.catalog import BUILTINS, FUNCTIONS, Catalog
from planrun._providers.functions import Functions
from planrun._providers.jobs import Jobs
from planrun._providers.mcp.provider import McpServer
from planrun._providers.mcp.servers_file import Address, read_entry, read_servers
from planrun._providers.provider import Tool
from planrun._runtime.boards import Board, OwnRuns, SharedJournal
from planrun._runtime.config import read_config
from planrun._runtime.execution import Execution, Launch
from planrun._runtime.executor import ExecutorProvider
from planrun._steps.check import CheckedPlan, check_plan
from planrun._steps.context import Shared
from planrun._steps.locks import Locks

FilePath: TypeAlias = str | os.PathLike[str]
PlanSource: TypeAlias = Mapping[str, Any] | str | bytes | os.PathLike[str]

_RUN_ID = re.compile(r"\w[\w.:@-]{0,127}")


class Core:
    def __init__(
        self,
        *,
        mcp: FilePath | Mapping[str, Any] | None,
        workspace: FilePath | None,
        config: FilePath | Mapping[str, Any] | None,
        journal: Path | None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self.config = settings = read_config({} if config is None else config)
        self.workspace = Workspace(workspace or os.environ.get("ROBONIX_WORKSPACE") or ".")
        self.runs = OwnRuns()
        self.board: Board = SharedJournal(journal) if journal else self.runs
        self._processes = Processes(settings.timing.grace)
        self.builtins = Builtins(self.workspace, self._processes, settings.limits)
        self.catalog = Catalog()
        self._add_providers({} if mcp is None else read_servers(mcp), functions)
        jobs = Jobs(settings.timing)
        self.shared = Shared(self.catalog, jobs, Locks(), self.workspace, settings.limits, settings.timing)
        self._journal = journal
        self._origin = {"workspace": str(self.workspace.root), "mcp": _file_of(mcp), "config": _file_of(config)}
        self._recording: tuple[Writer, Listener] | None = None
        self._closers = AsyncExitStack()
        self._hurry = Stop()
        self._open: bool | None = None

    def _add_providers(self, servers: Mapping[str, Json], functions: Mapping[str, Callable[..., Any]] | None) -> None:
        providers = self.catalog.providers
        providers[BUILTINS] = ExecutorProvider(self.builtins, self.board, self.catalog.document)
        if functions:
            providers[FUNCTIONS] = Functions(functions)
        for name, entry in servers.items():
            if name in providers:
                raise ConfigError(f"The MCP file has a server {name!r}, and planrun keeps that name. Rename it.")
            providers[name] = self.mcp_server(name, partial(read_entry, entry, self.workspace.root))

    def mcp_server(self, name: str, locate: Callable[[], Command | Address]) -> McpServer:
        return McpServer(name, locate, self._processes, self.config.limits, self.config.timing, self.config.jobs)

    async def __aenter__(self) -> Self:
        if self._open is not None:
            raise RuntimeError("A Runtime can be entered only once.")
        async with AsyncExitStack() as closers:
            if self._journal:
                writer = await asyncio.to_thread(Writer, self._journal, asyncio.get_running_loop())
                closers.push_async_callback(writer.aclose)
                listener = Listener(self._journal, self.runs.apply)
                await listener.start()
                closers.push_async_callback(listener.aclose, self.config.timing.grace)
                self._recording = writer, listener
            closers.push_async_callback(self._processes.aclose)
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
        limits = self.config.limits
        return read_document(_read_file(plan, limits.plan_bytes) if isinstance(plan, os.PathLike) else plan, limits)

    async def check(self, document: Json, inputs: Mapping[str, Any] | None) -> CheckedPlan:
        self._require_open()
        limits = self.config.limits
        return await check_plan(
            document, plain_copy(inputs or {}, "input", limits), self.catalog, self.workspace, limits
        )

    async def start(self, document: Json, inputs: Mapping[str, Any] | None, run_id: str | None) -> Execution:
        if run_id is not None and not _RUN_ID.fullmatch(run_id):
            raise JournalError(f"{run_id!r} cannot be a run id. Use up to 128 letters, digits and _ . : @ -")
        run = self.launch(await self.check(document, inputs), Launch(self.shared), run_id)
        try:
            await run.begun()
        except asyncio.CancelledError:
            # Nobody will hold this run, so it must not go on.
            run.controls.cancel("its start was cancelled")
            if not run.has_begun:
                run.task.cancel()
            raise
        return run

    def launch(self, plan: CheckedPlan, launch: Launch, run_id: str | None = None) -> Execution:
        self._require_open()
        run_id = run_id or secrets.token_hex(6)
        if (namesake := self.runs.by_id.get(run_id)) and not namesake.task.done():
            raise JournalError(f"There is a run {run_id!r} already. Choose another id.")
        log = RunLog(self._recording[0], self._recording[1].path, self._origin) if self._recording else None
        return self.runs.add(Execution(run_id, plan, launch, log))

    async def list_tools(self, providers: list[str]) -> tuple[list[Tool], list[str]]:
        """The tools of these providers, or of all, and why any could not be listed."""
        self._require_open()
        for name in providers:
            if name not in self.catalog.providers:
                raise ConfigError(f"There is no provider {name!r}. {suggest(name, self.catalog.providers)}")
        listings = (await self.catalog.listings(providers or self.catalog.providers)).values()
        tools = [tool for listed in listings if not isinstance(listed, Mistake) for tool in listed.values()]
        return tools, [f"{listed.message}\n{listed.hint}" for listed in listings if isinstance(listed, Mistake)]

    def _require_open(self) -> None:
        if not self._open:
            raise RuntimeError("Use the Runtime inside its `async with` block.")


def _file_of(source: FilePath | Mapping[str, Any] | None) -> str | None:
    return None if source is None or isinstance(source, Mapping) else str(Path(source).absolute())


def _read_file(path: os.PathLike[str], most_bytes: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(most_bytes + 1)
    except OSError as error:
        raise refusal(os.fspath(path), f"The plan cannot be read: {error.strerror}.") from None
