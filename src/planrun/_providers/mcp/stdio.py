"""The SDK's transport interface over a process of our own.

The SDK's stdio client starts its own process, which planrun could not kill after `kill -9`, and loses a reply that
follows stray output on the same line.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Self

import anyio
import mcp_types
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage

from planrun._providers.mcp.delivery import DELIVERY, Delivery
from planrun._providers.mcp.server_process import ServerProcess

_MOST_STARTS_TRIED = 50


class _Writer:
    def __init__(self, process: ServerProcess) -> None:
        self._process = process

    async def send(self, item: SessionMessage, /) -> None:
        if not self._process.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode()):
            if isinstance(item.message, mcp_types.JSONRPCRequest):
                DELIVERY.get(Delivery()).undelivered = "its stdin is closed"
            raise anyio.BrokenResourceError

    async def aclose(self) -> None:
        """The process is closed by its owner."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


@asynccontextmanager
async def stdio_transport(
    process: ServerProcess,
) -> AsyncIterator[tuple[MemoryObjectReceiveStream[SessionMessage | Exception], _Writer]]:
    to_session, from_server = anyio.create_memory_object_stream[SessionMessage | Exception]()
    with to_session, from_server:
        reader = asyncio.create_task(_read(process, to_session))
        try:
            yield from_server, _Writer(process)
        finally:
            reader.cancel()


async def _read(process: ServerProcess, to_session: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
    with to_session, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        while (line := await process.lines.get()) is not None:
            if message := _parse(line):
                await to_session.send(SessionMessage(message))


def _parse(line: bytes) -> mcp_types.JSONRPCMessage | None:
    with suppress(ValueError):
        return mcp_types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    # A call would wait for ever if its reply were dropped, so look for one behind stray output and bad bytes.
    text = line.decode(errors="replace")
    for brace in islice(re.finditer(r'\{\s*"', text), _MOST_STARTS_TRIED):
        with suppress(ValueError, RecursionError):
            value = json.JSONDecoder(strict=False).raw_decode(text, brace.start())[0]
            if "jsonrpc" in value:
                return _mended(value)
    return None


def _mended(value: dict[str, object]) -> mcp_types.JSONRPCMessage:
    try:
        clean = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        return mcp_types.jsonrpc_message_adapter.validate_json(clean, by_name=False)
    except ValueError:
        if "method" in value:
            raise
        error = {"code": mcp_types.PARSE_ERROR, "message": "its reply is not valid JSON-RPC"}
        return mcp_types.JSONRPCError.model_validate({"jsonrpc": "2.0", "id": value.get("id"), "error": error})
