"""Serves until a stop: on stdin and stdout, or as Streamable HTTP."""

import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, cast

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from planrun._faces.listening import Listen, bears
from planrun._plan.errors import ConfigError
from planrun._plan.stop import Stop
from planrun._tools.provider import Attempt
from planrun._tools.threads import Threads

_GOODBYE_SECONDS = 1


async def serve_stdio(server: Server[Any], stop: Stop) -> None:
    async with stdio_server(stdin=cast(Any, _lines(stop))) as (read, write):
        await server.run(read, write, server.create_initialization_options())


async def _lines(stop: Stop) -> AsyncIterator[str]:
    """The SDK's own reader cannot be stopped while the client is silent."""
    threads, stdin = Threads(), os.fdopen(0, "rb", closefd=False)
    while isinstance(line := await threads.run(stdin.readline, Attempt(stop)), bytes) and line:
        yield line.decode(errors="replace")


def bind(listen: Listen) -> socket.socket:
    if not listen.host.is_loopback:
        raise ConfigError(f"Not listening on {listen}: planrun mcp has no TLS, and serves this machine alone.")
    family = socket.AF_INET6 if listen.host.version == 6 else socket.AF_INET
    try:
        listening = socket.create_server((str(listen.host), listen.port), family=family)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {listen}: {os.strerror(error.errno or 0)}.") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Runs have to be cancelled before the server goes, so the signals are ours."""
        yield


async def serve_http(
    server: Server[Any], listening: socket.socket, at: Listen, token: str, most_bytes: int, stop: Stop
) -> None:
    # A web page can reach loopback too, by a name of its own that it has pointed here.
    hosts = [str(at), f"localhost:{at.port}"]
    origins = [f"http://{host}:*" for host in ("127.0.0.1", "localhost", "[::1]")]
    security = TransportSecuritySettings(
        enable_dns_rebinding_protection=True, allowed_hosts=hosts, allowed_origins=origins
    )
    app = server.streamable_http_app(transport_security=security, max_request_body_size=most_bytes)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or bears(Headers(scope=scope).get("authorization", ""), token):
            return await app(scope, receive, send)
        refusal = PlainTextResponse(
            "Send the header 'Authorization: Bearer TOKEN'.", 401, {"WWW-Authenticate": "Bearer"}
        )
        return await refusal(scope, receive, send)

    config = uvicorn.Config(
        guarded, log_config=None, log_level="critical", ws="none", timeout_graceful_shutdown=_GOODBYE_SECONDS
    )
    http = _Uvicorn(config)
    stop.listen(lambda _: setattr(http, "should_exit", True))
    await http.serve([listening])
