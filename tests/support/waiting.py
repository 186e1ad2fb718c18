"""Waits on a condition. The deadline only turns a hang into a failure."""

import asyncio
import time

_DEADLINE_SECONDS = 60
_PAUSE_SECONDS = 0.01


def _tries(condition):
    deadline = time.monotonic() + _DEADLINE_SECONDS
    while time.monotonic() < deadline:
        yield condition()
    raise AssertionError("The condition never came to hold.")


def wait_until(condition):
    for value in _tries(condition):
        if value:
            return value
        time.sleep(_PAUSE_SECONDS)
    return None


async def eventually(condition):
    for value in _tries(condition):
        if value:
            return value
        await asyncio.sleep(_PAUSE_SECONDS)
    return None
