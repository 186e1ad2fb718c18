"""`run --detach`: the run goes on in a process of its own, once it has passed the check and is in the journal."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

_STARTED = b"started"


def detach() -> Callable[[], None]:
    """Fork. Only the child returns, with what to call once its run has started; the parent exits then, or with it.

    Call this before any thread is started.
    """
    from_child, to_parent = os.pipe()
    if child := os.fork():
        os.close(to_parent)
        sys.exit(_wait_for_start(child, from_child))
    os.close(from_child)
    os.setsid()

    def let_go() -> None:
        # Whoever reads our output is waiting for it to close.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        os.close(nowhere)
        with open(to_parent, "wb", buffering=0) as pipe, suppress(BrokenPipeError):  # noqa: PTH123
            pipe.write(_STARTED)

    return let_go


def _wait_for_start(child: int, from_child: int) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(child, number))
    if os.read(from_child, len(_STARTED)):
        return 0
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code
