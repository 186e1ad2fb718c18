"""An MCP server on the official SDK, with one job that takes as long as it is told to.

With the argument http it prints its port, and serves there.
"""

import socket
import sys
import time

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("jobs", log_level="CRITICAL")
ends: list[float] = []


@server.tool()
async def echo(text: str) -> str:
    return text


@server.tool(name="work")
async def start(seconds: float) -> dict[str, str]:
    ends.append(time.monotonic() + seconds)
    return {"run_id": str(len(ends) - 1)}


@server.tool(name="work/status")
async def status(run_id: str) -> dict[str, str]:
    end = ends[int(run_id)]
    return {"state": "RUNNING" if time.monotonic() < end else "SUCCEEDED" if end else "CANCELED"}


@server.tool(name="work/cancel")
async def cancel(run_id: str) -> None:
    ends[int(run_id)] = 0


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
else:
    server.run()
