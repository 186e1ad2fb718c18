"""Reaches the runs of every process that shares a journal. It blocks, and does without asyncio, to start quickly."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from planrun._journal.journal import Journal
from planrun._service.control.requests import ControlResult, Request, merged

_ANSWER_SECONDS = 5


def send(journal: Journal, request: Request) -> ControlResult:
    """Every owner is told before any is waited for, so one that is slow holds up no other."""
    if fault := request.fault():
        return ControlResult(error=fault)
    owners: dict[Path, list[str]] = {}
    for record, owner in journal._owners():
        if request.action == "cancel_all" or request.target in (record.run, record.label):
            owners.setdefault(owner, []).append(record.run)
    deadline = time.monotonic() + request.wait_seconds + _ANSWER_SECONDS
    with ExitStack() as stack:
        connections = {owner: stack.enter_context(socket.socket(socket.AF_UNIX)) for owner in owners}
        untold = {owner: _tell(connection, owner, request) for owner, connection in connections.items()}
        answers = {owner: untold[owner] or _answer(connections[owner], deadline) for owner in owners}
    return merged(
        [_silence(journal, owners[owner], said) if isinstance(said, str) else said for owner, said in answers.items()]
    )


def _tell(connection: socket.socket, owner: Path, request: Request) -> str | None:
    """Why the owner was not told, if it was not."""
    try:
        connection.settimeout(_ANSWER_SECONDS)
        with socket_address(owner) as address:
            connection.connect(address)
        connection.sendall(msgspec.json.encode(request) + b"\n")
    except OSError as error:
        return f"cannot be reached at {owner}: {error.strerror or error}. SIGTERM to that process cancels its runs."
    return None


def _answer(connection: socket.socket, deadline: float) -> ControlResult | str:
    """The owner's result, or why there is none."""
    try:
        connection.settimeout(max(deadline - time.monotonic(), 0.01))
        with connection.makefile("rb") as stream:
            return msgspec.json.decode(stream.readline(), type=ControlResult)
    except TimeoutError:
        return "did not answer. If it is suspended, it will obey on waking."
    except (OSError, msgspec.DecodeError):
        return "left without an answer. If it died, its runs are interrupted. See: planrun ps --all"


def _silence(journal: Journal, runs: list[str], why: str) -> ControlResult:
    """An owner that has just finished its runs and left has done no wrong."""
    unended = [run for run in runs if journal.run(run).ended is None]
    if not unended:
        return ControlResult()
    return ControlResult(completed=False, error=f"The process that owns {', '.join(unended)} {why}")


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A socket's address may have only about 100 bytes. On Linux, an open directory gives any path a short name."""
    if not Path("/proc/self/fd").is_dir():
        yield str(path)
        return
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)
