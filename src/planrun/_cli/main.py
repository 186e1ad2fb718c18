"""The commands and their options. Each imports what it needs when it runs, so that the quick ones stay quick."""

from typing import Any

import click

from planrun._cli.options import Exit, Setup, input_option, server_options, shared_options
from planrun._cli.program import run_program


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="planrun")
def planrun() -> None:
    """Run the plans that AI planners write, on MCP servers and local commands.

    Exit codes: 0 succeeded; 1 failed; 2 refused, nothing ran; 3 cancelled (130 after Ctrl-C).
    """


@planrun.command()
@click.argument("plan")
@input_option
@click.option("--run-id", metavar="RUN", help="The run's id. It is refused if the journal has that id already.")
@click.option(
    "--detach", is_flag=True, help="Once the plan has passed the check, print the run's id and leave it going."
)
@shared_options(uses_servers=True)
def run(plan: str, inputs: dict[str, Any], run_id: str | None, detach: bool, **shared: Any) -> Exit:
    """Check a plan, and run it.

    PLAN is a JSON or YAML file, or - for stdin. Ctrl-C cancels the run; a second one skips the waits.
    """
    from planrun._cli.running import run_plan

    return run_plan(Setup(**shared), plan, inputs, run_id, detach)


@planrun.command()
@click.argument("plan")
@input_option
@shared_options(uses_servers=True)
def check(plan: str, inputs: dict[str, Any], **shared: Any) -> Exit:
    """Report every problem with a plan, and run nothing."""
    from planrun._cli.checking import check_plan

    return check_plan(Setup(**shared), plan, inputs)


@planrun.command()
@click.argument("name", required=False)
@shared_options(uses_servers=True)
def tools(name: str | None, **shared: Any) -> Exit:
    """List what a plan can call.

    NAME is a provider, for its tools alone, or provider.tool, for that tool's whole schema.
    """
    from planrun._cli.checking import list_tools

    return list_tools(Setup(**shared), name)


@planrun.command()
@shared_options()
def schema(**_: Any) -> None:
    """Print the plan format's JSON Schema."""
    from planrun._cli.display.text import as_json, say
    from planrun._plan.schema import plan_schema

    say(as_json(plan_schema(), indent=2))


@planrun.command()
@click.option("--all", "-a", "past", is_flag=True, help="Past runs too.")
@click.option("--limit", "-n", type=click.IntRange(min=1), default=100, show_default=True, help="How many past runs.")
@shared_options()
def ps(past: bool, limit: int, as_json: bool, **_: Any) -> None:
    """List the active runs."""
    from planrun._cli.history import list_runs

    list_runs(limit if past else None, as_json)


@planrun.command()
@click.argument("run_id", metavar="RUN")
@click.argument("op_id", metavar="[OP]", required=False)
@click.option("--follow", "-f", is_flag=True, help="Go on showing the run until it ends. Ctrl-C leaves it going.")
@shared_options()
def show(run_id: str, op_id: str | None, follow: bool, as_json: bool, **_: Any) -> None:
    """Show a run, or all about one of its nodes."""
    from planrun._cli.history import show_node, show_run

    if op_id is None:
        show_run(run_id, as_json, follow)
    elif follow:
        raise click.UsageError("--follow shows a whole run. Leave out OP.")
    else:
        show_node(run_id, op_id, as_json)


def _control(as_json: bool, action: str, run_id: str, op_id: str = "", **details: Any) -> Exit:
    from planrun._cli.controlling import control
    from planrun._control.requests import Request
    from planrun._plan.wording import encodable

    return control(Request(action, encodable(run_id), encodable(op_id.strip()), **details), as_json)


@planrun.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--all", "every", is_flag=True, help="Every active run.")
@click.option(
    "--wait-ms", type=click.IntRange(0, 10**12), default=5000, show_default=True, help="How long to wait for the end."
)
@shared_options()
def cancel(run_id: str | None, every: bool, wait_ms: int, as_json: bool, **_: Any) -> Exit:
    """Cancel a run, from any terminal.

    RUN may also be the plan_id of plans that came over gRPC, here and in the other control commands.
    """
    if every == (run_id is not None):
        raise click.UsageError("Give either RUN or --all.")
    return _control(as_json, "cancel_all" if every else "cancel", run_id or "", wait_ms=wait_ms)


@planrun.command("stop-at")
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
@shared_options()
def stop_at(run_id: str, op_id: str, when: str, as_json: bool, **_: Any) -> Exit:
    """Cancel a run when it comes to a node."""
    return _control(as_json, "stop_at", run_id, op_id, when=when)


@planrun.command()
@click.argument("run_id", metavar="RUN")
@click.option("--at", metavar="OP", default="", help="Not now, but on reaching this node.")
@shared_options()
def pause(run_id: str, at: str, as_json: bool, **_: Any) -> Exit:
    """Let running steps finish, and start no new one."""
    return _control(as_json, "pause", run_id, at)


@planrun.command("continue")
@click.argument("run_id", metavar="RUN")
@shared_options()
def proceed(run_id: str, as_json: bool, **_: Any) -> Exit:
    """Go on after a pause."""
    return _control(as_json, "continue", run_id)


@planrun.command()
@click.option(
    "--listen", metavar="ADDRESS", default="127.0.0.1:50061", show_default=True, help="Port 0 picks a free one."
)
@click.option("--id", "own_id", metavar="ID", default="executor", show_default=True, help="The builtins' provider id.")
@click.option("--insecure", is_flag=True, help="Listen beyond this machine with neither TLS nor a token.")
@server_options
@shared_options(uses_servers=True)
def serve(mcp: str | None, config: str | None, workspace: str | None, as_json: bool, **options: Any) -> None:
    """Offer Robonix's executor contracts over gRPC, on MCP servers."""
    from planrun._cli.serving import serve_servers

    serve_servers(Setup(mcp, config, workspace, as_json), **options)


def main() -> None:
    run_program(planrun, "planrun")
