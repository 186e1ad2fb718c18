"""The commands that serve until they are stopped."""

from typing import Any

import click

from planrun._cli.options import Setup, sandbox_option, server_options, shared_options


@click.command()
@click.option(
    "--listen", metavar="ADDRESS", default="127.0.0.1:50061", show_default=True, help="Port 0 picks a free one."
)
@click.option("--id", "own_id", metavar="ID", default="executor", show_default=True, help="The builtins' provider id.")
@click.option("--insecure", is_flag=True, help="Listen beyond this machine with neither TLS nor a token.")
@server_options
@sandbox_option
@shared_options(uses_servers=True)
def serve(
    mcp: str | None, config: str | None, workspace: str | None, as_json: bool, sandbox: bool, **options: Any
) -> None:
    """Offer Robonix's executor contracts over gRPC, on MCP servers."""
    from planrun._cli.serving import serve_servers

    serve_servers(Setup(mcp, config, workspace, as_json, sandbox), **options)


COMMANDS = (serve,)
