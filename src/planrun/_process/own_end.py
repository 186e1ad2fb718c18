"""Tells a process that ran to its own end from one that a signal ended.

The exit code does not: a process may exit an instant before the signal, or catch the signal and exit with 0. So the
process is held still, looked at, and only then signalled. Where /proc does not say, it counts as stopped.
"""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeAlias

Response: TypeAlias = Literal["exited", "unaware", "aware"]
"""To SIGTERM. An unaware process dies of it, or ignores it as its descendants do. An aware one may wind down."""

_MASK = re.compile(rb"^Sig(Blk|Ign|Cgt):\s*(\w+)", re.MULTILINE)
_EXITING = 0x4  # PF_EXITING, among the kernel's flags for a process.


@contextmanager
def held_still(pid: int) -> Iterator[Response]:
    """How a child of ours will take a SIGTERM that is sent within the block."""
    if _has_exited(pid):
        yield "exited"
        return
    _send(pid, signal.SIGSTOP)
    try:
        yield _response(pid)
    finally:
        _send(pid, signal.SIGCONT)


def _send(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _has_exited(pid: int) -> bool:
    """The event loop hears of an exit some time later. This leaves the exit code for it to collect."""
    try:
        return hasattr(os, "waitid") and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True


def _response(pid: int) -> Response:
    with suppress(OSError, KeyError):
        takes = _takes_sigterm(pid)
        if not (takes[b"Blk"] or takes[b"Ign"] or takes[b"Cgt"]):
            return "unaware"
        if int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[6]) & _EXITING:
            return "unaware"
        if takes[b"Ign"] and all(_takes_sigterm(each)[b"Ign"] for each in _descendants(pid)):
            return "unaware"
    return "exited" if _has_exited(pid) else "aware"


def _takes_sigterm(pid: int) -> dict[bytes, bool]:
    """Whether it blocks, ignores and catches the signal."""
    masks = _MASK.findall(Path(f"/proc/{pid}/status").read_bytes())
    return {name: bool(int(mask, 16) >> (signal.SIGTERM - 1) & 1) for name, mask in masks}


def _descendants(pid: int) -> Iterator[int]:
    waiting = [pid]
    while waiting:
        for thread in Path(f"/proc/{waiting.pop()}/task").iterdir():
            children = list(map(int, (thread / "children").read_bytes().split()))
            waiting += children
            yield from children
