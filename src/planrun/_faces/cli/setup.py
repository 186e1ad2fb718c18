"""Turns the shared options into what a command works on: a runtime or a journal, here or on Temporal."""

import os
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

if TYPE_CHECKING:
    from planrun._journal.journal import Journal
    from planrun._service.local.core import Core
    from planrun._service.temporal.journal import TemporalJournal
    from planrun._service.temporal.remote_core import RemoteCore

_DEFAULT_FILES = (".mcp.json", "planrun.toml")
TEMPORAL: ContextVar[str | None] = ContextVar("temporal", default=None)
"""The value of --temporal. It says where runs are, which all that finds or names one has to know."""


class Setup(NamedTuple):
    """The values of the shared options."""

    mcp: str | None
    config: str | None
    workspace: str | None
    as_json: bool
    sandbox: bool = False
    worker: str | None = None
    reads_defaults: bool = True
    """Whether the files in the current directory stand in for those that are not given."""

    def starter(self, *, recorded: bool = True, with_servers: bool = True) -> "Core | RemoteCore":
        """What starts runs: a runtime here, or with --temporal a client of the workers."""
        if (address := TEMPORAL.get()) is None:
            if self.worker is not None:
                raise click.UsageError("--worker needs --temporal. Without it, the steps would run on this machine.")
            return self.core(recorded=recorded, with_servers=with_servers)
        from planrun._service.temporal.placement import WantedHome
        from planrun._service.temporal.remote_core import RemoteCore

        if self.mcp or self.config:
            click.echo("planrun: --mcp and --config have no effect with --temporal. Each worker has its own.", err=True)
        return RemoteCore(address, WantedHome(self.worker, self.workspace, self.sandbox))

    def core(self, *, recorded: bool, with_servers: bool = True) -> "Core":
        from planrun._faces.cli.exporting import exporting
        from planrun._journal.database import journal_path
        from planrun._service.local.core import Core
        from planrun._service.local.parts import Sources

        mcp, config = (name if self.reads_defaults and os.path.lexists(name) else None for name in _DEFAULT_FILES)
        sources = Sources(
            mcp=(self.mcp or mcp) if with_servers else None,
            config=self.config or config,
            workspace=self.workspace,
            journal=journal_path(None),
            is_recorded=recorded,
            around=exporting if recorded else None,
            sandbox=self.sandbox,
            guarded=[Path(name).absolute() for name in _DEFAULT_FILES],
        )
        return Core(sources)


def open_journal() -> "Journal | TemporalJournal":
    if (address := TEMPORAL.get()) is None:
        from planrun._journal.journal import Journal

        return Journal()
    from planrun._service.temporal.journal import TemporalJournal

    return TemporalJournal(address)
