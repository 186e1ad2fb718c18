"""The builtin `read_resource`: finds the server that has a resource, and reads it there."""

import asyncio
from collections.abc import Mapping

from planrun._plan.nodes import Json
from planrun._plan.results import Result, failed
from planrun._plan.stop import Interrupt
from planrun._plan.wording import listing, shorten, suggest
from planrun._tools.mcp.provider import McpServer
from planrun._tools.provider import READ_RESOURCE, Attempt, Provider, Unavailable


async def read_resource(providers: Mapping[str, Provider], args: dict[str, Json], attempt: Attempt) -> Result:
    """Raises Unavailable."""
    servers = {name: each for name, each in providers.items() if isinstance(each, McpServer)}
    name = args.get("server")
    if name is None:
        with Interrupt(attempt.stop):
            name = await _only_server_for(args["uri"], servers)
        if name is None:
            return attempt.stop.result("none")
    if name not in servers:
        return failed("BAD_ARGUMENTS", f"There is no MCP server {shorten(name)!r}.", suggest(name, servers), "none")
    return await servers[name].call(READ_RESOURCE, {"uri": args["uri"]}, attempt)


async def _only_server_for(uri: str, servers: Mapping[str, McpServer]) -> str:
    """The only one that there is, that has resources, or that lists this one."""
    names = list(servers)
    for wanted in (None, uri):
        if len(names) > 1:
            answers = await asyncio.gather(*(_may_have(servers[name], wanted) for name in names))
            names = [name for name, may_have in zip(names, answers, strict=True) if may_have] or names
    if len(names) == 1:
        return names[0]
    message = f"It is not clear which server has {shorten(uri)!r}." if names else "There is no MCP server."
    hint = f"Give server: one of {listing(names)}." if names else "Servers come from the MCP file (--mcp)."
    raise Unavailable(failed("BAD_ARGUMENTS", message, hint, "none"))


async def _may_have(server: McpServer, uri: str | None) -> bool:
    try:
        return await server.has_resource(uri)
    except Unavailable:
        return True  # Another server's resource of the same address would be another thing.
