"""What the commands share: options and exit codes."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

if TYPE_CHECKING:
    from planrun._journal.journal import Journal
    from planrun._runtime.core import Core
    from planrun._temporal.journal import TemporalJournal
    from planrun._temporal.remote_core import RemoteCore

_Command = TypeVar("_Command", bound=Callable[..., Any])
_DEFAULT_FILES = (".mcp.json", "planrun.toml")
TEMPORAL: ContextVar[str | None] = ContextVar("temporal", default=None)
"""The value of --temporal. It says where runs are, which all that finds or names one has to know."""


class Exit(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    REFUSED = 2
    CANCELED = 3
    UNDECIDED = 4
    INTERRUPTED = 130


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
            return self.core(recorded=recorded, with_servers=with_servers)
        from planrun._temporal.placement import Wishes
        from planrun._temporal.remote_core import RemoteCore

        if self.mcp or self.config:
            click.echo("planrun: --mcp and --config have no effect with --temporal. Each worker has its own.", err=True)
        return RemoteCore(address, Wishes(self.worker, self.workspace, self.sandbox))

    def core(self, *, recorded: bool, with_servers: bool = True) -> "Core":
        from planrun._cli.exporting import exporting
        from planrun._journal.database import journal_path
        from planrun._runtime.core import Core
        from planrun._runtime.parts import Sources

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
    from planrun._temporal.journal import TemporalJournal

    return TemporalJournal(address)


temporal_option = click.option(
    "--temporal",
    metavar="ADDRESS",
    expose_value=False,
    callback=lambda _, __, address: TEMPORAL.set(address),
    help="On the workers of this Temporal server, and not on this machine.",
)
worker_option = click.option("--worker", metavar="NAME", help="With --temporal, the worker that has the run's files.")


def shared_options(*, uses_servers: bool = False) -> Callable[[_Command], _Command]:
    """Every command takes all four, so that a script can pass the same ones to each. Help lists those that matter."""
    hidden = not uses_servers
    options = [
        click.option("--mcp", metavar="FILE", hidden=hidden, help="The MCP servers.  [default: .mcp.json]"),
        click.option("--config", metavar="FILE", hidden=hidden, help="The settings.  [default: planrun.toml]"),
        click.option(
            "--workspace", metavar="DIR", hidden=hidden, help="Where steps work.  [default: $ROBONIX_WORKSPACE, or .]"
        ),
        click.option("--json", "as_json", is_flag=True, help="Print JSON."),
    ]
    return _all_of(options)


def _all_of(options: list[Callable[[Any], Any]]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def server_options(command: _Command) -> _Command:
    options = [
        click.option("--preflight", is_flag=True, help="Look up every call of a plan before the first is sent."),
        click.option("--token-file", metavar="FILE", help="Require this bearer token.  [default: $PLANRUN_TOKEN]"),
        click.option("--tls-cert", metavar="FILE", help="Serve TLS with this PEM certificate chain."),
        click.option("--tls-key", metavar="FILE", help="The certificate's PEM key."),
    ]
    return _all_of(options)(command)


sandbox_option = click.option(
    "--sandbox", is_flag=True, help="Commands and checks write only in the workspace, and have no network."
)
run_id_option = click.option(
    "--run-id", metavar="RUN", help="The run's id. It is refused if the journal has that id already."
)


def run_options(command: _Command) -> _Command:
    options = [
        click.option(
            "--detach", is_flag=True, help="Once the check has passed, print the run's id and leave it going."
        ),
        click.option(
            "--budget", metavar="USD", type=float, help="Once tasks have cost this much, later ones are denied."
        ),
        sandbox_option,
        temporal_option,
        worker_option,
    ]
    return _all_of(options)(command)


def read_seconds(_: click.Context, __: click.Parameter, given: str) -> float:
    from planrun._plan.errors import Mistake
    from planrun._plan.keys import seconds_of

    if given.rstrip("smhd") == "0":
        return 0.0
    try:
        if given[-1:].isdigit():
            raise Mistake(f"{given!r} has no unit.")
        return seconds_of(given)
    except Mistake as mistake:
        raise click.BadParameter(f"{mistake.message} Write 90s, 30m, 12h or 7d.") from None


def _read_inputs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    import msgspec

    inputs = {}
    for each in given:
        name, equals, value = each.partition("=")
        is_json, name = name.endswith(":"), name.removesuffix(":")
        if not (name and equals):
            raise click.BadParameter(f"{each!r} must be NAME=TEXT or NAME:=JSON.")
        if name in inputs:
            raise click.BadParameter(f"{name!r} is given twice.")
        try:
            inputs[name] = msgspec.json.decode(value) if is_json else value
        except (ValueError, RecursionError) as error:
            raise click.BadParameter(f"{name!r} is not JSON ({error}). For text, write {name}=TEXT.") from None
    return inputs


input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=TEXT",
    callback=_read_inputs,
    help="A value for input.NAME. NAME:=JSON gives a number, a list and so on. May be repeated.",
)
