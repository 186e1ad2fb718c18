"""The commands and their options. Each imports what it needs when it runs, so that the quick ones stay quick."""

import io
import os
import sys
from typing import Any

import click

from planrun._cli.options import Exit, Setup, input_option, shared_options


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
@shared_options(uses_servers=True)
def run(plan: str, inputs: dict[str, Any], run_id: str | None, **shared: Any) -> Exit:
    """Check a plan, and run it.

    PLAN is a JSON or YAML file, or - for stdin. Ctrl-C cancels the run; a second one skips the waits.
    """
    from planrun._cli.running import run_plan

    return run_plan(Setup(**shared), plan, inputs, run_id)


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
@shared_options()
def show(run_id: str, op_id: str | None, as_json: bool, **_: Any) -> None:
    """Show a run, or all about one of its nodes."""
    from planrun._cli.history import show_node, show_run

    if op_id is None:
        show_run(run_id, as_json)
    else:
        show_node(run_id, op_id, as_json)


def main() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None:  # It was closed before planrun started.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode, closefd=False))
        elif isinstance(stream, io.TextIOWrapper):
            # JSON is UTF-8 whatever the locale, and no text is worth a crash.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        code = planrun.main(prog_name="planrun", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = Exit.REFUSED
    except (click.Abort, KeyboardInterrupt):
        code = Exit.INTERRUPTED
    except Exception as error:  # noqa: BLE001
        code = _report(error)
    sys.exit(int(code or 0))


def _report(error: Exception) -> Exit:
    from planrun._cli.display.problems import refusal_text
    from planrun._cli.display.text import complain
    from planrun._plan.errors import PlanError, PlanrunError

    if isinstance(error, PlanrunError):
        complain(refusal_text(error) if isinstance(error, PlanError) else f"planrun: {error}")
        return Exit.REFUSED
    if sys.flags.dev_mode:
        raise error
    complain(f"planrun itself failed: {error!r}\nPlease report this. PYTHONDEVMODE=1 shows where it happened.")
    return Exit.FAILED
