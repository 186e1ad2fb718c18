"""What the commands that last until they are stopped share: a log on stderr, and the signals."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from planrun._faces.signals import Signals
from planrun._plan.stop import Stop
from planrun._service.local.core import Core


def start_log(level: str) -> logging.Logger:
    log = logging.getLogger("planrun")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(level)
    return log


def until_signalled(core: Core, serve: Callable[[Stop], Awaitable[None]]) -> None:
    async def main() -> None:
        stop = Stop(hurry=Stop())

        def on_signal(reason: str, hurry: bool) -> None:
            core.stop_all(reason, hurry=hurry)
            stop.request()
            if hurry:
                stop.hurry.request()

        Signals(on_signal)
        await serve(stop)

    asyncio.run(main())
