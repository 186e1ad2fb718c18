"""Builds a runtime's parts from its settings. Nothing is started."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from planrun._agents.models import with_environment
from planrun._agents.protocol import Executor
from planrun._agents.tasks.dispatcher import Dispatcher
from planrun._agents.tasks.executors import KnownExecutors
from planrun._journal.database import files_of, journal_path
from planrun._journal.ledger_store import LedgerStore
from planrun._journal.origin import Origin
from planrun._plan.errors import ConfigError
from planrun._plan.secrets import Secrets
from planrun._plan.stop import Stop
from planrun._process.runner import Command, Processes
from planrun._process.sandbox import Sandbox
from planrun._service.config import read_config
from planrun._service.local.boards import Board
from planrun._service.local.executor import ExecutorProvider
from planrun._steps.context import Shared
from planrun._steps.locks import Locks
from planrun._steps.policy import Policy
from planrun._tools.builtins.provider import Builtins
from planrun._tools.builtins.workspace import Workspace
from planrun._tools.catalog import BUILTINS, FUNCTIONS, Catalog
from planrun._tools.functions import Functions
from planrun._tools.jobs.runner import Jobs
from planrun._tools.mcp.provider import McpServer
from planrun._tools.mcp.servers_file import Address, read_entry, read_servers

FilePath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Sources:
    mcp: FilePath | Mapping[str, Any] | None = None
    workspace: FilePath | None = None
    config: FilePath | Mapping[str, Any] | None = None
    journal: Path | None = None
    is_recorded: bool = True
    """If not, the journal is only read, for executors' records."""
    functions: Mapping[str, Callable[..., Any]] | None = None
    executors: Iterable[Executor] = ()
    sandbox: bool = False
    guarded: Sequence[Path] = ()
    """More files that a plan must not write, such as those that the next command would read."""
    around: Callable[[Stop], AbstractAsyncContextManager[None]] | None = None
    """Something of the face's, which opens before the parts and closes after them. The stop asks it to hurry."""


class Parts:
    """Raises ConfigError."""

    def __init__(self, sources: Sources, board: Board) -> None:
        self.config = config = read_config({} if sources.config is None else sources.config)
        mcp_file, config_file, journal = _file_of(sources.mcp), _file_of(sources.config), sources.journal
        read_only = [*map(Path, filter(None, (mcp_file, config_file))), *sources.guarded]
        # The user's own journal too: its sockets take approvals for other runs.
        hidden = [path for each in (journal, journal_path(None)) if each for path in (each, *files_of(each))]
        root = sources.workspace or os.environ.get("ROBONIX_WORKSPACE") or "."
        workspace = Workspace(root, read_only, hidden)
        sandbox = Sandbox(workspace.root, read_only, hidden) if sources.sandbox or config.sandbox else None
        self.processes = Processes(config.timing.grace, config.secrets, sandbox)
        secrets = Secrets(config.secrets, os.environ)
        self.builtins = Builtins(workspace, self.processes, config.limits, secrets)
        self.catalog = Catalog()
        self.shared = Shared(
            self.catalog,
            Jobs(config.timing),
            Locks(),
            workspace,
            config.limits,
            config.timing,
            self._dispatcher(sources, workspace, secrets),
            Policy(config.policy),
            secrets,
        )
        self._add_providers(sources, board)
        is_inline = config_file is None and bool(config.policy or config.secrets)
        self.origin = Origin(str(workspace.root), mcp_file, config_file, is_inline, sandbox is not None)

    def _dispatcher(self, sources: Sources, workspace: Workspace, secrets: Secrets) -> Dispatcher:
        config, journal = self.config, sources.journal
        ofm_endpoint = os.environ.get("FIST_OFM_ENDPOINT", "").strip() or config.ofm_endpoint
        return Dispatcher(
            KnownExecutors(config.executors, sources.executors, ofm_endpoint),
            config.routing,
            with_environment(config.models, os.environ),
            LedgerStore(journal),
            self.processes,
            workspace,
            # Outside the repository, or a worktree would be part of the next one's starting point.
            journal.parent / "worktrees" if journal and not journal.resolve().is_relative_to(workspace.root) else None,
            config.limits,
            config.timing,
            secrets,
        )

    def _add_providers(self, sources: Sources, board: Board) -> None:
        providers = self.catalog.providers
        providers[BUILTINS] = ExecutorProvider(self.builtins, board, self.catalog.document)
        if sources.functions:
            providers[FUNCTIONS] = Functions(sources.functions)
        for name, entry in ({} if sources.mcp is None else read_servers(sources.mcp)).items():
            if name in providers:
                raise ConfigError(f"The MCP file has a server {name!r}, and planrun keeps that name. Rename it.")
            locate = partial(read_entry, entry, self.shared.workspace.root, self.processes.environment)
            providers[name] = self.mcp_server(name, locate)

    def mcp_server(self, name: str, locate: Callable[[], Command | Address]) -> McpServer:
        return McpServer(name, locate, self.processes, self.config.limits, self.config.timing, self.config.jobs)


def _file_of(source: FilePath | Mapping[str, Any] | None) -> str | None:
    return None if source is None or isinstance(source, Mapping) else str(Path(source).absolute())
