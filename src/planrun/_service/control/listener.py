"""The owner's end: one line of JSON in, one out. It goes past the journal, so a cancel never waits for the disk."""

import asyncio
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from planrun._journal.database import explained, locks_directory
from planrun._journal.ownership import Ownership, sweep
from planrun._service.control.client import socket_address
from planrun._service.control.requests import LONGEST_TEXT, ControlResult, Request

_LONGEST_LINE = 8 * LONGEST_TEXT  # A character may take six bytes in JSON.


class Listener:
    _server: asyncio.Server
    _claim: ExitStack

    def __init__(self, journal: Path, apply: Callable[[Request], Awaitable[ControlResult]]) -> None:
        self._journal = journal
        self._apply = apply
        self.path = locks_directory(journal) / f"{secrets.token_hex(6)}.sock"
        self._answering: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        with explained(self._journal, "opened"), ExitStack() as claim:
            await asyncio.to_thread(sweep, self._journal)
            claim.callback(Ownership(self.path.with_suffix(".owner"), self.path).release)
            claim.callback(self.path.unlink, missing_ok=True)
            listening = claim.enter_context(socket.socket(socket.AF_UNIX))
            with socket_address(self.path) as address:
                listening.bind(address)
            self.path.chmod(0o600)
            # Not start_unix_server: from Python 3.13 it unlinks the address on closing, when that means something else.
            self._server = await asyncio.start_server(self._on_connection, sock=listening, limit=_LONGEST_LINE)
            self._claim = claim.pop_all()

    def _on_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._answer(reader, writer))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            try:
                request = msgspec.json.decode(await reader.readline(), type=Request)
            except (ValueError, msgspec.DecodeError) as error:
                result = ControlResult(error=f"The request cannot be read: {error}.")
            else:
                result = await self._apply(request)
            writer.write(msgspec.json.encode(result) + b"\n")
            await writer.drain()

    async def aclose(self, grace: float) -> None:
        """Those who are waiting to hear that a run has ended hear it first."""
        self._server.close()
        self._claim.close()
        if self._answering:
            for task in (await asyncio.wait(self._answering, timeout=grace))[1]:
                task.cancel()
