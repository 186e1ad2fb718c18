"""A stop that lets a reply which has already arrived be read first."""

import asyncio

from planrun._plan.results import Result
from planrun._plan.stop import Stop

# From a pipe or a socket, a reply passes through several tasks and queues on the way to its caller.
_LOOP_ITERATIONS = 25


class DeferredStop:
    """Gives a stop that follows another, and its hurry, a few iterations of the event loop later. It never sleeps."""

    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._deferred = Stop(hurry=Stop())

    def __enter__(self) -> Stop:
        self._stop.listen(self._on_stop)
        return self._deferred

    def __exit__(self, *_: object) -> None:
        self._stop.forget(self._on_stop)
        self._stop.hurry.forget(self._on_hurry)

    def _on_stop(self, cause: Result) -> None:
        _pass_on(cause, self._deferred, _LOOP_ITERATIONS)
        self._stop.hurry.listen(self._on_hurry)

    def _on_hurry(self, cause: Result) -> None:
        _pass_on(cause, self._deferred.hurry, _LOOP_ITERATIONS)


def _pass_on(cause: Result, stop: Stop, iterations: int) -> None:
    if iterations:
        asyncio.get_running_loop().call_soon(_pass_on, cause, stop, iterations - 1)
    else:
        stop.request(cause)
