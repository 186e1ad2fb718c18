"""The runtime."""

import asyncio
import os
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

from planrun._journal.database import journal_path
from planrun._journal.run_log import RunLog
from planrun._journal.writer import Writer
from planrun._plan.errors import ConfigError, JournalError, Mistake, refusal
from planrun._plan.nodes import Json
from planrun._plan.reading.document import plain_copy, read_document
from planrun._plan.stop import Stop
from planrun._plan.wording import suggest
from planrun._process.runner import Processes
from planrun._providers.builtins.provider import Builtins
from planrun._providers.builtins.workspace import Workspace
from planrun._providers.catalog import BUILTINS, FUNCTIONS, Catalog
from planrun._providers.functions import Functions
from planrun._providers.jobs import Jobs
from planrun._providers.mcp.provider import McpServer
from planrun._providers.mcp.servers_file import read_entry, read_servers
from planrun._providers.provider import Provider, Tool
from planrun._runtime.config import read_config
from planrun._runtime.run import Run
from planrun._steps.check import CheckedPlan, check_plan
from planrun._steps.locks import Locks
from planrun._steps.step import Shared

FilePath: TypeAlias = str | os.PathLike[str]
PlanSource: TypeAlias = Mapping[str, Any] | str | bytes | os.PathLike[str]

_RUN_ID = re.compile(r"\w[\w.:@-]{0,127}")


class _Default(Enum):
    JOURNAL = "the user's journal"


class Runtime:
    """Runs plans, any number at once, on one set of servers. Use it in `async with`.

    Leaving the block cancels the runs that are still going, waits for them to stop, and then closes the servers.
    """

    def __init__(
        self,
        *,
        mcp: FilePath | Mapping[str, Any] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        workspace: FilePath | None = None,
        config: FilePath | Mapping[str, Any] | None = None,
        journal: FilePath | _Default | None = _Default.JOURNAL,
    ) -> None:
        self._config = settings = read_config({} if config is None else config)
        self._workspace = Workspace(workspace or os.environ.get("ROBONIX_WORKSPACE") or ".")
        self._journal = None if journal is None else journal_path(None if isinstance(journal, _Default) else journal)
        self._origin = {"workspace": str(self._workspace.root), "mcp": _file_of(mcp), "config": _file_of(config)}
        self._processes = Processes(settings.timing.grace)
        self._catalog = Catalog(self._providers({} if mcp is None else read_servers(mcp), functions))
        self._shared = Shared(
            self._catalog, Jobs(settings.timing), Locks(), self._workspace, settings.limits, settings.timing
        )
        self._writer: Writer | None = None
        self._runs: dict[str, Run] = {}
        self._hurry = Stop()
        self._open: bool | None = None

    def _providers(
        self, servers: Mapping[str, Json], functions: Mapping[str, Callable[..., Any]] | None
    ) -> dict[str, Provider]:
        config, processes = self._config, self._processes
        providers: dict[str, Provider] = {BUILTINS: Builtins(self._workspace, processes, config.limits)}
        if functions:
            providers[FUNCTIONS] = Functions(functions)
        for name, entry in servers.items():
            if name in providers:
                raise ConfigError(
                    f"The MCP file has a server {name!r}, and planrun keeps that name. Rename the server."
                )
            locate = partial(read_entry, entry, self._workspace.root)
            providers[name] = McpServer(name, locate, processes, config.limits, config.timing, config.jobs)
        return providers

    async def __aenter__(self) -> Self:
        if self._open is not None:
            raise RuntimeError("A Runtime can be entered only once.")
        if self._journal:
            self._writer = await asyncio.to_thread(Writer, self._journal, asyncio.get_running_loop())
        self._open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        closing = asyncio.create_task(self._close())
        try:
            await asyncio.shield(closing)
        except asyncio.CancelledError:
            self._stop_all("the runtime was closed", hurry=True)
            await closing
            raise

    async def _close(self) -> None:
        async with AsyncExitStack() as last:
            if self._writer:
                last.push_async_callback(self._writer.aclose)
            last.push_async_callback(self._processes.aclose)
            # Servers close after the runs, since cancelling a job takes its server.
            last.push_async_callback(self._catalog.aclose, self._hurry)
            self._stop_all("the runtime was closed")
            if self._runs:
                await asyncio.wait([run._task for run in self._runs.values()])

    def _stop_all(self, reason: str, *, hurry: bool = False) -> None:
        for run in list(self._runs.values()):
            run._cancel(reason, hurry=hurry)
        if hurry:
            self._hurry.request()

    async def start(
        self, plan: PlanSource, inputs: Mapping[str, Any] | None = None, *, run_id: str | None = None
    ) -> Run:
        """Check the plan and start it. Text is a plan itself, and a `Path` names a file.

        Raises PlanError with every problem, or JournalError; then nothing has run.
        """
        if run_id is not None and not _RUN_ID.fullmatch(run_id):
            raise JournalError(f"{run_id!r} cannot be a run id. Use up to 128 letters, digits and _ . : @ -")
        return await self._launch(await self._check(plan, inputs), run_id or secrets.token_hex(6))

    async def check(self, plan: PlanSource, inputs: Mapping[str, Any] | None = None) -> None:
        """Raise PlanError with every problem, if there are any. It starts the servers that the plan needs."""
        await self._check(plan, inputs)

    async def tools(self, provider: str | None = None) -> list[Tool]:
        """What one provider offers, or all of them. Raises ConfigError if a server cannot be started."""
        tools, failures = await self._list_tools([provider] if provider else [])
        if failures:
            raise ConfigError("\n".join(failures))
        return tools

    async def _list_tools(self, providers: list[str]) -> tuple[list[Tool], list[str]]:
        self._require_open()
        for name in providers:
            if name not in self._catalog.providers:
                raise ConfigError(f"There is no provider {name!r}. {suggest(name, self._catalog.providers)}")
        listings = (await self._catalog.listings(providers or self._catalog.providers)).values()
        tools = [tool for listed in listings if not isinstance(listed, Mistake) for tool in listed.values()]
        return tools, [f"{listed.message}\n{listed.hint}" for listed in listings if isinstance(listed, Mistake)]

    async def _check(self, plan: PlanSource, inputs: Mapping[str, Any] | None) -> CheckedPlan:
        self._require_open()
        limits = self._config.limits
        document = read_document(_read_file(plan, limits.plan_bytes) if isinstance(plan, os.PathLike) else plan, limits)
        inputs = plain_copy(inputs or {}, "input", limits)
        return await check_plan(document, inputs, self._catalog, self._workspace, limits)

    async def _launch(self, plan: CheckedPlan, run_id: str) -> Run:
        self._require_open()
        log = RunLog(self._writer) if self._writer else None
        if log:
            await log.begin(run_id, plan.root, plan.inputs, self._origin)
            if not self._open:
                log.release()
                self._require_open()
        elif run_id in self._runs:
            raise JournalError(f"A run {run_id!r} is going already. Choose another id.")
        run = self._runs[run_id] = Run(run_id, plan, self._shared, log)
        run._task.add_done_callback(lambda _: self._runs.pop(run_id))
        return run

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
