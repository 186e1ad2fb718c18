"""An MCP server on the official SDK, with one job that takes as long as it is told to."""

import time

from mcp.server.mcpserver import MCPServer

server = MCPServer("jobs", log_level="CRITICAL")
ends: list[float] = []


@server.tool(name="work")
async def start(seconds: float) -> dict[str, str]:
    ends.append(time.monotonic() + seconds)
    return {"run_id": str(len(ends) - 1)}


@server.tool(name="work/status")
async def status(run_id: str) -> dict[str, str]:
    return {"state": "RUNNING" if time.monotonic() < ends[int(run_id)] else "SUCCEEDED"}


@server.tool(name="work/cancel")
async def cancel(run_id: str) -> None:
    ends[int(run_id)] = 0


server.run()
