"""`planrun worker`."""

import logging

from planrun._faces.cli.lasting import start_log, until_signalled
from planrun._faces.cli.setup import Setup
from planrun._plan.stop import Stop
from planrun._service.temporal.worker import work


def run_worker(setup: Setup, address: str, name: str | None, max_steps: int) -> None:
    core = setup.core(recorded=True)

    async def serve(stop: Stop) -> None:
        async with core:
            await work(core, address, name, max_steps, stop)

    # A server that is away, or a workflow that cannot go on, shows only in Temporal's log.
    for handler in start_log("INFO").handlers:
        logging.getLogger("temporalio").addHandler(handler)
    until_signalled(core, serve)
