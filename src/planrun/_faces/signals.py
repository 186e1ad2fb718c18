"""Ctrl-C, SIGTERM and a closed terminal. The first cancels; a second Ctrl-C or SIGTERM skips the waits."""

import asyncio
import signal
from collections.abc import Callable

_REASONS = {
    signal.SIGINT: "Ctrl-C was pressed",
    signal.SIGTERM: "planrun was sent SIGTERM",
    signal.SIGHUP: "its terminal was closed",
}


class Signals:
    def __init__(self, stop: Callable[[str, bool], None], *, heeds_hangup: bool = True) -> None:
        """`stop` is given the reason, and whether to hurry."""
        self._stop = stop
        self._loop = asyncio.get_running_loop()
        self.first: signal.Signals | None = None
        self.heard: asyncio.Future[None] = self._loop.create_future()
        for number in _REASONS:
            # nohup asks for just this.
            if number != signal.SIGHUP or (heeds_hangup and signal.getsignal(number) != signal.SIG_IGN):
                self._loop.add_signal_handler(number, self._on_signal, number)

    def _on_signal(self, number: signal.Signals) -> None:
        # A terminal that closes can send its signal twice, and nobody asked for a hurry.
        hurry = self.first is not None and number != signal.SIGHUP
        if self.first is None:
            self.first = number
            self.heard.set_result(None)
        self._stop(_REASONS[number], hurry)
        if hurry:
            # A third ends planrun on the spot. Its children die with it.
            self._loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)
