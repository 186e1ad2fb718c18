"""The commands that reach a live run."""

import sys
from typing import Any

import click

from planrun._faces.cli.options import shared_options, temporal_option
from planrun._faces.cli.program import Exit


def _control(as_json: bool, action: str, run_id: str, op_id: str = "", text: str = "", **details: Any) -> Exit:
    from planrun._faces.cli.controlling import control
    from planrun._plan.wording import encodable
    from planrun._service.control.requests import Request

    return control(
        Request(action, encodable(run_id), encodable(op_id.strip()), text=encodable(text), **details), as_json
    )


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--all", "every", is_flag=True, help="Every active run.")
@click.option(
    "--wait-ms", type=click.IntRange(0, 10**12), default=5000, show_default=True, help="How long to wait for the end."
)
@temporal_option
@shared_options()
def cancel(run_id: str | None, every: bool, wait_ms: int, as_json: bool, **_: Any) -> Exit:
    """Cancel a run, from any terminal.

    RUN may also be the plan_id of plans that came over gRPC, here and in the other control commands.
    """
    if every == (run_id is not None):
        raise click.UsageError("Give either RUN or --all.")
    return _control(as_json, "cancel_all" if every else "cancel", run_id or "", wait_ms=wait_ms)


@click.command("stop-at")
@click.argument("run_id", metavar="RUN")
@click.argument("op_id", metavar="OP")
@click.option(
    "--when",
    type=click.Choice(["on_enter", "on_complete", "before", "after"]),
    default="on_complete",
    show_default=True,
    help="Before the node starts, or after it ends.",
)
@click.option("--wait-ms", type=int, hidden=True)
@temporal_option
@shared_options()
def stop_at(run_id: str, op_id: str, when: str, as_json: bool, **_: Any) -> Exit:
    """Cancel a run when it comes to a node."""
    return _control(as_json, "stop_at", run_id, op_id, when=when)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--at", metavar="OP", default="", help="Not now, but on reaching this node.")
@temporal_option
@shared_options()
def pause(run_id: str, at: str, as_json: bool, **_: Any) -> Exit:
    """Let running steps finish, and start no new one."""
    return _control(as_json, "pause", run_id, at)


@click.command("continue")
@click.argument("run_id", metavar="RUN")
@temporal_option
@shared_options()
def proceed(run_id: str, as_json: bool, **_: Any) -> Exit:
    """Go on after a pause."""
    return _control(as_json, "continue", run_id)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("op_id", metavar="OP")
@temporal_option
@shared_options()
def approve(run_id: str, op_id: str, as_json: bool, **_: Any) -> Exit:
    """Let a step that waits for approval go ahead.

    See what it will send with: planrun show RUN OP
    """
    return _control(as_json, "approve", run_id, op_id)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("op_id", metavar="OP")
@click.option(
    "--reason", metavar="TEXT", default="", help="It goes into the step's failure, where the planner reads it."
)
@temporal_option
@shared_options()
def deny(run_id: str, op_id: str, reason: str, as_json: bool, **_: Any) -> Exit:
    """Say no to a step that waits for a person."""
    return _control(as_json, "deny", run_id, op_id, reason)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("op_id", metavar="OP")
@click.argument("text")
@temporal_option
@shared_options()
def submit(run_id: str, op_id: str, text: str, as_json: bool, **_: Any) -> Exit:
    """Hand in a manual task's deliverable, or the input that a server asks for.

    TEXT may be - for stdin.
    """
    return _control(as_json, "submit", run_id, op_id, sys.stdin.read() if text == "-" else text)


COMMANDS = (cancel, stop_at, pause, proceed, approve, deny, submit)
