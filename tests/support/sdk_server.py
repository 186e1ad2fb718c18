"""A server on the official SDK: sdk_server.py stdio|http. Over HTTP it prints its port, and serves /mcp and /sse."""

import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sdk", log_level="CRITICAL")


@server.tool()
async def add(a: int, b: int, context: Context) -> dict[str, int]:
    await context.report_progress(1, 2, "half way")
    return {"sum": a + b}


@server.tool()
async def linger(started: str, cancelled: str) -> str:
    try:
        Path(started).touch()
        await anyio.sleep_forever()
    finally:
        Path(cancelled).touch()


if sys.argv[1] == "stdio":
    server.run()
else:
    app = server.streamable_http_app()
    app.router.routes.extend(server.sse_app().routes)
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
